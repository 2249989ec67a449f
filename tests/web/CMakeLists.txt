# The unit tests of operators and kernels, for Node. The others need threads or files.
include(${PROJECT_SOURCE_DIR}/third_party/googletest.cmake)
if(NOT TARGET ortlite_gtest)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ../harness/*.cc ../backends/*.cc ../ops/*.cc ../runtime/fusion_test.cc
                                    ../runtime/random_graph_test.cc)
list(FILTER sources EXCLUDE REGEX "/extras_test\\.cc$")
add_library(ortlite_test_objects OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(ortlite_test_objects PRIVATE ortlite_settings ortlite_onnx_schema ortlite_gtest)
target_compile_options(ortlite_test_objects PRIVATE -O0)
target_precompile_headers(ortlite_test_objects PRIVATE <gtest/gtest.h> ${PROJECT_SOURCE_DIR}/core/graph/op.h)

# They take the same system libraries as the modules, which Emscripten would otherwise build twice.
function(ortlite_add_web_tests target)
  add_executable(${target} EXCLUDE_FROM_ALL)
  set_target_properties(${target} PROPERTIES SUFFIX .cjs)
  target_link_libraries(${target} PRIVATE ${ARGN} ortlite_test_objects ortlite_gtest ortlite)
  target_link_options(${target} PRIVATE
    -O0 -fwasm-exceptions -sWASM_WORKERS -sASSERTIONS=0 -sWASM_BIGINT -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
    -sSTACK_SIZE=8MB -sENVIRONMENT=node,worker -sEXIT_RUNTIME)
endfunction()
ortlite_add_web_tests(ortlite_tests)
ortlite_add_web_tests(ortlite_relaxed_tests ortlite_relaxed_routines)
