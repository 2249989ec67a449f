#include "core/tensor/dtype.h"

#include <array>

#include "core/error.h"

namespace ortlite {
namespace {

struct Traits {
  std::string_view name;
  int bits;
};

constexpr std::array<Traits, kDTypeCount> kTraits = {{
    {"undefined", 0},      {"float32", 32},   {"uint8", 8},
    {"int8", 8},           {"uint16", 16},    {"int16", 16},
    {"int32", 32},         {"int64", 64},     {"string", 8 * sizeof(std::string)},
    {"bool", 8},           {"float16", 16},   {"float64", 64},
    {"uint32", 32},        {"uint64", 64},    {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16},  {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8}, {"float8e5m2", 8}, {"float8e5m2fnuz", 8},
    {"uint4", 4},          {"int4", 4},       {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},      {"int2", 2},
    {"float6e2m3", 6},     {"float6e3m2", 6},
}};

const Traits& TraitsOf(DType dtype) {
  const auto code = static_cast<size_t>(dtype);
  return kTraits[code < kTraits.size() ? code : 0];
}

}  // namespace

int BitWidth(DType dtype) { return TraitsOf(dtype).bits; }

std::string_view Name(DType dtype) { return TraitsOf(dtype).name; }

std::string ToString(TypeSet types) {
  std::string text;
  for (int code = 1; code < kDTypeCount; ++code) {
    if (!types.Has(static_cast<DType>(code))) continue;
    if (!text.empty()) text += ", ";
    text += kTraits[code].name;
  }
  return text;
}

DType DTypeFromCode(int64_t code) {
  if (code <= 0) Invalid("{} is not an element type", code);
  if (code >= kDTypeCount) Unsupported("the element type {} is unknown", code);
  return static_cast<DType>(code);
}

}  // namespace ortlite
