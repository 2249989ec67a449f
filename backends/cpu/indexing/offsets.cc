#include "backends/cpu/indexing/offsets.h"

#include <utility>

namespace ortlite::cpu {

IndexTuples::IndexTuples(const Shape& array, int first_axis, int64_t coordinates, DType index_type)
    : first_axis_(first_axis),
      sizes_(array.begin() + first_axis, array.begin() + first_axis + coordinates),
      wide_(index_type == DType::kInt64) {
  const Strides strides = DenseStrides(array);
  strides_.assign(strides.begin() + first_axis, strides.begin() + first_axis + coordinates);
}

template <typename Index>
void IndexTuples::ResolveAs(const Index* indices, Range tuples, int64_t* offsets) const {
  const int64_t coordinates = std::ssize(sizes_);
  const auto add_axis = [&](int64_t axis, auto is_first) {
    const Index* from = indices + tuples.begin * coordinates + axis;
    const int64_t size = sizes_[axis];
    const int64_t stride = strides_[axis];
    for (int64_t tuple = 0, count = tuples.size(), step = coordinates; tuple < count; ++tuple) {
      int64_t index = from[tuple * step];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]] {
        for (int64_t at = 0; (index < -size || index >= size) && at < tuples.end * step; ++at)
          CheckedIndex(indices[at], sizes_[at % step], first_axis_ + static_cast<int>(at % step));
        index = CheckedIndex(index, size, first_axis_ + static_cast<int>(axis));
      }
      offsets[tuple] = (is_first ? 0 : offsets[tuple]) + index * stride;
    }
  };
  add_axis(0, std::true_type());
  for (int64_t axis = 1; axis < coordinates; ++axis) add_axis(axis, std::false_type());
}

std::span<const int64_t> IndexTuples::Resolve(const void* indices, Range tuples, OffsetBatch& offsets) const {
  wide_ ? ResolveAs(static_cast<const int64_t*>(indices), tuples, offsets.data())
        : ResolveAs(static_cast<const int32_t*>(indices), tuples, offsets.data());
  return std::span(offsets).first(tuples.size());
}

IndexWalk::IndexWalk(int axis, const Operand& indexed, const Operand& indices, const Operand& listed,
                     const AxisOrder& order)
    : axis_(axis), axis_size_(indexed.shape()[axis]), wide_(indices.dtype() == DType::kInt64) {
  Strides others = indexed.strides;
  axis_stride_ = std::exchange(others[axis], 0);
  nest_ = Coalesce(indices.shape(), order, {others, indices.strides, listed.strides});
  if (nest_.strides[kIndexed].back() != 1 || nest_.strides[kIndices].back() != 0 || listed_step() != 1) return;
  block_ = std::exchange(nest_.sizes.back(), 1);
  if (nest_.sizes.size() == 1) return;
  nest_.sizes.pop_back();
  for (Strides& strides : nest_.strides) strides.pop_back();
}

void IndexWalk::PrefetchLine(const std::byte* indexed, int64_t element_bytes, int64_t position, int64_t count) const {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kMostBytes = 32 << 10;
  const int64_t bytes = axis_size_ * element_bytes;
  if (axis_stride_ != 1 || nest_.strides[kIndexed].back() != 0 || bytes > std::min(kMostBytes, count * kLineBytes / 2))
    return;
  indexed += OffsetIn(nest_, kIndexed, position) * element_bytes;
  for (int64_t byte = 0; byte < bytes; byte += kLineBytes) __builtin_prefetch(indexed + byte);
}

}  // namespace ortlite::cpu
