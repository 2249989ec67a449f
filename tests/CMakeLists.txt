find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS harness/*.cc *_test.cc)
add_executable(ortlite_tests ${test_sources})
target_link_libraries(ortlite_tests PRIVATE ortlite ortlite_settings GTest::gtest_main)
# Tests spend their time in the library, and compile several times faster this way.
target_compile_options(ortlite_tests PRIVATE -O0)
add_test(NAME unit COMMAND ortlite_tests --gtest_brief=1)
