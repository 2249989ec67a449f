// Comparing the CUDA backend with the reference kernels.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "tests/harness/graph_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {

// Without falling back to the CPU.
Way OnCuda(Precision precision = Precision::kFloat32);

// With its parameters constant and fed, `graph` runs a kernel that has `kernel` in its name, and gives what the
// reference kernels make of `expected`. A float may differ by `tolerance` times the largest of its tensor.
void ExpectOnCuda(const GraphCase& graph, std::string_view kernel, double tolerance, const GraphCase& expected,
                  Precision precision);

inline void ExpectOnCuda(const GraphCase& graph, std::string_view kernel, double tolerance = 1e-5) {
  ExpectOnCuda(graph, kernel, tolerance, graph, Precision::kFloat32);
}

// The same for one node whose inputs are all fed.
void ExpectOnCuda(std::string_view op_type, const std::vector<Tensor>& inputs, const Attributes& attributes,
                  std::string_view kernel, double tolerance = 1e-5);

// The message of the error that running it throws, or nothing.
std::string ErrorOf(const GraphCase& graph, const Way& way);

}  // namespace ortlite::testing
