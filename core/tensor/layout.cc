#include "core/tensor/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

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
  // By insertion, which is stable and allocates nothing.
  for (int next = 1; next < std::ssize(order); ++next) {
    if (!telling(next)) continue;
    int hole = next;
    for (int place = next - 1; place >= 0; --place) {
      if (!telling(place)) continue;
      if (std::abs(strides[order[place]]) >= std::abs(strides[next])) break;
      order[std::exchange(hole, place)] = order[place];
    }
    order[hole] = next;
  }
  return order;
}

Strides DenseStrides(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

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

Strides BroadcastStrides(const Shape& from, const Shape& to) {
  Strides result(to.size(), 0);
  int64_t stride = 1;
  for (size_t axis = from.size(); axis-- > 0;) {
    if (from[axis] != 1) result[to.size() - from.size() + axis] = stride;
    stride *= from[axis];
  }
  return result;
}

std::optional<Strides> ReshapeStrides(const Shape& from, const Strides& strides, const Shape& to) {
  if (std::count(from.begin(), from.end(), 0) > 0) return DenseStrides(to);
  // Each run of the input that one stride walks may be cut into new axes, but no new axis may span two runs.
  size_t unread = from.size();
  int64_t left = 1;
  int64_t stride = 1;
  Strides result(to.size());
  for (size_t axis = to.size(); axis-- > 0;) {
    for (const bool starts_run = left == 1; starts_run && unread > 0; --unread) {
      if (from[unread - 1] == 1) continue;
      if (left == 1) stride = strides[unread - 1];
      if (strides[unread - 1] != stride * left) break;
      left *= from[unread - 1];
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
  nest.sizes.reserve(shape.size() + 1);
  for (Strides& array : nest.strides) array.reserve(shape.size() + 1);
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
  if (nest.sizes.empty()) {
    nest.sizes.push_back(1);
    for (Strides& array : nest.strides) array.push_back(1);
  }
  return nest;
}

}  // namespace ortlite
