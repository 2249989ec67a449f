# The unit tests of operators and kernels, for Node. The others need threads or files.
include(${PROJECT_SOURCE_DIR}/third_party/googletest.cmake)
if(NOT TARGET ortlite_gtest)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ../harness/*.cc ../backends/*.cc ../ops/*.cc ../runtime/fusion_test.cc
                                    ../runtime/random_graph_test.cc)
list(FILTER sources EXCLUDE REGEX "/extras_test\\.cc$")
add_executable(ortlite_tests EXCLUDE_FROM_ALL ${sources})
set_target_properties(ortlite_tests PROPERTIES SUFFIX .cjs)
target_link_libraries(ortlite_tests PRIVATE ortlite ortlite_settings ortlite_onnx_schema ortlite_gtest)
target_compile_options(ortlite_tests PRIVATE -O0)
target_precompile_headers(ortlite_tests PRIVATE <gtest/gtest.h> ${PROJECT_SOURCE_DIR}/core/graph/op.h)
target_link_options(ortlite_tests PRIVATE -O0 -fwasm-exceptions -sWASM_BIGINT -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
                                          -sSTACK_SIZE=8MB -sENVIRONMENT=node -sEXIT_RUNTIME)
