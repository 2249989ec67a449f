find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS harness/*.cc *_test.cc)
list(FILTER test_sources EXCLUDE REGEX "/tests/(cuda|dropin|emulator|windows)/")
add_executable(ortlite_tests ${test_sources})
target_link_libraries(ortlite_tests PRIVATE ortlite $<TARGET_NAME_IF_EXISTS:ortlite_extras> ortlite_settings
                                            ortlite_onnx_schema GTest::gtest_main)
# Tests spend their time in the library, and compile several times faster this way.
target_compile_options(ortlite_tests PRIVATE -O0)
# In halves, since under the sanitizers nothing else would keep a second core busy for as long.
foreach(shard 0 1)
  add_test(NAME unit_${shard} COMMAND ortlite_tests --gtest_brief=1)
  set_tests_properties(unit_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
endforeach()
add_test(NAME unit_without_dot_product COMMAND ortlite_tests --gtest_brief=1 --gtest_filter=CpuIntegers.*)
set_tests_properties(unit_without_dot_product PROPERTIES ENVIRONMENT ORTLITE_TEST_NO_DOT_PRODUCT=1)

# The part of them that is worth building again with ThreadSanitizer.
file(GLOB thread_test_sources CONFIGURE_DEPENDS harness/*.cc runtime/threads_test.cc)
add_executable(ortlite_thread_tests EXCLUDE_FROM_ALL ${thread_test_sources})
target_link_libraries(ortlite_thread_tests PRIVATE ortlite ortlite_settings ortlite_onnx_schema GTest::gtest_main)
target_compile_options(ortlite_thread_tests PRIVATE -O0)

# One test for each Python module, so that ctest can run them side by side.
find_program(ORTLITE_PYTHON NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED
             DOC "A Python that has requirements/examples.txt")
file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
foreach(file ${python_tests})
  get_filename_component(module ${file} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${module})
  add_test(NAME ${name} COMMAND ${ORTLITE_PYTHON} -m unittest tests.python.${module}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT ORTLITE=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ortlite)
endforeach()
set_property(TEST docs APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})

add_subdirectory(emulator)
add_subdirectory(dropin)
add_subdirectory(embedding)
add_subdirectory(starvation)
add_subdirectory(cuda)
