// Operands for the kernels that move elements by their size.
#pragma once

#include <algorithm>
#include <cstring>

#include "tests/harness/dice.h"

namespace ortlite::testing {

inline constexpr auto kTypesOfEachSize = {DType::kUint8, DType::kInt16, DType::kInt32, DType::kInt64,
                                          DType::kComplex128};

// Every byte varies, so that one out of place shows.
inline Tensor Noise(DType dtype, const Shape& shape, Dice& dice) {
  Tensor tensor(dtype, shape);
  auto* bytes = static_cast<uint8_t*>(tensor.data());
  const int64_t period = std::min<int64_t>(tensor.byte_size(), 4099);
  for (int64_t index = 0; index < period; ++index) bytes[index] = static_cast<uint8_t>(dice.Between(0, 255));
  for (int64_t done = period; done < tensor.byte_size(); done += period) {
    std::memcpy(bytes + done, bytes, std::min(period, tensor.byte_size() - done));
  }
  return tensor;
}

}  // namespace ortlite::testing
