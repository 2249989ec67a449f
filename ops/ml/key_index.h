#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite {

// Finds where strings or numbers stand in a list of keys. All NaNs are one key, and so are both zeros.
// A text pipeline spends most of its time here, so the table is flat: std::unordered_map takes twice as long.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  enum class Repeats : uint8_t { kFirstCounts, kLastCounts };

  KeyIndex(Tensor keys, Repeats repeats);

  const Tensor& keys() const { return keys_; }

  // The first is for keys that are strings, and the second for integers.
  int64_t Find(std::string_view text) const {
    return slots_[SlotOf(text, std::hash<std::string_view>()(text))].position;
  }
  int64_t Find(int64_t number) const { return slots_[SlotOf(number)].position; }

  // The positions of `positions.size()` elements of `values`, from `first` on. Strings are found only among strings.
  // Numbers are converted to the keys' kind, so floats are truncated for integer keys, where NaN is absent.
  void Find(const Tensor& values, int64_t first, std::span<int64_t> positions) const;

  // Calls visit(element, position) for each element of `values`.
  template <typename Visit>
  void ForEach(const Tensor& values, const Visit& visit) const {
    std::array<int64_t, kBlock> positions;
    for (int64_t first = 0; first < values.size(); first += kBlock) {
      const int64_t count = std::min(kBlock, values.size() - first);
      Find(values, first, std::span(positions).first(count));
      for (int64_t index = 0; index < count; ++index) visit(first + index, positions[index]);
    }
  }

 private:
  static constexpr int64_t kBlock = 256;

  struct Slot {
    uint64_t code = 0;  // A string's hash, an integer, or the bits of a float as float64.
    int64_t position = kAbsent;
  };

  // The key's slot, or the empty one where it belongs. The multiplier is 2^64 over the golden ratio.
  template <typename IsKey>
  size_t Probe(uint64_t code, const IsKey& is_key) const {
    for (size_t index = code * 0x9e3779b97f4a7c15 >> shift_;; index = (index + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[index];
      if (slot.position == kAbsent || (slot.code == code && is_key(slot.position))) return index;
    }
  }
  size_t SlotOf(uint64_t code) const {
    return Probe(code, [](int64_t /*position*/) { return true; });
  }
  size_t SlotOf(std::string_view text, uint64_t hash) const {
    return Probe(hash,
                 [&](int64_t position) { return static_cast<const std::string*>(keys_.data())[position] == text; });
  }

  Tensor keys_;
  std::vector<Slot> slots_;  // A power of two, of which at most a third are taken.
  int shift_;
};

}  // namespace ortlite
