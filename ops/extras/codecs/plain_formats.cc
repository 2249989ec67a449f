// BMP and the portable anymaps. stb_image, the small library for these, reads neither run-length BMP nor anymaps in
// text, and makes up the pixels that a truncated BMP lacks.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <span>
#include <vector>

#include "ops/extras/codecs/decoders.h"

namespace ortlite {
namespace {

// Reads a file in order, and throws rather than pass its end.
class Cursor {
 public:
  Cursor(std::span<const uint8_t> file, uint64_t start) : rest_(file) { Take(start); }

  std::span<const uint8_t> rest() const { return rest_; }

  std::span<const uint8_t> Take(uint64_t count) {
    if (count > rest_.size()) throw PictureError("it is truncated");
    const std::span<const uint8_t> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  uint8_t Byte() { return Take(1)[0]; }

  uint32_t LittleEndian(int bytes) {
    uint32_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= uint32_t{Byte()} << (8 * i);
    return value;
  }

 private:
  std::span<const uint8_t> rest_;
};

// Element `index` of a row of 1, 2, 4 or 8 bits each, first in the high bits.
uint32_t PackedIndex(std::span<const uint8_t> row, int64_t index, int bits) {
  return row[index * bits / 8] >> (8 - bits - index * bits % 8) & ((1U << bits) - 1);
}

class BmpDecoder {
 public:
  explicit BmpDecoder(EncodedPicture file) : file_(file) {
    constexpr int kFileHeaderBytes = 14;
    Cursor header(file, kFileHeaderBytes - 4);
    pixels_start_ = header.LittleEndian(4);
    const uint32_t header_bytes = header.LittleEndian(4);
    const bool os2 = header_bytes == 12;
    if (!os2 && header_bytes < 40) throw PictureError(fmt::format("its header has {} bytes", header_bytes));
    width_ = static_cast<int32_t>(header.LittleEndian(os2 ? 2 : 4));
    const int64_t signed_height = static_cast<int32_t>(header.LittleEndian(os2 ? 2 : 4));
    height_ = std::abs(signed_height);
    top_down_ = signed_height < 0;
    header.Take(2);
    bits_ = static_cast<int>(header.LittleEndian(2));
    uint32_t colours = 0;
    if (!os2) {
      compression_ = header.LittleEndian(4);
      header.Take(12);
      colours = header.LittleEndian(4);
      header.Take(4);
    }
    if (!IsSupported())
      throw PictureError(fmt::format("compression {} at {} bits is not supported", compression_, bits_));

    if (bits_ == 16) masks_ = {0x7C00, 0x03E0, 0x001F};
    if (compression_ == kBitFields) {
      for (uint32_t& mask : masks_) mask = header.LittleEndian(4);
    }
    if (bits_ > 8) return;
    Cursor table(file, uint64_t{kFileHeaderBytes} + header_bytes);
    palette_.resize(colours == 0 ? 1U << bits_ : std::min(colours, 1U << bits_));
    for (uint32_t& colour : palette_) colour = table.LittleEndian(os2 ? 3 : 4);
  }

  void Decode(AllocatePicture allocate) {
    Cursor data(file_, pixels_start_);
    pixels_ = AllocatePixels(allocate, height_, width_);
    if (compression_ == kRuns8 || compression_ == kRuns4) {
      DecodeRuns(data);
      return;
    }
    for (int64_t y = 0; y < height_; ++y) {
      Cursor row(data.Take((width_ * bits_ + 31) / 32 * 4), 0);
      for (int64_t x = 0; x < width_; ++x) {
        Put(y, x, bits_ > 8 ? row.LittleEndian(bits_ / 8) : Colour(PackedIndex(row.rest(), x, bits_)));
      }
    }
  }

 private:
  static constexpr uint32_t kUncompressed = 0;
  static constexpr uint32_t kRuns8 = 1;
  static constexpr uint32_t kRuns4 = 2;
  static constexpr uint32_t kBitFields = 3;

  bool IsSupported() const {
    if (compression_ == kUncompressed) return bits_ == 24 || (bits_ <= 32 && std::has_single_bit<unsigned>(bits_));
    if (compression_ == kBitFields) return bits_ == 16 || bits_ == 32;
    return (compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4);
  }

  uint32_t Colour(uint32_t index) const {
    if (index >= palette_.size()) throw PictureError(fmt::format("its palette has no colour {}", index));
    return palette_[index];
  }

