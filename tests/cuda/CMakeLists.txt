# The differential tests of the CUDA backend, once on the emulator and once for a GPU.
file(GLOB cuda_test_sources CONFIGURE_DEPENDS *.cc ../harness/*.cc)
add_library(ortlite_cuda_test_objects OBJECT EXCLUDE_FROM_ALL ${cuda_test_sources})
target_link_libraries(ortlite_cuda_test_objects PUBLIC ortlite ortlite_settings GTest::gtest_main)
target_compile_options(ortlite_cuda_test_objects PRIVATE -O0)

if(TARGET ortlite_emulated_backend)
  add_executable(ortlite_cudasim_tests)
  target_link_libraries(ortlite_cudasim_tests PRIVATE ortlite_cuda_test_objects ortlite_emulated_backend)
  add_test(NAME cuda_kernels COMMAND ortlite_cudasim_tests --gtest_brief=1)
endif()

# It fails without a GPU, so only `./dev gpu-check` runs it.
if(TARGET ortlite_cuda)
  add_executable(ortlite_cuda_tests)
  target_link_libraries(ortlite_cuda_tests PRIVATE ortlite_cuda_test_objects)
  add_dependencies(ortlite_cuda_tests ortlite_cuda)
endif()
