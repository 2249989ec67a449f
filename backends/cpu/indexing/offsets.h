// From the indices that a run is given to checked offsets, in elements, a batch at a time.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/cpu.h"
#include "ops/tensor/indexing.h"

namespace ortlite::cpu {

// A batch stays in the first cache.
inline constexpr int64_t kMostOffsets = 512;
using OffsetBatch = std::array<int64_t, kMostOffsets>;

// Row-major indices that form tuples, with a coordinate for each of some consecutive axes of a row-major array.
class IndexTuples {
 public:
  IndexTuples(const Shape& array, int first_axis, int64_t coordinates, DType index_type);

  // Of all bad indices it reports the first, whichever tuples it is asked for.
  std::span<const int64_t> Resolve(const void* indices, Range tuples, OffsetBatch& offsets) const;

 private:
  template <typename Index>
  void ResolveAs(const Index* indices, Range tuples, int64_t* offsets) const;

  int first_axis_;
  Shape sizes_;
  Strides strides_;
  bool wide_;
};

// Walks the indices of GatherElements or ScatterElements together with two arrays: the `indexed` one that they point
// into, and the `listed` one that has their shape, which is Gather's output or Scatter's updates. All may have any
// strides, so indices that were expanded are never written out.
class IndexWalk {
 public:
  IndexWalk(int axis, const Operand& indexed, const Operand& indices, const Operand& listed, const AxisOrder& order);

  // Each position stands for this many consecutive elements of both arrays, along which the index is repeated.
  int64_t block() const { return block_; }
  int64_t size() const { return ElementCount(nest_.sizes); }
  const LoopNest& nest() const { return nest_; }

  int64_t ListedOffset(int64_t position) const { return OffsetIn(nest_, kListed, position); }
  int64_t listed_step() const { return nest_.strides[kListed].back(); }

  // Where `count` positions of a run pick much of one contiguous line, that is fetched in order, and not miss by miss.
  void PrefetchLine(const std::byte* indexed, int64_t element_bytes, int64_t position, int64_t count) const;

  // Calls visit(i, offset in the indexed array) for position + i. They must lie in one run of the nest.
  template <typename Visit>
  void Walk(const void* indices, int64_t position, int64_t count, const Visit& visit) const {
    wide_ ? WalkAs(static_cast<const int64_t*>(indices), position, count, visit)
          : WalkAs(static_cast<const int32_t*>(indices), position, count, visit);
  }

 private:
  enum Array : uint8_t { kIndexed, kIndices, kListed };

  template <typename Index, typename Visit>
  void WalkAs(const Index* indices, int64_t position, int64_t count, Visit visit) const {
    indices += OffsetIn(nest_, kIndices, position);
    const int64_t first = OffsetIn(nest_, kIndexed, position);
    const int64_t step = nest_.strides[kIndexed].back();
    const int64_t index_step = nest_.strides[kIndices].back();
    const int64_t size = axis_size_;
    const int64_t stride = axis_stride_;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      int64_t index = indices[i * index_step];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]]
        index = CheckedIndex(index, size, axis_);
      visit(i, first + i * step + index * stride);
    }
  }

  int axis_;
  int64_t axis_size_;
  int64_t axis_stride_ = 0;
  int64_t block_ = 1;
  bool wide_;
  LoopNest nest_;
};

}  // namespace ortlite::cpu
