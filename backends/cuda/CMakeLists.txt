# The CUDA backend, as a module that is loaded when a model first asks for it, so that nothing else needs a driver.
option(ORTLITE_CUDA "Build the CUDA module if nvcc is found" ON)
if(NOT ORTLITE_CUDA)
  return()
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Building without CUDA: nvcc was not found")
  return()
endif()

# Machine code also runs on the later cards of its major version: that of sm_80 on sm_86 and sm_89, and so on. For any
# other card the driver compiles PTX, which must not be newer than the card: that of sm_100 serves sm_110 too.
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known_architectures)
if(known_architectures MATCHES sm_120)
  set(architectures 75-real 80-real 90-real 100 120-real)
elseif(known_architectures MATCHES sm_90)
  set(architectures 75-real 80-real 90)
else()
  set(architectures 75-real 80)
endif()
set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile kernels for")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
add_library(ortlite_cuda_kernels OBJECT ${kernel_sources})
set_target_properties(ortlite_cuda_kernels PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_include_directories(ortlite_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(ortlite_cuda_kernels PRIVATE -Xcompiler=-Wall,-Wextra
                                                    $<$<BOOL:${ORTLITE_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>)
# The tightest compression needs a driver for CUDA 12.4, which only a toolkit from 13 on asks for anyway.
target_compile_options(ortlite_cuda_kernels PRIVATE -Xfatbin=-compress-all
                       $<$<VERSION_GREATER_EQUAL:${CMAKE_CUDA_COMPILER_VERSION},13>:--compress-mode=size>)

# It has a private copy of the little that it uses of the library, so the program that loads it need export nothing.
# Types and exceptions cross the boundary because the C++ runtime compares them by name.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc)
add_library(ortlite_cuda MODULE ${host_sources} $<TARGET_OBJECTS:ortlite_cuda_kernels>)
set_target_properties(ortlite_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                              LINKER_LANGUAGE CXX CUDA_RUNTIME_LIBRARY None CUDA_STANDARD 17)
target_link_libraries(ortlite_cuda PRIVATE ortlite ortlite_settings CUDA::cudart_static)
target_link_options(ortlite_cuda PRIVATE LINKER:--no-undefined,--exclude-libs,ALL,--gc-sections,--as-needed)
