#include "ops/nn/interpolation.h"

#include <algorithm>
#include <utility>

#include "core/convert.h"

namespace ortlite {

Tensor RealParts(const Tensor& tensor) {
  if (PartCount(tensor.dtype()) == 1) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  const DType part = tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  return Tensor::Borrow(part, std::move(shape), tensor.data());
}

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
