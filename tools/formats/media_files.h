// Pictures, sounds and .npz archives as tensors, by way of the module ortlite_media.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/system/platform.h"
#include "ortlite/tensor.h"
#include "tools/formats/staged_file.h"

namespace ortlite::cli {

// A picture is uint8 or uint16 [height, width, channels]: grey, grey and alpha, RGB or RGBA. It comes upright, as its
// EXIF orientation says.
struct Picture {
  Tensor pixels;
  bool indexed = false;  // The one channel holds positions in a palette. That happens only with `keep_indices`.
};
Picture ReadPicture(const InputFile& file, bool keep_indices);
void WritePng(const Tensor& picture, StagedFile& file);
void WriteJpeg(const Tensor& picture, StagedFile& file);

struct Sound {
  Tensor samples;  // [frames, channels]: float32 from -1 to 1 when read, and int16 to be written.
  int rate = 0;
};
Sound ReadSound(const InputFile& file);
void WriteWav(const Sound& sound, StagedFile& file);

// The arrays of an .npz file, by the names that NumPy gives them.
std::vector<std::string> NpzNames(const std::string& path);
Tensor ReadNpz(const std::string& path, const std::string& name, DType expected);
void WriteNpz(const std::vector<std::pair<std::string, Tensor>>& arrays, StagedFile& file);

}  // namespace ortlite::cli
