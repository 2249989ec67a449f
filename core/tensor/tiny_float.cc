// The 8-, 6- and 4-bit floats of core/tensor/convert.h.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/tensor/convert.h"

namespace ortlite {
namespace {

struct Format {
  int mantissa_bits;
  int bias;
  int sign;     // The sign bit.
  int largest;  // The code of the largest finite value.
  int nan;      // The code written for NaN. Types of fewer than 8 bits have none, and take minus zero.
};

Format FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat8E4M3FN:
      return {3, 7, 0x80, 0x7e, 0x7f};
    case DType::kFloat8E4M3FNUZ:
      return {3, 8, 0x80, 0x7f, 0x80};
    case DType::kFloat8E5M2:
      return {2, 15, 0x80, 0x7b, 0x7e};
    case DType::kFloat8E5M2FNUZ:
      return {2, 16, 0x80, 0x7f, 0x80};
    case DType::kFloat6E2M3:
      return {3, 1, 0x20, 0x1f, 0x20};
    case DType::kFloat6E3M2:
      return {2, 3, 0x20, 0x1f, 0x20};
    default:  // float4e2m1
      return {1, 1, 0x8, 0x7, 0x8};
  }
}

constexpr int kE5M2Infinity = 0x7c;
constexpr int kE8M0Bias = 127;
constexpr int kE8M0Nan = 0xff;

uint8_t EncodeE8M0(double value, bool saturate) {
  if (std::isnan(value)) return kE8M0Nan;
  const double exponent = std::ceil(std::log2(std::abs(value))) + kE8M0Bias;
  if (!saturate && (exponent < 0 || exponent >= kE8M0Nan)) return kE8M0Nan;
  return static_cast<uint8_t>(std::clamp<double>(exponent, 0, kE8M0Nan - 1));
}

}  // namespace

uint8_t EncodeTinyFloat(DType dtype, double value, bool saturate) {
  if (dtype == DType::kFloat8E8M0) return EncodeE8M0(value, saturate);
  const Format format = FormatOf(dtype);
  const int sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return static_cast<uint8_t>(format.nan | sign);

  // Codes count units in the last place, binade after binade, so a carry out of the mantissa needs no care.
  const double magnitude = std::min(std::abs(value), 1e10);
  const int exponent = magnitude == 0 ? 1 - format.bias : std::max(std::ilogb(magnitude), 1 - format.bias);
  int code = ((exponent + format.bias - 1) << format.mantissa_bits) +
             static_cast<int>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  if (code > format.largest) {
    if (saturate || BitWidth(dtype) < 8) {
      code = format.largest;
    } else {
      code = dtype == DType::kFloat8E5M2 ? kE5M2Infinity : format.nan;
    }
  }
  const bool unsigned_zero = dtype == DType::kFloat8E4M3FNUZ || dtype == DType::kFloat8E5M2FNUZ;
  return static_cast<uint8_t>(code == 0 && unsigned_zero ? 0 : code | sign);
}

double DecodeTinyFloat(DType dtype, uint8_t bits) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (dtype == DType::kFloat8E8M0) return bits == kE8M0Nan ? kNan : std::ldexp(1.0, bits - kE8M0Bias);
  const Format format = FormatOf(dtype);
  if (bits == format.nan && BitWidth(dtype) == 8) return kNan;
  const int code = bits & (format.sign - 1);
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (dtype == DType::kFloat8E5M2 && code == kE5M2Infinity) return sign * std::numeric_limits<double>::infinity();
  if (code > format.largest) return std::copysign(kNan, sign);
  const int binade = std::max(code >> format.mantissa_bits, 1);
  const int units = code - ((binade - 1) << format.mantissa_bits);
  return sign * std::ldexp(units, binade - format.bias - format.mantissa_bits);
}

}  // namespace ortlite
