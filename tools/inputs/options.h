// The flags that say how files become tensors.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite::cli {

// An axis that is longer holds no channels.
inline constexpr int64_t kMostPictureChannels = 4;
inline constexpr int64_t kMostSoundChannels = 8;

// The model sees (level - mean) / deviation, where levels run from 0 to 255 at any bit depth.
struct Normalization {
  std::string name;
  std::vector<double> mean;  // One for all channels, or one for each in the model's order.
  std::vector<double> deviation;
  bool by_colour = false;  // They are red, green and blue instead, whatever the model's order.
};

struct PictureSize {
  int64_t width = 0;
  int64_t height = 0;
};

struct PictureOptions {
  std::optional<PictureSize> resize;
  std::optional<Normalization> normalize;
  std::optional<Normalization> denormalize;
  bool bgr = false;
  std::optional<bool> channels_last;
};

struct InputOptions {
  std::vector<std::string> words;  // Each is [NAME=]FILE, or a folder, pattern or literal in the place of FILE.
  PictureOptions picture;
  std::map<std::string, Shape> dimensions;  // The size of a named axis, or the whole shape of an input.
  bool any_size = false;                    // Spatial sizes need not be the model's, since they will be cut or padded.
  int64_t memory_limit = 0;                 // For the inputs of one run together.
  std::vector<std::string> columns;         // Of a table, for the inputs that have no column of their name.
  std::string model_path;                   // Its vocabulary tells which keys a map may have.
};

}  // namespace ortlite::cli
