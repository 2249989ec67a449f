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
set(planning core/graph ops ops/control ops/fused runtime/plan runtime/weights)
list(TRANSFORM planning REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*.cc")
file(GLOB planning ${planning})
set_property(SOURCE ${planning} TARGET_DIRECTORY ortlite PROPERTY COMPILE_OPTIONS -Oz)

# The functions that JavaScript calls are those that it declares.
set(declarations ${CMAKE_CURRENT_SOURCE_DIR}/src/ortlite.d.ts)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations})
file(READ ${declarations} text)
string(REGEX MATCHALL " _[A-Za-z]+" exported "${text}")
list(TRANSFORM exported STRIP)
list(JOIN exported "," exported)

# The vector routines once more, with relaxed SIMD. Linked ahead of the library, they take the place of its own. Those
# that it would not change are left out, and so must not depend on the register tile, which differs.
file(GLOB routines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/cpu/simd/*.cc)
list(FILTER routines EXCLUDE REGEX "/(copy|elementwise_arithmetic|elementwise_casts|folds|routines|shuffle)\\.cc$")
add_library(ortlite_relaxed_routines OBJECT ${routines})
target_compile_options(ortlite_relaxed_routines PRIVATE -O2 -mrelaxed-simd)
target_link_libraries(ortlite_relaxed_routines PRIVATE ortlite_settings hwy::hwy)

# The modules have a shared memory, and come without Emscripten's JavaScript: src/native.js has what they import.
# Emscripten does not optimize such a bare module, so that follows here.
execute_process(COMMAND ${EMSCRIPTEN_ROOT_PATH}/em-config BINARYEN_ROOT OUTPUT_VARIABLE binaryen
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_library(ortlite_web_exports OBJECT external_files.cc threads.cc)
target_link_libraries(ortlite_web_exports PRIVATE ortlite_settings ortlite_onnx_schema)
function(ortlite_add_web_module target name)
  add_executable(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .wasm)
  target_link_libraries(${target} PRIVATE ${ARGN} ortlite_web_exports ortlite_c_api ortlite)
  target_link_options(${target} PRIVATE
    --oformat=bare -Wno-experimental --no-entry -fwasm-exceptions -sEXPORTED_FUNCTIONS=${exported} -sWASM_WORKERS
    -sWASM_BIGINT -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=8MB -sINITIAL_MEMORY=16MB -sFILESYSTEM=0
    LINKER:--export=__stack_pointer,--wrap=pthread_cond_wait)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM COMMAND ${binaryen}/bin/wasm-opt -Os --low-memory-unused
    --zero-filled-memory --strip-producers --strip-target-features $<TARGET_FILE:${target}> -o $<TARGET_FILE:${target}>)
endfunction()
ortlite_add_web_module(ortlite_web ortlite)
ortlite_add_web_module(ortlite_web_relaxed ortlite-relaxed ortlite_relaxed_routines)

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
