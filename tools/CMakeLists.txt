find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

# File formats, which the benchmarks read too.
file(GLOB format_sources npy.cc numbers.cc staged_file.cc text.cc unicode.cc)
add_library(ortlite_formats STATIC ${format_sources})
target_link_libraries(ortlite_formats PUBLIC ortlite ortlite_settings)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM cli_sources ${format_sources})
add_executable(ortlite_cli ${cli_sources})
set_target_properties(ortlite_cli PROPERTIES OUTPUT_NAME ortlite)
target_link_libraries(ortlite_cli PRIVATE ortlite_formats CLI11::CLI11 nlohmann_json::nlohmann_json)
# These hold the two header-only libraries, which are slow to optimize and gain nothing from it.
set_source_files_properties(arguments.cc json.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(arguments.cc PROPERTIES COMPILE_DEFINITIONS ORTLITE_VERSION="${PROJECT_VERSION}")

if(TARGET ortlite_extras)
  target_link_libraries(ortlite_cli PRIVATE ortlite_extras)
endif()
