# onnxruntime's C interface. The command and the Python package link it too, to host its custom operators.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/exports\\.cc$")
add_library(ortlite_onnxruntime STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(ortlite_onnxruntime PUBLIC ortlite PRIVATE ortlite_settings ${CMAKE_DL_LIBS})
# No kernel is here, so size counts for more than speed.
target_compile_options(ortlite_onnxruntime PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
# Clients call its functions, and it calls theirs, through the same types under other names.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=" AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  target_compile_options(ortlite_onnxruntime PRIVATE -fno-sanitize=function)
  set_source_files_properties(exports.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=function)
endif()

# The drop-in library. It lies in a folder of its own, where no program finds it unless it is told to.
add_library(ortlite_dropin SHARED exports.cc)
target_link_libraries(ortlite_dropin PRIVATE ortlite_onnxruntime ortlite_settings)
if(WIN32)
  target_sources(ortlite_dropin PRIVATE exports.def)
  ortlite_offer_dll(ortlite_dropin onnxruntime)
  return()
endif()
if(TARGET ortlite_extras)
  target_link_libraries(ortlite_dropin PRIVATE ortlite_extras_at_start ortlite_extras)
endif()
if(modules)
  add_dependencies(ortlite_dropin ${modules})
endif()
# Clients unload it while helper threads still wait in its code, so it refuses to go.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ortlite_dropin PRIVATE LINKER:--version-script=${version_script},-soname,libonnxruntime.so.1
                                           LINKER:--gc-sections,-z,nodelete,--wrap=__cxa_atexit)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_link_options(ortlite_dropin PRIVATE LINKER:--no-undefined)
endif()
set(folder ${PROJECT_BINARY_DIR}/dropin)
set_target_properties(ortlite_dropin PROPERTIES OUTPUT_NAME onnxruntime LIBRARY_OUTPUT_DIRECTORY ${folder}
                      NO_SONAME ON LINK_DEPENDS ${version_script} BUILD_RPATH ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK libonnxruntime.so ${folder}/libonnxruntime.so.1 SYMBOLIC)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT ORTLITE_INSTALL)
  set_target_properties(ortlite_dropin PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Its run path leads to the modules. In the wheel it lies where onnxruntime-genai looks under the stand-in.
if(SKBUILD)
  set_target_properties(ortlite_dropin PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
  install(TARGETS ortlite_dropin DESTINATION ortlite/_alias/onnxruntime/capi COMPONENT python)
elseif(ORTLITE_INSTALL)
  set_target_properties(ortlite_dropin PROPERTIES INSTALL_RPATH $ORIGIN/..)
  install(TARGETS ortlite_dropin DESTINATION ${CMAKE_INSTALL_LIBDIR}/ortlite)
  install(FILES ${folder}/libonnxruntime.so.1 DESTINATION ${CMAKE_INSTALL_LIBDIR}/ortlite)
endif()
