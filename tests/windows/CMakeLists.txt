# The unit tests, for Wine. The programs that use the DLLs are compiled by library_checks.py, against the unpacked zip.
include(${PROJECT_SOURCE_DIR}/third_party/googletest.cmake)
if(NOT TARGET ortlite_gtest)
  return()
endif()
target_compile_options(ortlite_gtest PRIVATE -O0)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../harness/*.cc ../*_test.cc)
list(FILTER sources EXCLUDE REGEX "/(cuda|dropin|emulator)/[^/]+$")
add_executable(ortlite_tests ${sources} temporary_folder.cc)
target_link_libraries(ortlite_tests PRIVATE ortlite $<TARGET_NAME_IF_EXISTS:ortlite_extras> ortlite_settings
                                            ortlite_onnx_schema ortlite_gtest)
target_compile_options(ortlite_tests PRIVATE -O0)
target_precompile_headers(ortlite_tests PRIVATE <gtest/gtest.h> ${PROJECT_SOURCE_DIR}/core/graph/op.h temporary_folder.h)
# The stack is as small as in programs from Microsoft's linker.
target_link_options(ortlite_tests PRIVATE LINKER:--stack,1048576)
# allocation_test.cc counts these calls.
target_link_options(ortlite_tests PRIVATE LINKER:--wrap=malloc)

enable_language(C)
add_library(ortlite_plugin INTERFACE)
add_library(ortlite::plugin ALIAS ortlite_plugin)
target_include_directories(ortlite_plugin INTERFACE ${PROJECT_SOURCE_DIR}/include)
add_subdirectory(../embedding embedding)
