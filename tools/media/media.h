// What the module ortlite_media offers. Its libraries take milliseconds to load, so the command loads it only for a
// file that needs it. It uses none of ortlite's compiled code, and its failures are std::runtime_error.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "ops/extras/pictures/pictures.h"

namespace ortlite::media {

// Samples lie frame by frame.
struct SoundShape {
  int64_t frames = 0;
  int channels = 0;
  int rate = 0;
};

// Returns room for what is about to be decoded, or throws.
using AllocateSound = FunctionRef<float*(const SoundShape&)>;

class Archive {
 public:
  virtual ~Archive() = default;

  virtual std::vector<std::string> Names() const = 0;
  virtual void Read(const std::string& name, FunctionRef<void*(int64_t bytes)> allocate) const = 0;
};

struct Member {
  std::string name;
  std::vector<std::string_view> pieces;
};

struct Functions {
  // DecodePng or DecodeJpeg, as the file starts.
  std::string (*decode_picture)(std::string_view file, bool keep_indices, AllocatePicture allocate);
  std::string (*encode_png)(const void* pixels, const PictureShape& shape);
  std::string (*encode_jpeg)(const void* pixels, const PictureShape& shape);
  void (*decode_sound)(std::string file, AllocateSound allocate);
  std::string (*encode_wav)(const int16_t* samples, const SoundShape& shape);
  std::unique_ptr<Archive> (*open_archive)(const std::string& path);
  void (*write_archive)(std::span<const Member> members, FunctionRef<void(std::string_view)> write);
};

// Inside the module.
void DecodeSound(std::string file, AllocateSound allocate);
std::string EncodeWav(const int16_t* samples, const SoundShape& shape);
std::unique_ptr<Archive> OpenArchive(const std::string& path);
void WriteArchive(std::span<const Member> members, FunctionRef<void(std::string_view)> write);

}  // namespace ortlite::media

extern "C" __attribute__((visibility("default"))) const ortlite::media::Functions* OrtliteMedia();
