#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <stdexcept>

#include "tools/media/media.h"
#include "tools/media/sound_length.h"

namespace ortlite::media {
namespace {

struct MemoryFile {
  static MemoryFile& From(void* opaque) { return *static_cast<MemoryFile*>(opaque); }

  std::string_view bytes;
  std::string written;
  sf_count_t position = 0;
};

sf_count_t Length(void* opaque) { return std::ssize(MemoryFile::From(opaque).bytes); }
sf_count_t Tell(void* opaque) { return MemoryFile::From(opaque).position; }

sf_count_t Seek(sf_count_t offset, int whence, void* opaque) {
  const sf_count_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? Tell(opaque) : Length(opaque);
  if (offset < -origin || offset > SF_COUNT_MAX - origin) return -1;
  return MemoryFile::From(opaque).position = origin + offset;
}

sf_count_t Read(void* to, sf_count_t wanted, void* opaque) {
  MemoryFile& file = MemoryFile::From(opaque);
  if (file.position >= Length(opaque)) return 0;
  const auto count = static_cast<sf_count_t>(file.bytes.copy(static_cast<char*>(to), wanted, file.position));
  file.position += count;
  return count;
}

sf_count_t Write(const void* from, sf_count_t count, void* opaque) {
  MemoryFile& file = MemoryFile::From(opaque);
  file.written.resize(std::max(Length(opaque), file.position + count));
  std::copy_n(static_cast<const char*>(from), count, file.written.begin() + file.position);
  file.bytes = file.written;
  file.position += count;
  return count;
}

using Sound = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

Sound Open(MemoryFile& file, int mode, SF_INFO& info) {
  static SF_VIRTUAL_IO calls = {Length, Seek, Read, Write, Tell};
  Sound sound(sf_open_virtual(&calls, mode, &info, &file), sf_close);
  if (sound == nullptr) throw std::runtime_error(sf_strerror(nullptr));
  return sound;
}

}  // namespace

void DecodeSound(std::string file, AllocateSound allocate) {
  SettleSoundLength(file);
  MemoryFile source = {file};
  SF_INFO info = {};
  const Sound sound = Open(source, SFM_READ, info);
  if (info.frames == SF_COUNT_MAX) throw std::runtime_error("it does not state its length");
  float* samples = allocate({info.frames, info.channels, info.samplerate});
  if (sf_readf_float(sound.get(), samples, info.frames) != info.frames) throw std::runtime_error("it is truncated");
}

std::string EncodeWav(const int16_t* samples, const SoundShape& shape) {
  constexpr int64_t kMostSamples = std::numeric_limits<int32_t>::max() - 1024;
  if (shape.frames * shape.channels > kMostSamples) throw std::runtime_error("a WAV file holds 4 GiB at most");
  MemoryFile target;
  SF_INFO info = {.samplerate = shape.rate, .channels = shape.channels, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16};
  Sound sound = Open(target, SFM_WRITE, info);
  if (sf_writef_short(sound.get(), samples, shape.frames) != shape.frames)
    throw std::runtime_error(sf_strerror(sound.get()));
  sound.reset();  // Completes the header.
  return std::move(target.written);
}

}  // namespace ortlite::media
