# The C API, which is part of the shared and the static library.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ortlite_c_api OBJECT ${sources})
target_link_libraries(ortlite_c_api PRIVATE ortlite_settings)
