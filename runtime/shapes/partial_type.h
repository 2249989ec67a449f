// What is known of a value before the inputs' sizes are.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ortlite/value.h"

namespace ortlite {

// A size is a number from 0 up, or a symbol, which stands for the same number wherever it occurs. Symbols count down
// from here, so that they can travel through the operators' own kernels as the elements of a list of sizes.
inline constexpr int64_t kFirstSymbol = -(int64_t{1} << 62);

inline bool IsSymbol(int64_t size) { return size <= kFirstSymbol; }

class Symbols {
 public:
  // The name is only reported. Nothing is concluded from it, since exporters give one name to sizes that differ.
  int64_t Add(std::string name = "") {
    names_.push_back(std::move(name));
    return kFirstSymbol - (std::ssize(names_) - 1);
  }

  // Empty for a number.
  std::string NameOf(int64_t size) const {
    return IsSymbol(size) && kFirstSymbol - size < std::ssize(names_) ? names_[kFirstSymbol - size] : "";
  }

  // For a size that is one of the two.
  int64_t Either(int64_t a, int64_t b) { return a == b ? a : Add(NameOf(a) == NameOf(b) ? NameOf(a) : ""); }

  Shape Unknown(int64_t rank) {
    Shape shape(rank);
    for (int64_t& size : shape) size = Add();
    return shape;
  }

 private:
  std::vector<std::string> names_;
};

struct PartialType {
  DType dtype = DType::kUndefined;
  std::optional<Shape> shape;  // Of numbers and symbols. Absent where the rank is open.
  Tensor constant;             // A constant or a weight, or undefined.
  Tensor sizes;                // In place of that: int64 elements of which some are symbols, as Shape gives them.
};

// Null stands for an absent input.
using PartialInputs = std::vector<const PartialType*>;

}  // namespace ortlite
