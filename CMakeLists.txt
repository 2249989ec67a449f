cmake_minimum_required(VERSION 3.22)
project(ortlite VERSION 0.1.0 DESCRIPTION "A fast, exact inference runtime for ONNX models" LANGUAGES CXX)

option(ORTLITE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ORTLITE_BUILD_BENCHMARKS "Build the kernel benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(ORTLITE_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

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

include(third_party/dependencies.cmake)

# What all of our own code is compiled with.
add_library(ortlite_settings INTERFACE)
target_include_directories(ortlite_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(ortlite_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                                                  $<$<BOOL:${ORTLITE_WARNINGS_AS_ERRORS}>:-Werror>)
target_link_libraries(ortlite_settings INTERFACE fmt::fmt)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS core/*.cc ops/*.cc backends/*.cc runtime/*.cc)
list(FILTER library_sources EXCLUDE REGEX "/(ops/extras|backends/cuda)/")
add_library(ortlite STATIC ${library_sources})
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Interleaves the long dependency chains of two vectors, which GCC does not do for x86 by itself.
  set_source_files_properties(backends/cpu/simd/elementwise.cc backends/cpu/simd/rows.cc
                              PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()
set_source_files_properties(runtime/version.cc PROPERTIES COMPILE_DEFINITIONS ORTLITE_VERSION="${PROJECT_VERSION}")
add_library(ortlite::ortlite ALIAS ortlite)
target_include_directories(ortlite PUBLIC include)
target_compile_features(ortlite PUBLIC cxx_std_20)
target_link_libraries(ortlite PRIVATE ortlite_settings ortlite_onnx_schema hwy::hwy TBB::tbb Eigen3::Eigen
                                      ${CMAKE_DL_LIBS})

foreach(folder ops/extras backends/cuda tools bindings/python)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
if(ORTLITE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
endif()
if(ORTLITE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
