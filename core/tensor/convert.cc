#include "core/tensor/convert.h"

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/error.h"
#include "core/system/allocator.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"

namespace ortlite {
namespace {

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

// Rounds to odd, so that rounding the result again to fewer bits is the same as rounding once.
float ToFloatForNarrowing(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || !std::isfinite(nearest) || (bits & 1) != 0) return nearest;
  return std::bit_cast<float>(std::abs(nearest) > std::abs(value) ? bits - 1 : bits + 1);
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (kIsHalf<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To> && std::is_same_v<From, float>) {
    return To(value);
  } else if constexpr (kIsHalf<To>) {
    return To(ToFloatForNarrowing(static_cast<double>(value)));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  }
}

// Calls `visit` with a value of the C++ type that stores `dtype`, or returns false if there is none.
template <typename Visit>
bool VisitStorage(DType dtype, const Visit& visit) {
  const auto as = [&](auto example) {
    visit(example);
    return true;
  };
  switch (dtype) {
    case DType::kFloat32:
      return as(float{});
    case DType::kFloat64:
      return as(double{});
    case DType::kFloat16:
      return as(Eigen::half{});
    case DType::kBfloat16:
      return as(Eigen::bfloat16{});
    case DType::kInt8:
      return as(int8_t{});
    case DType::kInt16:
      return as(int16_t{});
    case DType::kInt32:
      return as(int32_t{});
    case DType::kInt64:
      return as(int64_t{});
    case DType::kUint8:
      return as(uint8_t{});
    case DType::kUint16:
      return as(uint16_t{});
    case DType::kUint32:
      return as(uint32_t{});
    case DType::kUint64:
      return as(uint64_t{});
    default:
      return false;
  }
}

// bool and the tiny types, whose elements are a byte or less.
double ReadSmall(const Tensor& tensor, int64_t position) {
  const DType dtype = tensor.dtype();
  const uint8_t bits = PackedElement(tensor, position);
  if (kTinyFloatTypes.Has(dtype)) return DecodeTinyFloat(dtype, bits);
  const int sign = dtype == DType::kInt4 || dtype == DType::kInt2 ? 1 << (BitWidth(dtype) - 1) : 0;
  return (bits ^ sign) - sign;
}

// The 4- and 2-bit integers take the low bits of the nearest whole number, where longer ones truncate.
template <typename Wide>
uint8_t TinyIntegerBits(Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) value = std::nearbyint(value);
  return static_cast<uint8_t>(Convert<int64_t>(value));
}

void RequireNumbers(const Tensor& tensor) {
  constexpr TypeSet kReal = kNumericTypes | kBoolType | kTinyFloatTypes | kTinyIntegerTypes;
  if (!kReal.Has(tensor.dtype())) Invalid("expected real numbers, but got {}", Name(tensor.dtype()));
  if (!HasElements(tensor)) Unsupported("the elements of a tensor are needed before they are computed");
}

}  // namespace

template <typename Wide>
void Widen(const Tensor& tensor, int64_t first, std::span<Wide> out) {
  RequireNumbers(tensor);
  if (out.empty()) return;
  if (tensor.dtype() == DType::kBool) {
    const uint8_t* flags = static_cast<const uint8_t*>(tensor.data()) + first;
    for (size_t i = 0; i < out.size(); ++i) out[i] = flags[i] != 0 ? 1 : 0;
    return;
  }
  const bool done = VisitStorage(tensor.dtype(), [&]<typename T>(T) {
    const T* elements = static_cast<const T*>(tensor.data()) + first;
    for (size_t i = 0; i < out.size(); ++i) out[i] = Convert<Wide>(elements[i]);
  });
  if (done) return;
  const bool integers = kTinyIntegerTypes.Has(tensor.dtype());
  for (size_t i = 0; i < out.size(); ++i) {
    const double value = ReadSmall(tensor, first + static_cast<int64_t>(i));
    out[i] = integers ? static_cast<Wide>(static_cast<int64_t>(value)) : Convert<Wide>(value);
  }
}

template <typename Wide>
std::vector<Wide> Widen(const Tensor& tensor) {
  RequireNumbers(tensor);
  RequireRoom(tensor.size(), sizeof(Wide));
  std::vector<Wide> values(tensor.size());
  Widen<Wide>(tensor, 0, values);
  return values;
}

template <typename Wide>
void Narrow(std::span<const Wide> values, Tensor& tensor, int64_t first) {
  RequireNumbers(tensor);
  if (values.empty()) return;
  const auto store = [&]<typename T>(T) {
    T* elements = static_cast<T*>(tensor.data()) + first;
    for (size_t i = 0; i < values.size(); ++i) elements[i] = Convert<T>(values[i]);
  };
  if (tensor.dtype() == DType::kBool) return store(bool{});
  if (VisitStorage(tensor.dtype(), store)) return;
  const bool integers = kTinyIntegerTypes.Has(tensor.dtype());
  for (size_t i = 0; i < values.size(); ++i) {
    SetPackedElement(
        tensor, first + static_cast<int64_t>(i),
        integers ? TinyIntegerBits(values[i]) : EncodeTinyFloat(tensor.dtype(), static_cast<double>(values[i]), true));
  }
}

#define ORTLITE_INSTANTIATE(Wide)                                     \
  template void Widen<Wide>(const Tensor&, int64_t, std::span<Wide>); \
  template std::vector<Wide> Widen<Wide>(const Tensor&);              \
  template void Narrow<Wide>(std::span<const Wide>, Tensor&, int64_t);
ORTLITE_INSTANTIATE(double)
ORTLITE_INSTANTIATE(float)
ORTLITE_INSTANTIATE(int64_t)
ORTLITE_INSTANTIATE(uint64_t)

Tensor ScalarTensor(DType dtype, double value) {
  Tensor tensor(dtype, {});
  Narrow<double>(std::span(&value, 1), tensor);
  return tensor;
}

Tensor IntsTensor(const std::vector<int64_t>& values) {
  return Tensor::From<int64_t>({static_cast<int64_t>(values.size())}, values);
}

}  // namespace ortlite