  // Runs may spill into the padding of a row.
  void Put(int64_t y, int64_t x, uint32_t colour) {
    if (x >= width_) return;
    uint8_t* pixel = pixels_ + ((top_down_ ? y : height_ - 1 - y) * width_ + x) * kPixelBytes;
    for (const uint32_t mask : masks_) {
      const int shift = std::countr_zero(mask);
      *pixel++ = mask == 0 ? 0 : ScaleToByte((colour & mask) >> shift, mask >> shift);
    }
  }

  // Pairs of a count and what to repeat. After a count of 0, the second byte ends the row (0) or the image (1), starts
  // a jump (2), or counts the literal pixels that follow.
  void DecodeRuns(Cursor& data) {
    for (int64_t y = 0; y < height_; ++y) {
      for (int64_t x = 0; x < width_; ++x) Put(y, x, Colour(0));
    }
    for (int64_t y = 0, x = 0; y < height_;) {
      const int count = data.Byte();
      const std::span<const uint8_t> second = data.Take(1);
      if (count > 0) {
        for (int i = 0; i < count; ++i) Put(y, x++, Colour(PackedIndex(second, i % (8 / bits_), bits_)));
      } else if (second[0] == 0) {
        x = 0;
        ++y;
      } else if (second[0] == 1) {
        return;
      } else if (second[0] == 2) {
        x += data.Byte();
        y += data.Byte();
      } else {
        const std::span<const uint8_t> literal = data.Take((int64_t{second[0]} * bits_ + 15) / 16 * 2);
        for (int i = 0; i < second[0]; ++i) Put(y, x++, Colour(PackedIndex(literal, i, bits_)));
      }
    }
  }

  EncodedPicture file_;
  uint32_t pixels_start_ = 0;
  int64_t width_ = 0;
  int64_t height_ = 0;
  bool top_down_ = false;
  int bits_ = 0;
  uint32_t compression_ = kUncompressed;
  std::array<uint32_t, 3> masks_ = {0xFF0000, 0xFF00, 0xFF};
  std::vector<uint32_t> palette_;
  uint8_t* pixels_ = nullptr;
};

// A decimal number of at most `most_digits`, after any white space and comments.
uint32_t ReadNumber(Cursor& text, int most_digits = 9) {
  uint8_t next = text.Byte();
  for (bool comment = false; comment || next == '#' || next <= ' '; next = text.Byte()) {
    comment = (comment || next == '#') && next != '\n' && next != '\r';
  }
  const auto is_digit = [](uint8_t letter) { return letter >= '0' && letter <= '9'; };
  if (!is_digit(next)) throw PictureError(fmt::format("the byte {} stands where a number belongs", next));
  uint32_t number = next - '0';
  while (--most_digits > 0 && !text.rest().empty() && is_digit(text.rest()[0]))
    number = number * 10 + (text.Byte() - '0');
  return number;
}

}  // namespace

void DecodeBmp(EncodedPicture file, AllocatePicture allocate) { BmpDecoder(file).Decode(allocate); }

// P1 to P3 are text and P4 to P6 binary, each as a bitmap, grey and colour.
void DecodePnm(EncodedPicture file, AllocatePicture allocate) {
  Cursor data(file, 2);
  const int kind = file[1] - '1';
  const bool binary = kind >= 3;
  const bool bitmap = kind % 3 == 0;
  const int channels = kind % 3 == 2 ? 3 : 1;
  const int64_t width = ReadNumber(data);
  const int64_t height = ReadNumber(data);
  const uint32_t most = bitmap ? 1 : ReadNumber(data);
  if (most == 0 || most > 65535) throw PictureError(fmt::format("its largest value is {}", most));
  if (binary) data.Take(1);

  const auto next_sample = [&]() -> uint32_t {
    if (!binary) return ReadNumber(data, bitmap ? 1 : 9);
    const uint32_t first = data.Byte();
    return most > 255 ? first << 8 | data.Byte() : first;
  };
  uint8_t* pixel = AllocatePixels(allocate, height, width);
  for (int64_t y = 0; y < height; ++y) {
    const std::span<const uint8_t> bits = binary && bitmap ? data.Take((width + 7) / 8) : std::span<const uint8_t>();
    for (int64_t x = 0; x < width; ++x, pixel += kPixelBytes) {
      for (int channel = 0; channel < channels; ++channel) {
        const uint32_t sample = bits.empty() ? next_sample() : PackedIndex(bits, x, 1);
        if (sample > most) throw PictureError(fmt::format("the sample {} exceeds the largest value {}", sample, most));
        pixel[channel] = ScaleToByte(bitmap ? 1 - sample : sample, most);
      }
      if (channels == 1) pixel[1] = pixel[2] = pixel[0];
    }
  }
}

}  // namespace ortlite
