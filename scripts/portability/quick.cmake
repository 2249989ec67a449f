# Included into the project, it makes the unit tests several times quicker to compile: common headers are precompiled,
# and only the vector kernels and the loops that the tests spend their time in are optimized.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
set(ORTLITE_CCACHE OFF) # It declines precompiled headers.

function(ortlite_compile_quickly)
  target_precompile_headers(ortlite PRIVATE ${PROJECT_SOURCE_DIR}/core/graph/op.h)
  target_precompile_headers(ortlite_tests PRIVATE <gtest/gtest.h> ${PROJECT_SOURCE_DIR}/core/graph/op.h)
  target_compile_options(ortlite_onnx_schema PRIVATE -O0)
  file(GLOB optimized backends/cpu/simd/*.cc ops/nn/conv.cc ops/math/matmul.cc)
  set_property(SOURCE ${optimized} APPEND PROPERTY COMPILE_OPTIONS -O2)
  set_property(SOURCE ${optimized} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()
cmake_language(DEFER CALL ortlite_compile_quickly)
