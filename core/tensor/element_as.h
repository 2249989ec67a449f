#pragma once

#include <cstdint>

#include "core/tensor/convert.h"

namespace ortlite {

// One element, by the rules of Widen.
template <typename Wide>
Wide ElementAs(const Tensor& tensor, int64_t position) {
  Wide value{};
  Widen<Wide>(tensor, position, {&value, 1});
  return value;
}

}  // namespace ortlite
