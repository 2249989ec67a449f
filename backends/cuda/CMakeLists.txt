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

# Code for sm_80 also runs on sm_86 and sm_89, and the driver compiles the PTX of sm_90 for anything newer.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to compile kernels for")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
add_library(ortlite_cuda_kernels OBJECT ${kernel_sources})
set_target_properties(ortlite_cuda_kernels PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_include_directories(ortlite_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(ortlite_cuda_kernels PRIVATE -Xcompiler=-Wall,-Wextra
                                                    $<$<BOOL:${ORTLITE_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>)

# It has a private copy of the little that it uses of the library, so the program that loads it need export nothing.
# Types and exceptions cross the boundary because the C++ runtime compares them by name.
file(GLOB host_sources CONFIGURE_DEPENDS *.cc)
add_library(ortlite_cuda MODULE ${host_sources} $<TARGET_OBJECTS:ortlite_cuda_kernels>)
set_target_properties(ortlite_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                              LINKER_LANGUAGE CXX CUDA_RUNTIME_LIBRARY None)
target_link_libraries(ortlite_cuda PRIVATE ortlite ortlite_settings CUDA::cudart_static)
target_link_options(ortlite_cuda PRIVATE LINKER:--no-undefined,--exclude-libs,ALL,--gc-sections,--as-needed)
