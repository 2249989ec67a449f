#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>

#include "ortlite/tensor.h"

namespace ortlite {

// Finds where strings or numbers stand in a list of keys. All NaNs are one key, and so are both zeros.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  enum class Repeats : uint8_t { kFirstCounts, kLastCounts };

  KeyIndex(Tensor keys, Repeats repeats);

  const Tensor& keys() const { return keys_; }

  // The positions of `positions.size()` elements of `values`, from `first` on. Strings are found only among strings.
  // Numbers are converted to the keys' kind, so floats are truncated for integer keys, where NaN is absent.
  void Find(const Tensor& values, int64_t first, std::span<int64_t> positions) const;

  // Calls visit(element, position) for each element of `values`.
  template <typename Visit>
  void ForEach(const Tensor& values, const Visit& visit) const {
    int64_t positions[kBlock];
    for (int64_t first = 0; first < values.size(); first += kBlock) {
      const int64_t count = values.size() - first < kBlock ? values.size() - first : kBlock;
      Find(values, first, {positions, static_cast<size_t>(count)});
      for (int64_t index = 0; index < count; ++index) visit(first + index, positions[index]);
    }
  }

 private:
  static constexpr int64_t kBlock = 256;

  Tensor keys_;
  std::unordered_map<std::string_view, int64_t> strings_;  // They refer to keys_.
  std::unordered_map<int64_t, int64_t> numbers_;           // Floats go by the bits of their float64.
};

}  // namespace ortlite
