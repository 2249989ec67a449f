find_package(benchmark REQUIRED)

add_executable(ortlite_benchmarks kernels.cc)
target_link_libraries(ortlite_benchmarks PRIVATE ortlite ortlite_settings benchmark::benchmark)

# ortlite's side of ./dev bench.
add_executable(ortlite_timer timer.cc)
target_link_libraries(ortlite_timer PRIVATE ortlite_formats)

# For ./dev bench quantized --without-vnni.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_library(ortlite_without_vnni MODULE without_vnni.cc)
  target_compile_features(ortlite_without_vnni PRIVATE cxx_std_20)
  set_target_properties(ortlite_without_vnni PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  add_dependencies(ortlite_timer ortlite_without_vnni)
endif()

# A part of ./dev bench startup.
add_executable(ortlite_sessions sessions.cc)
target_link_libraries(ortlite_sessions PRIVATE ortlite_formats)

# ortlite's side of ./dev bench shapes.
add_executable(ortlite_shapes shapes.cc)
target_link_libraries(ortlite_shapes PRIVATE ortlite ortlite_settings)

# ortlite's side of ./dev bench decoding. It feeds a decoder as the command does, and so takes the command's objects.
add_executable(ortlite_decoding decoding/timer.cc decoding/read_speed.cc
                                "$<FILTER:$<TARGET_OBJECTS:ortlite_cli>,EXCLUDE,/main\\.cc\\.o$>")
target_link_libraries(ortlite_decoding PRIVATE ortlite_formats ortlite_onnx_schema)
