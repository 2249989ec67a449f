cmake_minimum_required(VERSION 3.22)
project(application CXX)

find_package(ortlite 99 QUIET)
if(ortlite_FOUND)
  message(FATAL_ERROR "A release that does not exist was accepted")
endif()

find_package(ortlite 0.1 REQUIRED)
add_executable(application application.cc)
target_link_libraries(application PRIVATE ortlite::ortlite)

add_executable(static_application application.cc)
target_link_libraries(static_application PRIVATE ortlite::static)

add_library(reflection_pad MODULE examples/reflection_pad/plugin.cc)
target_link_libraries(reflection_pad PRIVATE ortlite::plugin)

# The static library is position-independent.
add_library(wrapper SHARED application.cc)
target_link_libraries(wrapper PRIVATE ortlite::static)
