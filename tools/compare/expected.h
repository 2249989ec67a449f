// The files of --expect.
#pragma once

#include <string>
#include <vector>

#include "tools/graph/outline.h"
#include "tools/inputs/sources.h"

namespace ortlite::cli {

struct Expectation {
  std::string tensor;
  Source source;
};

// Each word is [NAME=]FILE, an .npz, or a folder as --output-dir or ONNX's test data has it. Files without a name go to
// the outputs in order.
std::vector<Expectation> FindExpectations(const std::vector<std::string>& words, const Outline& outline);

// In the type of `got`, if it is stored in another one that means the same. An array stands for the values of maps,
// whose keys lie beside it or else are those of `got`.
Value ReadExpected(const Expectation& expectation, const Value& got);

}  // namespace ortlite::cli
