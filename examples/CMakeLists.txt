add_executable(ortlite_example embed.cc)
target_link_libraries(ortlite_example PRIVATE ortlite::ortlite)

add_executable(ortlite_c_example embed.c)
target_link_libraries(ortlite_c_example PRIVATE ortlite::static)

add_library(reflection_pad MODULE reflection_pad/plugin.cc)
target_link_libraries(reflection_pad PRIVATE ortlite::plugin)
set_target_properties(reflection_pad PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_test(NAME embed_example COMMAND ortlite_example WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME embed_c_example COMMAND ortlite_c_example WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(embed_example embed_c_example PROPERTIES
                     PASS_REGULAR_EXPRESSION "^64 values, the first is 0\\.50\n$")
