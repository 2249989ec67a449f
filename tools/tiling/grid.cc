#include "tools/tiling/grid.h"

#include <algorithm>

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"

namespace ortlite::cli {
namespace {

AxisGrid Stepped(int64_t length, int64_t window, int64_t step) {
  AxisGrid grid = {length, std::min(window, length)};
  for (int64_t origin = 0; origin + window < length; origin += step) grid.origins.push_back(origin);
  grid.origins.push_back(length - grid.window);
  return grid;
}

// From 0 to 1 over `width` elements, flat at both ends.
double Fade(int64_t distance, int64_t width) {
  if (distance >= width) return 1;
  const double share = (static_cast<double>(distance) + 0.5) / static_cast<double>(width);
  return share * share * (3 - 2 * share);
}

// Elements that lie in a row in both the box and the tensor.
struct Stretch {
  int64_t to = 0;
  int64_t from = 0;
  int64_t count = 0;
  int64_t step = 1;
};

std::vector<Stretch> MirroredStretches(int64_t origin, int64_t size, int64_t length) {
  if (length == 1) return {{0, 0, size, 0}};
  std::vector<Stretch> stretches;
  for (int64_t to = 0; to < size; to += stretches.back().count) {
    const int64_t period = 2 * length - 2;
    const int64_t phase = (origin + to) % period;
    stretches.push_back(phase < length ? Stretch{to, phase, std::min(size - to, length - phase), 1}
                                       : Stretch{to, period - phase, std::min(size - to, period - phase), -1});
  }
  return stretches;
}

// The box has `shape`, and is walked in lines that start at its innermost weighted axis.
void AddWeighted(const Tensor& tile, const Layout& from, const Shape& shape, const std::vector<const Share*>& by_axis,
                 int line_axis, const Layout& to, Tensor& whole) {
  const int64_t inner = ElementCount(shape, line_axis + 1, static_cast<int>(shape.size()));
  const Shape lines(shape.begin(), shape.begin() + line_axis);
  std::vector<double> values(shape[line_axis] * inner);
  std::vector<double> sums(values.size());
  Shape index(line_axis);
  do {
    double weight = 1;
    for (int axis = 0; axis < line_axis; ++axis)
      weight *= by_axis[axis] != nullptr ? by_axis[axis]->weights[index[axis]] : 1;
    const int64_t place = to.offset + OffsetOf(index, to.strides);
    Widen<double>(tile, from.offset + OffsetOf(index, from.strides), values);
    Widen<double>(whole, place, sums);
    size_t at = 0;
    for (const double own : by_axis[line_axis]->weights) {
      for (const size_t end = at + inner; at < end; ++at) sums[at] += weight * own * values[at];
    }
    Narrow<double>(sums, whole, place);
  } while (NextIndex(index, lines));
}

}  // namespace

AxisGrid EvenGrid(int64_t length, int64_t core, int64_t overlap, int64_t stride) {
  const int64_t inner = length - 2 * overlap;
  if (inner <= core) return Stepped(length, length, length);
  const int64_t step = RoundUp(CeilDiv(inner, CeilDiv(inner, core)), stride);
  // The last origin is a multiple of the stride only if the window and the length leave the same remainder.
  const int64_t window = step + 2 * overlap;
  return Stepped(length, window + FloorMod(length - window, stride), step);
}

AxisGrid FixedGrid(int64_t length, int64_t window, int64_t overlap, int64_t stride) {
  if (length <= window) return Stepped(window, window, window);
  const int64_t step = FloorDiv(window - 2 * overlap, stride) * stride;
  if (step <= 0) {
    Invalid("the model takes tiles of {} with a stride of {}, so --overlap can be {} at most", window, stride,
            (window - stride) / 2);
  }
  return Stepped(window + RoundUp(length - window, stride), window, step);
}

std::vector<Share> Shares(const AxisGrid& grid, const OutputReach& output, int64_t size, int64_t total, bool blend) {
  const int64_t tiles = std::ssize(grid.origins);
  const auto start = [&](int64_t tile) { return output.Scaled(grid.origins[tile]); };
  // Between a tile and the one before it.
  const auto overlap = [&](int64_t tile) {
    return tile == 0 || tile == tiles ? 0 : start(tile - 1) + size - start(tile);
  };
  const auto cut = [&](int64_t tile) {
    if (tile == 0 || tile == tiles) return tile == 0 ? 0 : total;
    return start(tile) +
           std::clamp<int64_t>((overlap(tile) + output.margin_begin - output.margin_end) / 2, 0, overlap(tile));
  };
  for (int64_t tile = 1; tile < tiles; ++tile) {
    if (overlap(tile) < 0)
      Invalid("the model's output is smaller than its input, which leaves gaps between tiles. Raise --overlap");
  }

  std::vector<Share> shares;
  std::vector<double> sums(total);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const int64_t begin = blend ? start(tile) : cut(tile);
    const int64_t end = std::min(total, blend ? start(tile) + size : cut(tile + 1));
    Share& share = shares.emplace_back(Share{begin - start(tile), begin});
    for (int64_t place = begin; place < end; ++place) {
      const int64_t at = place - start(tile);
      sums[place] +=
          share.weights.emplace_back(blend ? Fade(at, overlap(tile)) * Fade(size - 1 - at, overlap(tile + 1)) : 1);
    }
  }
  for (Share& share : shares) {
    for (int64_t at = 0; at < std::ssize(share.weights); ++at) share.weights[at] /= sums[share.place + at];
  }
  return shares;
}

