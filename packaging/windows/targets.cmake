# What is built for Windows beyond the library's objects, and what the zip holds: the component `windows`.
set(here ${CMAKE_CURRENT_LIST_DIR})

function(ortlite_add_notice name file)
  file(REAL_PATH ${file} file)
  install(FILES ${file} DESTINATION licenses RENAME ${name}.txt COMPONENT windows)
endfunction()

add_subdirectory(ops/extras)

# mingw computes these with the x87's instructions, which are slow and lose digits of large angles. The Universal CRT
# has been part of Windows since version 10.
set(math_functions acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 fma fmod log log10 log1p
                   log2 pow sin sinh tan tanh)
list(TRANSFORM math_functions REPLACE ".+" "\\0\n\\0f\n")
list(JOIN math_functions "" math_functions)
set(math_library ${PROJECT_BINARY_DIR}/libucrt_math.a)
file(CONFIGURE OUTPUT ucrt_math.def CONTENT "LIBRARY api-ms-win-crt-math-l1-1-0.dll\nEXPORTS\n${math_functions}")
if(${PROJECT_BINARY_DIR}/ucrt_math.def IS_NEWER_THAN ${math_library})
  execute_process(COMMAND ${CMAKE_CXX_COMPILER_TARGET}-dlltool --input-def ucrt_math.def --output-lib ${math_library}
                  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
endif()
target_link_libraries(ortlite PUBLIC ${math_library} ntdll)

set(case_tables ${PROJECT_BINARY_DIR}/case_tables/ortlite_case_tables.inc)
add_custom_command(OUTPUT ${case_tables} COMMAND python3 ${here}/case_tables.py ${case_tables}
                   DEPENDS ${here}/case_tables.py VERBATIM)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/case_tables)
set_source_files_properties(ops/text/normalizer.cc PROPERTIES OBJECT_DEPENDS ${case_tables}
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/case_tables)

# Emulated thread-local variables are slow, and their memory is freed before their destructors run. These files share
# theirs with no other.
set_property(SOURCE core/system/allocator.cc core/system/interruption.cc core/tensor/elements.cc bindings/c/library.cc
             TARGET_DIRECTORY ortlite ortlite_c_api APPEND PROPERTY COMPILE_OPTIONS -fno-emulated-tls)

add_library(ortlite_resident OBJECT ${here}/resident.cc)
target_link_libraries(ortlite_resident PRIVATE ortlite_settings)
target_link_options(ortlite_resident INTERFACE LINKER:--wrap=atexit)

# NAME.dll with NAME.lib, which both mingw's linker and Microsoft's take.
function(ortlite_offer_dll target name)
  target_link_libraries(${target} PRIVATE ortlite_resident)
  if(TARGET ortlite_extras)
    target_link_libraries(${target} PRIVATE ortlite_extras_at_start ortlite_extras)
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib
                                             LINKER_LANGUAGE CXX)
  install(TARGETS ${target} RUNTIME DESTINATION bin COMPONENT windows ARCHIVE DESTINATION lib COMPONENT windows)
endfunction()

# Compilers for Windows share no ABI for C++, so ortlite.dll exports just what the C header declares.
set(c_header ${PROJECT_SOURCE_DIR}/include/ortlite/ortlite_c.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${c_header})
file(READ ${c_header} text)
string(REGEX MATCHALL "ORTLITE_API [^(]+" exported "${text}")
list(TRANSFORM exported REPLACE ".* " "")
list(JOIN exported "\n" exported)
file(CONFIGURE OUTPUT ortlite.def CONTENT "EXPORTS\n${exported}\n")
add_library(ortlite_shared SHARED ${PROJECT_BINARY_DIR}/ortlite.def)
target_link_libraries(ortlite_shared PRIVATE ortlite_c_api ortlite)
ortlite_offer_dll(ortlite_shared ortlite)
install(FILES ${c_header} include/ortlite/plugin_c.h include/ortlite/export.h DESTINATION include/ortlite
        COMPONENT windows)

add_subdirectory(bindings/onnxruntime)
add_subdirectory(tools)
add_executable(ortlite_timer EXCLUDE_FROM_ALL bench/timer.cc)  # For ./dev bench windows.
target_link_libraries(ortlite_timer PRIVATE ortlite_formats)

install(FILES LICENSE DESTINATION . RENAME LICENSE.txt COMPONENT windows)
get_target_property(notice ortlite_protobuf ORTLITE_LICENSE)
ortlite_add_notice(protobuf ${notice})
get_target_property(notice ortlite_onnx_schema ORTLITE_CODEBOOKS_LICENSE)
if(EXISTS ${notice})
  ortlite_add_notice(ggml ${notice})
endif()
set(names eigen fast_float fmt highway utfcpp cli11 nlohmann-json mingw-w64 gcc-runtime)
set(packages libeigen3-dev libfast-float-dev libfmt-dev libhwy-dev libutfcpp-dev libcli11-dev nlohmann-json3-dev
             mingw-w64-common gcc-mingw-w64-base)
foreach(name package IN ZIP_LISTS names packages)
  ortlite_add_notice(${name} /usr/share/doc/${package}/copyright)
endforeach()

add_subdirectory(tests/windows EXCLUDE_FROM_ALL)
