#include "core/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace ortlite {

AxisOrder RowMajorOrder(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder ChannelsLastOrder(int rank) {
  AxisOrder order = RowMajorOrder(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder OrderOf(const Shape& shape, const Strides& strides) {
  // Axes that say nothing about the order keep their places, and the others are sorted among themselves.
  AxisOrder order = RowMajorOrder(static_cast<int>(shape.size()));
  const auto telling = [&](int axis) { return shape[axis] > 1 && strides[axis] != 0; };
  AxisOrder sorted;
  std::copy_if(order.begin(), order.end(), std::back_inserter(sorted), telling);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int a, int b) { return std::abs(strides[a]) > std::abs(strides[b]); });
  auto next = sorted.begin();
  for (int& axis : order) {
    if (telling(axis)) axis = *next++;
  }
  return order;
}

Strides DenseStrides(const Shape& shape) { return DenseStrides(shape, RowMajorOrder(static_cast<int>(shape.size()))); }

Strides DenseStrides(const Shape& shape, const AxisOrder& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

bool IsDense(const Shape& shape, const Strides& strides, const AxisOrder& order) {
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    if (shape[order[i]] > 1 && strides[order[i]] != stride) return false;
    stride *= shape[order[i]];
  }
  return true;
}

Strides BroadcastStrides(const Shape& from, const Strides& strides, const Shape& to) {
  Strides result(to.size(), 0);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1) result[to.size() - from.size() + axis] = strides[axis];
  }
  return result;
}

Strides BroadcastStrides(const Shape& from, const Shape& to) { return BroadcastStrides(from, DenseStrides(from), to); }

std::optional<Strides> ReshapeStrides(const Shape& from, const Strides& strides, const Shape& to) {
  if (std::count(from.begin(), from.end(), 0) > 0) return DenseStrides(to);
  // Each run of the input that one stride walks may be cut into new axes, but no new axis may span two runs.
  const LoopNest runs = Coalesce(from, RowMajorOrder(static_cast<int>(from.size())), {strides});
  size_t run = runs.sizes.size() - 1;
  int64_t left = runs.sizes[run];
  int64_t stride = runs.strides[0][run];
  Strides result(to.size());
  for (size_t axis = to.size(); axis-- > 0;) {
    if (left == 1 && run > 0) {
      left = runs.sizes[--run];
      stride = runs.strides[0][run];
    }
    if (left % to[axis] != 0) return std::nullopt;
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

LoopNest Coalesce(const Shape& shape, const AxisOrder& order, const std::vector<Strides>& strides) {
  LoopNest nest{{}, std::vector<Strides>(strides.size())};
  for (const int axis : order) {
    if (shape[axis] == 1) continue;
    bool merges = !nest.sizes.empty();
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = nest.strides[i].back() == strides[i][axis] * shape[axis];
    }
    if (!merges) {
      nest.sizes.push_back(1);
      for (Strides& array : nest.strides) array.push_back(0);
    }
    nest.sizes.back() *= shape[axis];
    for (size_t i = 0; i < strides.size(); ++i) nest.strides[i].back() = strides[i][axis];
  }
  if (nest.sizes.empty()) return {{1}, std::vector<Strides>(strides.size(), Strides{1})};
  return nest;
}

}  // namespace ortlite
