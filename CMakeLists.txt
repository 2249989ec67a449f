cmake_minimum_required(VERSION 3.22)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug, RelWithDebInfo or MinSizeRel")
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "The kernels are tuned and measured with these")
endif()
project(ortlite VERSION 0.1.0 DESCRIPTION "A fast, exact inference runtime for ONNX models" LANGUAGES CXX)

# A subproject builds only the libraries, and a wheel (SKBUILD) no tests and no files for developers.
set(standalone ${PROJECT_IS_TOP_LEVEL})
if(SKBUILD)
  set(standalone OFF)
endif()
option(ORTLITE_BUILD_TOOLS "Build the ortlite command" ${PROJECT_IS_TOP_LEVEL})
option(ORTLITE_BUILD_TESTS "Build the tests and the examples" ${standalone})
option(ORTLITE_BUILD_BENCHMARKS "Build the kernel benchmarks" ${standalone})
option(ORTLITE_BUILD_FUZZERS "Build the libFuzzer targets, as the preset fuzz does" OFF)
option(ORTLITE_CUDA "Build the CUDA module if nvcc is found" ${PROJECT_IS_TOP_LEVEL})
option(ORTLITE_INSTALL "Install the libraries, the headers, and the files for find_package and pkg-config" ${standalone})
option(ORTLITE_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

# For packages and wheels: -DORTLITE_SELF_CONTAINED=ON. Whatever links a target of ours then holds hidden copies of
# protobuf and fmt, and needs only oneTBB and the C++ runtime. protobuf's source is fetched once with apt, into
# ~/.cache/ortlite, unless ORTLITE_PROTOBUF_SOURCE names it. Our own objects stay the same, so ccache serves them.
option(ORTLITE_SELF_CONTAINED "Build protobuf and fmt into the library" OFF)

if((ORTLITE_BUILD_TESTS OR ORTLITE_BUILD_BENCHMARKS) AND NOT ORTLITE_BUILD_TOOLS)
  message(FATAL_ERROR "The tests and the benchmarks need ORTLITE_BUILD_TOOLS")
endif()
# An application that names no build type does not mean to run its models ten times slower.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(ORTLITE_CCACHE ccache)
if(ORTLITE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
                                  ${ORTLITE_CCACHE})
endif()

# Modules are sought in ../lib from the command.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)

if(EMSCRIPTEN)
  add_compile_options(-msimd128 -matomics -mbulk-memory -mnontrapping-fptoint -fwasm-exceptions)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
endif()
if(WIN32)
  # A DLL exports what its list names.
  unset(CMAKE_CXX_VISIBILITY_PRESET)
endif()
include(third_party/dependencies.cmake)

# What all of our own code is compiled with.
add_library(ortlite_settings INTERFACE)
target_include_directories(ortlite_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(ortlite_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                                                  $<$<BOOL:${ORTLITE_WARNINGS_AS_ERRORS}>:-Werror>)
# Where the processor can, compilers fuse a product with a sum, and a coordinate or a quantized value then rounds the
# other way. The vector kernels ask for that by name.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR CMAKE_CXX_FLAGS MATCHES "-march|-mfma")
  target_compile_options(ortlite_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
endif()
target_link_libraries(ortlite_settings INTERFACE ortlite_fmt)
target_link_options(ortlite_settings INTERFACE $<$<NOT:$<BOOL:${EMSCRIPTEN}${WIN32}>>:LINKER:--as-needed>)

# The library with its internals, for the rest of this project. Applications link the targets of libraries.cmake.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS core/*.cc ops/*.cc backends/*.cc runtime/*.cc)
list(FILTER library_sources EXCLUDE REGEX "/(ops/extras|backends/cuda)/")
if(EMSCRIPTEN)
  list(FILTER library_sources EXCLUDE REGEX "/core/system/(platform_linux|helper_pool|helper_pool_tbb)\\.cc$")
elseif(WIN32)
  list(FILTER library_sources EXCLUDE REGEX "/core/system/(platform_(linux|files|wasm)|helper_pool_(tbb|wasm))\\.cc$")
else()
  list(FILTER library_sources EXCLUDE REGEX "/core/system/(platform|helper_pool)_wasm\\.cc$")
endif()
if(NOT WIN32)
  list(FILTER library_sources EXCLUDE REGEX "/core/system/.*_windows\\.cc$")
endif()
add_library(ortlite STATIC ${library_sources})
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Interleaves the long dependency chains of two vectors, which GCC does not do for x86 by itself.
  set_source_files_properties(backends/cpu/simd/elementwise_f32.cc backends/cpu/simd/elementwise_math.cc
                              backends/cpu/simd/reduce_f32.cc backends/cpu/simd/softmax_f32.cc
                              PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
  # Parsers, shape functions and passes are mostly calls into the standard library, which gain nothing by being inlined.
  # This makes them a quarter smaller. Unlike -Os, it leaves their loops as they are.
  file(GLOB compact_sources CONFIGURE_DEPENDS ops/*.cc ops/*/*.cc runtime/*/*.cc)
  set(compact_options -fno-inline-functions --param=early-inlining-insns=2 --param=max-inline-insns-single=20
                      -freorder-blocks-algorithm=simple -fno-reorder-blocks-and-partition -falign-functions=1 -falign-jumps=1)
  set_source_files_properties(${compact_sources} PROPERTIES COMPILE_OPTIONS "${compact_options}")
endif()
# The compiler vectorizes these. GCC must be free to compute both sides of a choice, and clang to leave a loop scalar.
set_source_files_properties(backends/cpu/simd/elementwise_arithmetic.cc backends/cpu/simd/elementwise_casts.cc
  PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;$<$<NOT:$<CXX_COMPILER_ID:GNU>>:-Wno-pass-failed>")
if(EMSCRIPTEN OR WIN32)
  # Users download these too, and they hardly run once a model is planned.
  file(GLOB cold_sources CONFIGURE_DEPENDS ops/contrib/*.cc runtime/onnx/*.cc runtime/passes/*.cc runtime/shapes/*.cc)
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<IF:$<BOOL:${WIN32}>,-Os,-Oz>)
endif()
set_source_files_properties(runtime/version.cc PROPERTIES COMPILE_DEFINITIONS ORTLITE_VERSION="${PROJECT_VERSION}")
target_include_directories(ortlite PUBLIC include)
target_compile_features(ortlite PUBLIC cxx_std_20)
target_link_libraries(ortlite PRIVATE ortlite_settings ortlite_onnx_schema hwy::hwy $<TARGET_NAME_IF_EXISTS:TBB::tbb>
                                      Eigen3::Eigen FastFloat::fast_float ortlite_utfcpp ${CMAKE_DL_LIBS})

add_subdirectory(bindings/c)
if(WIN32)
  include(packaging/windows/targets.cmake)
  return()
endif()
add_subdirectory(bindings/web)
if(EMSCRIPTEN)
  add_subdirectory(tests/web)
  return()
endif()
add_subdirectory(ops/extras)
add_subdirectory(backends/cuda)
include(packaging/libraries.cmake)
add_subdirectory(bindings/onnxruntime)

if(ORTLITE_BUILD_TESTS)
  enable_language(C)
  enable_testing()
endif()
if(ORTLITE_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(PROJECT_IS_TOP_LEVEL AND EXISTS ${PROJECT_SOURCE_DIR}/bindings/python/CMakeLists.txt)
  add_subdirectory(bindings/python)
endif()
if(ORTLITE_BUILD_TESTS)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(ORTLITE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(ORTLITE_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(ORTLITE_INSTALL)
  include(packaging/install.cmake)
endif()
