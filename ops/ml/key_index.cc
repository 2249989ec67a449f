#include "ops/ml/key_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "core/system/allocator.h"
#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"

namespace ortlite {
namespace {

int64_t CodeOf(double number) { return std::isnan(number) ? -1 : number == 0 ? 0 : std::bit_cast<int64_t>(number); }

template <typename Map, typename Key>
int64_t PositionIn(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? KeyIndex::kAbsent : found->second;
}

}  // namespace

KeyIndex::KeyIndex(Tensor keys, Repeats repeats) : keys_(std::move(keys)) {
  constexpr int64_t kBytesPerEntry = 64;
  RequireRoom(keys_.size(), kBytesPerEntry);
  const auto add = [&](auto& map, const auto& key, int64_t position) {
    const auto [entry, added] = map.try_emplace(key, position);
    if (repeats == Repeats::kLastCounts) entry->second = position;
  };
  int64_t position = 0;
  if (keys_.dtype() == DType::kString) {
    strings_.reserve(2 * keys_.size());
    for (const std::string& key : keys_.values<std::string>()) add(strings_, key, position++);
  } else if (kFloatTypes.Has(keys_.dtype())) {
    for (const double key : Widen<double>(keys_)) add(numbers_, CodeOf(key), position++);
  } else {
    for (const int64_t key : Widen<int64_t>(keys_)) add(numbers_, key, position++);
  }
}

void KeyIndex::Find(const Tensor& values, int64_t first, std::span<int64_t> positions) const {
  if (keys_.dtype() == DType::kString) {
    const std::string* text = values.values<std::string>().data() + first;
    for (int64_t& position : positions) position = PositionIn(strings_, std::string_view(*text++));
    return;
  }
  const bool float_keys = kFloatTypes.Has(keys_.dtype());
  if (!float_keys && !kFloatTypes.Has(values.dtype())) {
    Widen<int64_t>(values, first, positions);
    for (int64_t& position : positions) position = PositionIn(numbers_, position);
    return;
  }
  double numbers[kBlock];
  for (size_t done = 0; done < positions.size(); done += kBlock) {
    const size_t count = std::min<size_t>(kBlock, positions.size() - done);
    Widen<double>(values, first + static_cast<int64_t>(done), {numbers, count});
    for (size_t index = 0; index < count; ++index) {
      const double number = numbers[index];
      positions[done + index] = float_keys                  ? PositionIn(numbers_, CodeOf(number))
                                : std::abs(number) < 0x1p63 ? PositionIn(numbers_, static_cast<int64_t>(number))
                                                            : kAbsent;
    }
  }
}

}  // namespace ortlite
