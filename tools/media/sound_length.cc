#include "tools/media/sound_length.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace ortlite::media {
namespace {

[[noreturn]] void RefuseTruncated() { throw std::runtime_error("it is truncated"); }

// A WAV file is "RIFF", the length of the rest, "WAVE", and chunks: each a name of 4 letters, the length of its content
// in 4 bytes, and that content, padded to an even length. RIFX is the same in big-endian order. RF64 has the two
// lengths that may pass 4 GiB, in 8 bytes each, at the start of a chunk "ds64".
class WavFile {
 public:
  explicit WavFile(std::string& bytes) : bytes_(bytes), big_endian_(bytes.starts_with("RIFX")) {}

  void SettleLength() {
    const std::optional<uint64_t> data = Find("data");
    const std::optional<uint64_t> wide = bytes_.starts_with("RF64") ? Find("ds64") : std::nullopt;
    const Field whole_field = wide ? Field{*wide + kHeaderBytes, 8} : LengthField(0);
    const uint64_t whole = Read(whole_field);
    // Some writers count the first header too.
    if (whole > bytes_.size() && !IsPlaceholder(whole, whole_field)) RefuseTruncated();
    if (!data) return;  // libsndfile says what is wrong.

    const Field data_field = wide ? Field{*wide + kHeaderBytes + 8, 8} : LengthField(*data);
    const uint64_t stated = Read(data_field);
    const uint64_t start = *data + kHeaderBytes;
    const uint64_t held = bytes_.size() - start;
    const bool unfilled = (stated == 0 || IsPlaceholder(stated, data_field)) &&
                          (stated > held || !HoldsOnlyChunks(start + stated + stated % 2));
    if (!unfilled) {
      if (stated > held) RefuseTruncated();
      return;
    }
    if (!wide && bytes_.size() > std::numeric_limits<uint32_t>::max())
      throw std::runtime_error("a WAV file holds 4 GiB at most. Convert it to RF64 or FLAC");
    Write(whole_field, bytes_.size() - kHeaderBytes);
    Write(data_field, held);
  }

 private:
  static constexpr uint64_t kHeaderBytes = 8;
  static constexpr uint64_t kFirstChunk = 12;

  struct Field {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  static Field LengthField(uint64_t chunk) { return {chunk + 4, 4}; }

  // Writers that cannot seek put the largest signed or unsigned length, give or take the headers or a block.
  static bool IsPlaceholder(uint64_t length, Field field) {
    constexpr uint64_t kSlack = 1 << 16;
    const uint64_t half = uint64_t{1} << (8 * field.bytes - 1);
    return (length >= half - kSlack && length <= half + kSlack) || length >= half - kSlack + half;
  }

  uint64_t PlaceOf(Field field, uint64_t byte) const {
    return field.offset + (big_endian_ ? field.bytes - 1 - byte : byte);
  }

  uint64_t Read(Field field) const {
    if (field.offset + field.bytes > bytes_.size()) RefuseTruncated();
    uint64_t value = 0;
    for (uint64_t byte = 0; byte < field.bytes; ++byte)
      value |= uint64_t{static_cast<uint8_t>(bytes_[PlaceOf(field, byte)])} << 8 * byte;
    return value;
  }

  void Write(Field field, uint64_t value) {
    for (uint64_t byte = 0; byte < field.bytes; ++byte)
      bytes_[PlaceOf(field, byte)] = static_cast<char>(value >> 8 * byte);
  }

  std::string_view NameOf(uint64_t chunk) const { return std::string_view(bytes_).substr(chunk, 4); }

  uint64_t After(uint64_t chunk) const {
    const uint64_t length = Read(LengthField(chunk));
    return chunk + kHeaderBytes + length + length % 2;
  }

  std::optional<uint64_t> Find(std::string_view name) const {
    for (uint64_t chunk = kFirstChunk; chunk < bytes_.size(); chunk = After(chunk)) {
      if (chunk + kHeaderBytes > bytes_.size()) RefuseTruncated();
      if (NameOf(chunk) == name) return chunk;
    }
    return std::nullopt;
  }

  // Whether the rest of the file is metadata, and so no samples. The last chunk may lack its padding.
  bool HoldsOnlyChunks(uint64_t chunk) const {
    const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
    while (chunk + kHeaderBytes <= bytes_.size() && std::ranges::all_of(NameOf(chunk), printable)) chunk = After(chunk);
    return chunk == bytes_.size() || chunk == bytes_.size() + 1;
  }

  std::string& bytes_;
  bool big_endian_;
};

// An Ogg file is pages. Each has a header of 27 bytes, which ends in a count of segments, then a byte for each
// segment's length, then the segments. Flags in the header mark a stream's first and last page.
void CheckOggIsWhole(std::string_view file) {
  constexpr size_t kHeaderBytes = 27;
  constexpr size_t kFlagsAt = 5;
  constexpr int kFirstPage = 2;
  constexpr int kLastPage = 4;
  bool ended = false;
  while (file.starts_with("OggS")) {
    if (file.size() < kHeaderBytes) RefuseTruncated();
    const size_t segments = static_cast<uint8_t>(file[kHeaderBytes - 1]);
    size_t length = kHeaderBytes + segments;
    for (const char segment : file.substr(kHeaderBytes, segments)) length += static_cast<uint8_t>(segment);
    if (length > file.size()) RefuseTruncated();
    if (ended && (file[kFlagsAt] & kFirstPage) != 0)
      throw std::runtime_error("it chains several streams. Convert it to one, or to WAV");
    ended = (file[kFlagsAt] & kLastPage) != 0;
    file.remove_prefix(length);
  }
  if (!ended) RefuseTruncated();
}

}  // namespace

void SettleSoundLength(std::string& file) {
  if (file.starts_with("OggS")) CheckOggIsWhole(file);
  if (file.starts_with("RIFF") || file.starts_with("RIFX") || file.starts_with("RF64")) WavFile(file).SettleLength();
}

}  // namespace ortlite::media
