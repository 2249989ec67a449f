# It replaces the allocation functions, so it is a program of its own.
add_executable(ortlite_starvation_tests starvation.cc failing_allocator.cc ../harness/model_case.cc)
target_link_libraries(ortlite_starvation_tests PRIVATE ortlite ortlite_settings ortlite_onnx_schema GTest::gtest_main)
target_link_options(ortlite_starvation_tests PRIVATE LINKER:--wrap=posix_memalign,--wrap=mmap)
target_compile_options(ortlite_starvation_tests PRIVATE -O0)
add_test(NAME unit_starvation COMMAND ortlite_starvation_tests --gtest_brief=1)
