file(GLOB benchmark_sources CONFIGURE_DEPENDS *.cc)
if(NOT benchmark_sources)
  return()
endif()

find_package(benchmark REQUIRED)

# The tests' way to build a graph without a model file.
file(GLOB harness_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/harness/graph_case.cc)
add_executable(ortlite_benchmarks ${benchmark_sources} ${harness_sources})
target_link_libraries(ortlite_benchmarks PRIVATE ortlite ortlite_settings hwy::hwy benchmark::benchmark_main)
