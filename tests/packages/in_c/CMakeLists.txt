cmake_minimum_required(VERSION 3.22)
project(in_c C)

find_package(ortlite REQUIRED)
foreach(library ortlite static)
  add_executable(with_${library} examples/embed.c)
  target_link_libraries(with_${library} PRIVATE ortlite::${library})
endforeach()
