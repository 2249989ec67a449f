#include "ops/nn/interpolation.h"

#include <algorithm>

#include "core/tensor/convert.h"
#include "ops/tensor/indexing.h"

namespace ortlite {

void NarrowRounded(std::vector<double> parts, Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if ((kIntegerTypes | kBoolType).Has(dtype)) {
    const bool is_signed = kSignedTypes.Has(dtype);
    const double limit = std::ldexp(1.0, dtype == DType::kBool ? 1 : BitWidth(dtype) - (is_signed ? 1 : 0));
    const double highest = std::floor(std::nextafter(limit, 0.0));
    for (double& part : parts) part = std::clamp(std::nearbyint(part), is_signed ? -limit : 0, highest);
  }
  Tensor real = RealParts(tensor);
  Narrow(parts, real);
}

}  // namespace ortlite
