// Inputs that are made up, for timing and comparing a model.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// Settles the sizes that a model leaves open: by --dim, else as a given input has them, else by assumption.
class ShapeChooser {
 public:
  // Throws if `dimensions` names what the model lacks.
  ShapeChooser(const std::vector<ValueInfo>& declared, std::map<std::string, Shape> dimensions,
               const std::vector<NamedValue>& given);

  TensorType Choose(const ValueInfo& input);

  // Tells which sizes were assumed, if any, and how to set them.
  void NoteAssumptions() const;

 private:
  std::map<std::string, Shape> dimensions_;
  std::vector<std::string> assumptions_;
};

// Floats are uniform from 0 to 1, and bytes from 0 to 127 or 255. Wider integers are 0 or 1, which any table has.
// Masks and single integers are 1.
Value SeededValue(const ValueInfo& input, const TensorType& type, uint64_t seed);

}  // namespace ortlite::cli
