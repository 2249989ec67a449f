#include "runtime/output_places.h"

#include <algorithm>

#include "core/tensor/value_parts.h"

namespace ortlite {

OutputPlaces::Extent OutputPlaces::ExtentOf(const Tensor& tensor, bool is_input) {
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data());
  return {begin, begin + static_cast<uintptr_t>(tensor.byte_size()), is_input};
}

OutputPlaces::OutputPlaces(std::span<const NamedValue> inputs) {
  extents_.reserve(2 * inputs.size());
  for (const NamedValue& input : inputs) {
    for (const Tensor& tensor : TensorsOf(input.value)) {
      if (tensor.device() == Device::kCpu && tensor.size() > 0) extents_.push_back(ExtentOf(tensor, /*is_input=*/true));
    }
  }
}

bool OutputPlaces::Take(const Tensor& place) {
  if (place.device() != Device::kCpu || place.size() == 0) return true;
  const Extent own = ExtentOf(place, /*is_input=*/false);
  const auto is_in_the_way = [&](const Extent& other) {
    const bool is_updated = other.is_input && other.begin == own.begin && other.end == own.end;
    return other.begin < own.end && own.begin < other.end && !is_updated;
  };
  if (IsSingle(place) || std::ranges::any_of(extents_, is_in_the_way)) return false;
  extents_.push_back(own);
  return true;
}

}  // namespace ortlite
