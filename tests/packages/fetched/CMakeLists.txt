cmake_minimum_required(VERSION 3.22)
project(application CXX)

include(FetchContent)
FetchContent_Declare(ortlite
  GIT_REPOSITORY ${ORTLITE_URL}
  GIT_TAG main
  # Laid out like a checkout, so that ccache serves the objects.
  SOURCE_DIR ${PROJECT_BINARY_DIR}/ortlite BINARY_DIR ${PROJECT_BINARY_DIR}/ortlite/build
  PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build
)
FetchContent_MakeAvailable(ortlite)
add_executable(application application.cc)
target_link_libraries(application PRIVATE ortlite::ortlite)

add_executable(static_application application.cc)
target_link_libraries(static_application PRIVATE ortlite::static)

add_library(reflection_pad MODULE examples/reflection_pad/plugin.cc)
target_link_libraries(reflection_pad PRIVATE ortlite::plugin)

foreach(target ortlite_cli ortlite_tests ortlite_benchmarks ortlite_example ortlite_cuda ortlite_python)
  if(TARGET ${target})
    message(FATAL_ERROR "A subproject defined ${target} unasked")
  endif()
endforeach()
