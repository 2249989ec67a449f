if(NOT EMSCRIPTEN)
  # The tests' build compiles what only WebAssembly links, so that warnings and clang-tidy cover it.
  if(ORTLITE_BUILD_TESTS)
    add_library(ortlite_web_sources OBJECT external_files.cc ${PROJECT_SOURCE_DIR}/core/system/platform_wasm.cc)
    target_link_libraries(ortlite_web_sources PRIVATE ortlite_settings ortlite_onnx_schema)
  endif()
  return()
endif()

# A page downloads all the code, so only the fast kernels are compiled for speed.
file(GLOB_RECURSE kernels ${PROJECT_SOURCE_DIR}/backends/cpu/*.cc)
set_property(SOURCE ${kernels} TARGET_DIRECTORY ortlite APPEND PROPERTY COMPILE_OPTIONS -O2)

# The functions that JavaScript calls are those that it declares.
set(declarations ${CMAKE_CURRENT_SOURCE_DIR}/src/ortlite.d.ts)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations})
file(READ ${declarations} text)
string(REGEX MATCHALL " _[A-Za-z]+" exported "${text}")
list(TRANSFORM exported STRIP)
list(JOIN exported "," exported)

add_executable(ortlite_web external_files.cc)
set_target_properties(ortlite_web PROPERTIES OUTPUT_NAME ortlite)
target_link_libraries(ortlite_web PRIVATE ortlite_c_api ortlite ortlite_settings ortlite_onnx_schema)
target_link_options(ortlite_web PRIVATE
  -fwasm-exceptions --no-entry -sEXPORTED_FUNCTIONS=${exported} -sEXPORTED_RUNTIME_METHODS=HEAPU8 -sWASM_BIGINT
  -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=8MB -sINITIAL_MEMORY=16MB -sFILESYSTEM=0
  -sMODULARIZE -sEXPORT_ES6 -sDYNAMIC_EXECUTION=0 -sENVIRONMENT=web,worker
  -sINCOMING_MODULE_JS_API=instantiateWasm,locateFile,printErr)

# The notices of the code that is compiled in, for pack.sh.
get_target_property(protobuf_notice ortlite_protobuf ORTLITE_LICENSE)
get_target_property(ggml_notice ortlite_onnx_schema ORTLITE_CODEBOOKS_LICENSE)
set(libraries ${EMSCRIPTEN_ROOT_PATH}/system/lib)
set(names protobuf emscripten musl libcxx eigen fmt highway fast_float utfcpp ggml)
set(notices ${protobuf_notice} ${EMSCRIPTEN_ROOT_PATH}/LICENSE ${libraries}/libc/musl/COPYRIGHT
            ${libraries}/libcxx/LICENSE.TXT /usr/share/doc/libeigen3-dev/copyright /usr/share/doc/libfmt-dev/copyright
            /usr/share/doc/libhwy-dev/copyright /usr/share/doc/libfast-float-dev/copyright
            /usr/share/doc/libutfcpp-dev/copyright ${ggml_notice})
foreach(name notice IN ZIP_LISTS names notices)
  if(EXISTS ${notice})
    configure_file(${notice} ${PROJECT_BINARY_DIR}/licenses/${name} COPYONLY)
  else()
    message(WARNING "The package will lack the notice of ${name}, since there is no ${notice}")
  endif()
endforeach()
