# Clients of the drop-in library, compiled against onnxruntime's own header. ./dev fetches that.
set(ORTLITE_ONNXRUNTIME_HEADERS "" CACHE PATH "The folder of onnxruntime_c_api.h, version 24")
if(NOT EXISTS "${ORTLITE_ONNXRUNTIME_HEADERS}/onnxruntime_c_api.h")
  message(STATUS "Building without the drop-in library's tests: they need ORTLITE_ONNXRUNTIME_HEADERS")
  add_custom_target(ortlite_dropin_tests)
  add_dependencies(ortlite_dropin_tests ortlite_dropin)
  return()
endif()

add_library(ortlite_dropin_client INTERFACE)
target_include_directories(ortlite_dropin_client SYSTEM INTERFACE ${ORTLITE_ONNXRUNTIME_HEADERS})
target_link_libraries(ortlite_dropin_client INTERFACE ortlite_settings)
target_compile_options(ortlite_dropin_client INTERFACE -O0)
# Bad arguments lie outside their enums.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_compile_options(ortlite_dropin_client INTERFACE -fno-sanitize=enum)
endif()

add_library(ortlite_dropin_operators MODULE operator_library.cc)
target_link_libraries(ortlite_dropin_operators PRIVATE ortlite_dropin_client)
set_target_properties(ortlite_dropin_operators PROPERTIES OUTPUT_NAME onnxruntime_operators
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/test_plugins)

# tests/python/test_drop_in.py runs it.
file(GLOB sources CONFIGURE_DEPENDS client.cc *_test.cc)
add_executable(ortlite_dropin_tests ${sources})
target_link_libraries(ortlite_dropin_tests PRIVATE ortlite_dropin_client ortlite_dropin GTest::gtest_main
                                                   ${CMAKE_DL_LIBS})
add_dependencies(ortlite_dropin_tests ortlite_dropin_operators)
# The types of the header's entries have attributes, which templates drop.
target_compile_options(ortlite_dropin_tests PRIVATE -Wno-ignored-attributes)
