# Runs the CUDA backend on the host. Nothing here is installed, or needs a CUDA toolkit.
find_package(Boost 1.71 CONFIG QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  message(WARNING "The CUDA backend will not be tested: its emulator needs Boost.Context")
  return()
endif()
# The sanitizers would have to be told of every switch of stack, and want the signals that the emulator handles.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  return()
endif()

add_library(ortlite_emulator STATIC banks.cc fences.cc graphs.cc grid.cc launches.cc libraries.cc machine.cc memory.cc
                                    runtime_api.cc step_watch.cc streams.cc warp.cc)
target_link_libraries(ortlite_emulator PUBLIC ortlite_settings PRIVATE Boost::context)
target_compile_options(ortlite_emulator PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas)

# A GPU fuses multiplications with additions, and whole networks run several times faster this way.
include(CheckCXXSourceRuns)
check_cxx_source_runs([[int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }]]
                      ORTLITE_HOST_HAS_FMA)
target_compile_options(ortlite_emulator PUBLIC "$<$<BOOL:${ORTLITE_HOST_HAS_FMA}>:-mavx2;-mfma>")

# Link this to compile CUDA sources as C++. A misaligned access traps, as it does on a GPU.
add_library(ortlite_emulation INTERFACE)
target_link_libraries(ortlite_emulation INTERFACE ortlite_emulator)
target_compile_definitions(ortlite_emulation INTERFACE ORTLITE_CUDA_EMULATION)
target_compile_options(ortlite_emulation INTERFACE "SHELL:-include tests/emulator/cuda_emulation.h"
                                                   -fsanitize=alignment -fsanitize-undefined-trap-on-error)

add_executable(ortlite_emulator_tests counts_test.cc emulator_test.cc streams_test.cc tiles_test.cc)
target_link_libraries(ortlite_emulator_tests PRIVATE ortlite_emulation GTest::gtest_main)
target_compile_options(ortlite_emulator_tests PRIVATE -O0)
add_test(NAME emulator COMMAND ortlite_emulator_tests --gtest_brief=1)

file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/cuda/*.cc
     ${PROJECT_SOURCE_DIR}/backends/cuda/*.cu)
add_library(ortlite_emulated_backend OBJECT ${backend_sources} counting_backend.cc link_backend.cc)
set_source_files_properties(${backend_sources} PROPERTIES LANGUAGE CXX)
find_package(nlohmann_json 3 REQUIRED)
target_link_libraries(ortlite_emulated_backend PRIVATE ortlite_emulation nlohmann_json::nlohmann_json
                                               PUBLIC ortlite ortlite_settings)

add_executable(ortlite_cudasim $<TARGET_OBJECTS:ortlite_cli> $<TARGET_OBJECTS:ortlite_formats>)
set_target_properties(ortlite_cudasim PROPERTIES OUTPUT_NAME ortlite-cudasim)
target_link_libraries(ortlite_cudasim PRIVATE ortlite_onnxruntime ortlite_emulated_backend
                                              $<TARGET_NAME_IF_EXISTS:ortlite_extras>)

# The same objects as the module that the library loads, for the Python package: bin/emulated/libortlite_cuda.so.
add_library(ortlite_emulated_module MODULE foreign_library.cc)
set_target_properties(ortlite_emulated_module PROPERTIES
                      OUTPUT_NAME ortlite_cuda LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/emulated)
target_link_libraries(ortlite_emulated_module PRIVATE ortlite_emulated_backend ortlite_emulator)
target_link_options(ortlite_emulated_module PRIVATE LINKER:--no-undefined,--exclude-libs,ALL,--gc-sections)

# For `./dev gpu-models`.
add_executable(ortlite_cudasim_case run_on_device.cc)
set_target_properties(ortlite_cudasim_case PROPERTIES OUTPUT_NAME ortlite-cudasim-case)
target_link_libraries(ortlite_cudasim_case PRIVATE ortlite_emulated_backend ortlite_formats)
