#pragma once

#include <cstdint>
#include <optional>

#include "ortlite/tensor.h"

namespace ortlite::cli {

// A Shape here holds one size for all spatial axes, or one for each in the tensor's order.
struct TileOptions {
  bool wanted() const { return tile || pad_to; }

  std::optional<Shape> tile;  // Empty to have it chosen.
  std::optional<Shape> overlap;
  std::optional<Shape> pad_to;
};

}  // namespace ortlite::cli
