#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// The rows of a table, for an input that takes one at a time.
struct FeedRows {
  int64_t count = 0;
  std::function<Value(int64_t)> value;
  std::function<std::string(int64_t)> name;  // For messages: "row 7".
};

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
  Tensor levels;                         // Of a picture, [channels, levels]: what the model gets for each.
  int sample_rate = 0;                   // Of a sound.
  std::shared_ptr<const FeedRows> rows;  // If it is set, `value` is the first of them.
};

std::vector<NamedValue> Finished(const std::vector<Feed>& feeds);

}  // namespace ortlite::cli
