#include "ops/ml/key_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"

namespace ortlite {
namespace {

int64_t CodeOf(double number) { return std::isnan(number) ? -1 : number == 0 ? 0 : std::bit_cast<int64_t>(number); }

}  // namespace

KeyIndex::KeyIndex(Tensor keys, Repeats repeats)
    : keys_(std::move(keys)),
      slots_(ScratchVector<Slot>(static_cast<int64_t>(std::bit_ceil<uint64_t>(3 * keys_.size() + 2)))),
      shift_(64 - std::countr_zero(slots_.size())) {
  int64_t position = 0;
  const auto add = [&](size_t slot, uint64_t code) {
    if (slots_[slot].position == kAbsent || repeats == Repeats::kLastCounts) slots_[slot] = {code, position};
    ++position;
  };
  if (keys_.dtype() == DType::kString) {
    for (const std::string& key : keys_.values<std::string>()) {
      const uint64_t hash = std::hash<std::string_view>()(key);
      add(SlotOf(key, hash), hash);
    }
  } else if (kFloatTypes.Has(keys_.dtype())) {
    for (const double key : Widen<double>(keys_)) add(SlotOf(CodeOf(key)), CodeOf(key));
  } else {
    for (const int64_t key : Widen<int64_t>(keys_)) add(SlotOf(key), key);
  }
}

void KeyIndex::Find(const Tensor& values, int64_t first, std::span<int64_t> positions) const {
  if (keys_.dtype() == DType::kString) {
    const std::string* text = values.values<std::string>().data() + first;
    for (int64_t& position : positions) position = Find(*text++);
    return;
  }
  const bool float_keys = kFloatTypes.Has(keys_.dtype());
  if (!float_keys && !kFloatTypes.Has(values.dtype())) {
    Widen<int64_t>(values, first, positions);
    for (int64_t& position : positions) position = Find(position);
    return;
  }
  double numbers[kBlock];
  for (size_t done = 0; done < positions.size(); done += kBlock) {
    const size_t count = std::min<size_t>(kBlock, positions.size() - done);
    Widen<double>(values, first + static_cast<int64_t>(done), {numbers, count});
    for (size_t index = 0; index < count; ++index) {
      const double number = numbers[index];
      positions[done + index] = float_keys                  ? Find(CodeOf(number))
                                : std::abs(number) < 0x1p63 ? Find(static_cast<int64_t>(number))
                                                            : kAbsent;
    }
  }
}

}  // namespace ortlite
