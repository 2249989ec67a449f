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

double SampleBilinear(const double* image, int64_t height, int64_t width, double y, double x) {
  const bool near = y > -1 && y < static_cast<double>(height) && x > -1 && x < static_cast<double>(width);
  if (!near) return 0;
  const auto top = static_cast<int64_t>(std::floor(y));
  const auto left = static_cast<int64_t>(std::floor(x));
  double sum = 0;
  for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + 2, height); ++row) {
    for (int64_t column = std::max<int64_t>(left, 0); column < std::min(left + 2, width); ++column) {
      const double weight =
          (1 - std::abs(y - static_cast<double>(row))) * (1 - std::abs(x - static_cast<double>(column)));
      if (weight != 0) sum += weight * image[row * width + column];
    }
  }
  return sum;
}

}  // namespace ortlite
