add_executable(ortlite_example embed.cc)
target_link_libraries(ortlite_example PRIVATE ortlite::ortlite)

if(ORTLITE_BUILD_TESTS)
  add_test(NAME embed_example COMMAND ortlite_example WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(embed_example PROPERTIES PASS_REGULAR_EXPRESSION "^64 values, the first is 0\\.50\n$")
endif()
