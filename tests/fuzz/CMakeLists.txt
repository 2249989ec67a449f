# The libFuzzer targets. `./dev fuzz` builds them with the preset fuzz, and runs them.
find_package(ZLIB REQUIRED)

add_executable(ortlite_model_fuzzer model_fuzzer.cc model_mutator.cc tensor_mutator.cc clock.cc)
target_link_libraries(ortlite_model_fuzzer PRIVATE ortlite ortlite_onnx_schema $<TARGET_NAME_IF_EXISTS:ortlite_extras>)

set(readers formats/content.cc formats/media_files.cc formats/text_file.cc support/text.cc)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/tools/)
add_executable(ortlite_npy_fuzzer npy_fuzzer.cc clock.cc ${readers})
target_link_libraries(ortlite_npy_fuzzer PRIVATE ortlite_formats ZLIB::ZLIB)
add_dependencies(ortlite_npy_fuzzer ortlite_media)

foreach(target ortlite_model_fuzzer ortlite_npy_fuzzer)
  target_link_libraries(${target} PRIVATE ortlite_settings)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  # The modules that they load call the sanitizers.
  set_target_properties(${target} PROPERTIES ENABLE_EXPORTS ON)
endforeach()

# Only the library's coverage should guide the search.
file(GLOB harness_sources *.cc)
set_source_files_properties(${harness_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
