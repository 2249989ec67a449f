#include "tools/inputs/resize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/system/scratch.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"

namespace ortlite::cli {
namespace {

template <typename Level>
Tensor ResizeAxis(const Tensor& picture, int axis, int64_t size) {
  const int64_t old_size = picture.shape()[axis];
  if (size == old_size) return picture;
  Shape shape = picture.shape();
  shape[axis] = size;
  Tensor resized = UninitializedTensor(picture.dtype(), shape);

  struct Taps {
    int64_t first = 0;
    std::vector<float> weights;
  };
  std::vector<Taps> filters = ScratchVector<Taps>(size);
  const double scale = static_cast<double>(old_size) / static_cast<double>(size);
  const double radius = std::max(scale, 1.0);
  for (int64_t index = 0; index < size; ++index) {
    const double centre = (static_cast<double>(index) + 0.5) * scale - 0.5;
    Taps& taps = filters[index];
    taps.first = std::max<int64_t>(0, static_cast<int64_t>(std::ceil(centre - radius)));
    float total = 0;
    for (int64_t at = taps.first; at < old_size && static_cast<double>(at) < centre + radius; ++at) {
      total += taps.weights.emplace_back(1 - std::abs(static_cast<double>(at) - centre) / radius);
    }
    for (float& weight : taps.weights) weight /= total;
  }

  const int64_t inner = ElementCount(shape, axis + 1, 3);
  const Level* from = picture.values<Level>().data();
  Level* to = resized.values<Level>().data();
  for (int64_t outer = ElementCount(shape, 0, axis); outer > 0; --outer, from += old_size * inner) {
    for (const Taps& taps : filters) {
      for (int64_t at = 0; at < inner; ++at) {
        float sum = 0;
        for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap)
          sum += taps.weights[tap] * from[(taps.first + tap) * inner + at];
        *to++ = static_cast<Level>(std::min<int64_t>(std::lround(sum), std::numeric_limits<Level>::max()));
      }
    }
  }
  return resized;
}

// The positions are summed up, not multiplied out, so that a tie between two pixels falls as it does in Pillow.
std::vector<int64_t> NearestSources(int64_t old_size, int64_t size) {
  std::vector<int64_t> sources = ScratchVector<int64_t>(size);
  const double step = static_cast<double>(old_size) / static_cast<double>(size);
  double position = step / 2;
  for (int64_t& source : sources) {
    source = std::min(static_cast<int64_t>(position), old_size - 1);
    position += step;
  }
  return sources;
}

}  // namespace

Tensor ResizePicture(const Tensor& picture, PictureSize size) {
  const auto resize = picture.dtype() == DType::kUint8 ? ResizeAxis<uint8_t> : ResizeAxis<uint16_t>;
  return resize(resize(picture, 1, size.width), 0, size.height);
}

Tensor ResizeIndices(const Tensor& picture, PictureSize size) {
  const int64_t old_width = picture.shape()[1];
  Tensor resized = UninitializedTensor(DType::kUint8, {size.height, size.width, 1});
  const std::vector<int64_t> columns = NearestSources(old_width, size.width);
  const uint8_t* from = picture.values<uint8_t>().data();
  uint8_t* to = resized.values<uint8_t>().data();
  for (const int64_t row : NearestSources(picture.shape()[0], size.height)) {
    for (const int64_t column : columns) *to++ = from[row * old_width + column];
  }
  return resized;
}

}  // namespace ortlite::cli
