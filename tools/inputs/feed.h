#pragma once

#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// An input that has been read. A picture stays in its levels, which take a quarter of the memory, until a piece of it
// is fed to the model.
struct Feed {
  // `piece` is `value`, or was cut out of it along the spatial axes.
  Tensor Finished(const Tensor& piece) const;
  DType finished_dtype() const { return is_picture() ? levels.dtype() : value.dtype(); }
  bool is_picture() const { return levels.dtype() != DType::kUndefined; }

  std::string name;
  Value value;
  std::vector<int> spatial_axes;
  bool channels_last = false;
  Tensor levels;        // Of a picture, [channels, levels]: what the model gets for each.
  int sample_rate = 0;  // Of a sound.
};

std::vector<NamedValue> Finished(const std::vector<Feed>& feeds);

}  // namespace ortlite::cli
