if(WIN32)
  ortlite_link_host_headers(CLI CLI.hpp)
  ortlite_link_host_headers(nlohmann json.hpp)
  set(other_system "_posix\\.cc$")
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
else()
  find_package(CLI11 2 REQUIRED)
  find_package(nlohmann_json 3 REQUIRED)
  set(other_system "_windows\\.cc$")
endif()

# The .npy format, which the benchmarks read too.
file(GLOB format_sources formats/file_system_*.cc formats/npy.cc formats/staged_file.cc support/numbers.cc)
list(FILTER format_sources EXCLUDE REGEX ${other_system})
add_library(ortlite_formats STATIC ${format_sources})
target_link_libraries(ortlite_formats PUBLIC ortlite ortlite_settings)

# The command carries these as strings.
macro(ortlite_read variable file)
  file(READ ${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endmacro()
ortlite_read(peer_script peer/onnxruntime_peer.py)
ortlite_read(page_markup inspect/page.html)
ortlite_read(page_style inspect/page.css)
ortlite_read(page_script inspect/page.js)
configure_file(support/embedded.cc.in embedded.cc @ONLY)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.cc)
file(GLOB media_sources CONFIGURE_DEPENDS media/*.cc)
list(REMOVE_ITEM cli_sources ${format_sources} ${media_sources})
list(FILTER cli_sources EXCLUDE REGEX ${other_system})
add_executable(ortlite_cli ${cli_sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
set_target_properties(ortlite_cli PROPERTIES OUTPUT_NAME ortlite)
target_link_libraries(ortlite_cli PRIVATE ortlite_formats ortlite_onnxruntime ortlite_onnx_schema
                                          $<TARGET_NAME_IF_EXISTS:ortlite_extras> $<TARGET_NAME_IF_EXISTS:CLI11::CLI11>
                                          $<TARGET_NAME_IF_EXISTS:nlohmann_json::nlohmann_json>)
# Each shared library costs every start some time and memory. From 3.22 on, protobuf brings dozens with it.
find_library(ORTLITE_STATIC_PROTOBUF libprotobuf-lite.a HINTS ${Protobuf_INCLUDE_DIR}/../lib)
if(ORTLITE_STATIC_PROTOBUF AND NOT ORTLITE_SELF_CONTAINED AND Protobuf_VERSION VERSION_LESS 3.22)
  target_link_libraries(ortlite_cli PRIVATE -Wl,--gc-sections ortlite ortlite_onnx_schema ${ORTLITE_STATIC_PROTOBUF})
endif()
# These hold the two header-only libraries, or only handle text. Their size counts, since each start pages them in.
file(GLOB plain_sources commands/*.cc compare/*.cc decoding/*.cc grammar/*.cc graph/*.cc inspect/*.cc peer/*.cc
     support/json.cc timing/*.cc)
set_source_files_properties(${plain_sources} PROPERTIES COMPILE_OPTIONS $<IF:$<CONFIG:Debug>,-O0,-Os>)

# Loading these libraries takes longer than all the rest of a small run, so only a module links them.
ortlite_find_codecs(ORTLITE_MEDIA libzip sndfile)
if(ORTLITE_MEDIA_FOUND AND TARGET ortlite_pictures)
  add_library(ortlite_media MODULE ${media_sources})
  target_link_libraries(ortlite_media PRIVATE ortlite_settings ortlite_pictures ${ORTLITE_MEDIA_TARGETS})
  set_target_properties(ortlite_media PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  add_dependencies(ortlite_cli ortlite_media)
else()
  message(STATUS "Building the command without pictures, sounds and .npz files: they need pkg-config, libjpeg-turbo, "
                 "libpng, libzip and libsndfile")
endif()

if(WIN32)
  configure_file(resources/ortlite.rc.in ortlite.rc @ONLY)
  target_sources(ortlite_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/ortlite.rc)
  # The limits on nesting count on the stack that Linux gives.
  target_link_options(ortlite_cli PRIVATE -municode LINKER:--stack,8388608)
  ortlite_export_only(ortlite_media OrtliteMedia)
  install(TARGETS ortlite_cli ortlite_media RUNTIME DESTINATION bin COMPONENT windows
          LIBRARY DESTINATION bin COMPONENT windows)
  return()
endif()
if(NOT ORTLITE_INSTALL)
  return()
endif()
install(TARGETS ortlite_cli)
if(TARGET ortlite_media)
  install(TARGETS ortlite_media LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# The command prints its own man page and completions, so they cannot drift from it.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()
function(ortlite_install_printed folder name)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(TARGET ortlite_cli POST_BUILD COMMAND ortlite_cli ${ARGN} > ${file} BYPRODUCTS ${file})
  install(FILES ${file} DESTINATION ${folder})
endfunction()
ortlite_install_printed(${CMAKE_INSTALL_MANDIR}/man1 ortlite.1 manual)
ortlite_install_printed(${CMAKE_INSTALL_DATADIR}/bash-completion/completions ortlite completion bash)
ortlite_install_printed(${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions _ortlite completion zsh)
ortlite_install_printed(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d ortlite.fish completion fish)
