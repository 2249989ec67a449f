#include "core/tensor/shape.h"

#include <algorithm>

#include "core/error.h"

namespace ortlite {

int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) Invalid("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t CheckedMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) Invalid("the size {} * {} overflows 64 bits", a, b);
  return product;
}

int64_t ElementCount(std::span<const int64_t> shape) {
  // The other axes of an empty tensor count too, since strides are made of them. The headroom lets sizes be added and
  // doubled unchecked.
  constexpr int64_t kMostElements = int64_t{1} << 60;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) Invalid("the shape {} has a negative size", ToString(shape));
    empty = empty || size == 0;
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMostElements)) {
      Invalid("the element count of the shape {} overflows 60 bits", ToString(shape));
    }
  }
  return empty ? 0 : count;
}

int64_t ElementCount(const Shape& shape, int begin, int end) {
  return ElementCount(std::span(shape).subspan(begin, end - begin));
}

int64_t ByteCount(DType dtype, int64_t elements) { return CeilDiv(CheckedMultiply(elements, BitWidth(dtype)), 8); }

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Invalid("the axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> NormalizeAxes(std::span<const int64_t> axes, int rank) {
  std::vector<int> result;
  std::vector<bool> seen(axes.size() > 1 ? rank : 0);
  for (const int64_t axis : axes) {
    const int normalized = NormalizeAxis(axis, rank);
    if (axes.size() > 1) {
      if (seen[normalized]) Invalid("the axis {} is repeated in {}", normalized, ToString(axes));
      seen[normalized] = true;
    }
    result.push_back(normalized);
  }
  return result;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != size) {
      Invalid("the shapes {} and {} do not broadcast", ToString(a), ToString(b));
    }
  }
  return result;
}

bool BroadcastsTo(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

std::string ToString(std::span<const int64_t> shape) {
  constexpr size_t kMostShown = 32;
  std::string text = "[";
  for (size_t i = 0; i < std::min(shape.size(), kMostShown); ++i) {
    if (i > 0) text += ',';
    text += std::to_string(shape[i]);
  }
  return text + (shape.size() > kMostShown ? ",...]" : "]");
}

std::string ToString(const TensorType& type) { return std::string(Name(type.dtype)) + ToString(type.shape); }

}  // namespace ortlite