Tensor Cut(const Tensor& tensor, const std::vector<int>& axes, const Shape& origin, const Shape& sizes) {
  Shape shape = tensor.shape();
  std::vector<std::vector<Stretch>> stretches;
  Shape counts;
  for (size_t along = 0; along < axes.size(); ++along) {
    stretches.push_back(MirroredStretches(origin[along], sizes[along], shape[axes[along]]));
    counts.push_back(std::ssize(stretches.back()));
    shape[axes[along]] = sizes[along];
  }
  if (shape == tensor.shape() && origin == Shape(axes.size())) return tensor;
  Tensor box = UninitializedTensor(tensor.dtype(), shape);
  Shape choice(axes.size());
  do {
    Layout from = {0, DenseStrides(tensor.shape())};
    Layout to = {0, DenseStrides(box.shape())};
    for (size_t along = 0; along < axes.size(); ++along) {
      const Stretch& stretch = stretches[along][choice[along]];
      const int axis = axes[along];
      shape[axis] = stretch.count;
      from.offset += stretch.from * from.strides[axis];
      from.strides[axis] *= stretch.step;
      to.offset += stretch.to * to.strides[axis];
    }
    CopyStrided(shape, tensor, from, box, to);
  } while (NextIndex(choice, counts));
  return box;
}

void Paste(const Tensor& tile, const std::vector<int>& axes, const std::vector<const Share*>& shares, bool blend,
           Tensor& whole) {
  Shape shape = tile.shape();
  Layout from = {0, DenseStrides(tile.shape())};
  Layout to = {0, DenseStrides(whole.shape())};
  std::vector<const Share*> by_axis(shape.size());
  for (size_t along = 0; along < axes.size(); ++along) {
    const int axis = axes[along];
    const Share& share = *(by_axis[axis] = shares[along]);
    shape[axis] = std::ssize(share.weights);
    from.offset += share.first * from.strides[axis];
    to.offset += share.place * to.strides[axis];
  }
  if (ElementCount(shape) == 0) return;
  blend ? AddWeighted(tile, from, shape, by_axis, std::ranges::max(axes), to, whole)
        : CopyStrided(shape, tile, from, whole, to);
}

}  // namespace ortlite::cli
