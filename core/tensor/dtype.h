// Families of element types.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "ortlite/dtype.h"

namespace ortlite {

inline constexpr int kDTypeCount = static_cast<int>(DType::kFloat6E3M2) + 1;

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= uint64_t{1} << static_cast<int>(dtype);
  }

  constexpr bool Has(DType dtype) const { return ((bits_ >> static_cast<int>(dtype)) & 1) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  bool operator==(const TypeSet&) const = default;

 private:
  uint64_t bits_ = 0;
};

inline constexpr TypeSet kHalfTypes = {DType::kFloat16, DType::kBfloat16};
inline constexpr TypeSet kFloatTypes = kHalfTypes | TypeSet{DType::kFloat32, DType::kFloat64};
inline constexpr TypeSet kSignedTypes = {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
inline constexpr TypeSet kUnsignedTypes = {DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64};
inline constexpr TypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr TypeSet kNumericTypes = kFloatTypes | kIntegerTypes;
inline constexpr TypeSet kIndexTypes = {DType::kInt32, DType::kInt64};
inline constexpr TypeSet kBoolType = {DType::kBool};
inline constexpr TypeSet kStringType = {DType::kString};
inline constexpr TypeSet kComplexTypes = {DType::kComplex64, DType::kComplex128};
inline constexpr TypeSet kFloat8Types = {DType::kFloat8E4M3FN, DType::kFloat8E4M3FNUZ, DType::kFloat8E5M2,
                                         DType::kFloat8E5M2FNUZ};
inline constexpr TypeSet kFloat6Types = {DType::kFloat6E2M3, DType::kFloat6E3M2};
inline constexpr TypeSet kTinyFloatTypes =
    kFloat8Types | kFloat6Types | TypeSet{DType::kFloat4E2M1, DType::kFloat8E8M0};
inline constexpr TypeSet kTinyIntegerTypes = {DType::kUint4, DType::kInt4, DType::kUint2, DType::kInt2};
inline constexpr TypeSet kAllTypes =
    kNumericTypes | kBoolType | kStringType | kComplexTypes | kTinyFloatTypes | kTinyIntegerTypes;

// "float32, float64"
std::string ToString(TypeSet types);

// The type with ONNX's number `code`; an unknown one is an error.
DType DTypeFromCode(int64_t code);

// Whether each element is a whole number of bytes that memcpy may move.
inline bool IsPlain(DType dtype) { return dtype != DType::kString && BitWidth(dtype) >= 8; }

}  // namespace ortlite
