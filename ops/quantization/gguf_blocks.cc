// Above each decoder stand the fields of its block, with their sizes in bytes. `d` and `m` are float16 numbers.
// All arithmetic is float32, and a block's factors are multiplied before its codes, as the specification has it.
#include "ops/quantization/gguf_blocks.h"

#include <Eigen/Core>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/tensor/convert.h"

namespace ortlite {
namespace {

template <typename T>
T Load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

float HalfOf(uint32_t bits) { return static_cast<float>(std::bit_cast<Eigen::half>(static_cast<uint16_t>(bits))); }
float Half(const uint8_t* bytes) { return HalfOf(Load<uint16_t>(bytes)); }
float Real(int value) { return static_cast<float>(value); }

// Field `index` of `kBits` bits. The fields fill runs of `kRun` bytes: first the low bits of each byte, then the next.
//   Field<4, 2>: byte 0 = field 0 | field 2 << 4, byte 1 = field 1 | field 3 << 4, byte 2 = field 4 | field 6 << 4, ...
template <int kBits, int kRun = 1>
int Field(const uint8_t* bytes, int index) {
  constexpr int kPerRun = kRun * 8 / kBits;
  return (bytes[index / kPerRun * kRun + index % kRun] >> (index % kPerRun / kRun * kBits)) & ((1 << kBits) - 1);
}

// Codes that are spaced evenly.

// d 2, signs 16
void DecodeQ1(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const float scale = Half(block);
  for (int i = 0; i < 128; ++i) values[i] = Field<1>(block + 2, i) != 0 ? scale : -scale;
}

// d 2, codes 16
void DecodeQ2(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const float scale = Half(block);
  for (int i = 0; i < 64; ++i) values[i] = scale * Real(Field<2>(block + 2, i) - 1);
}

// d 2, m 2 if kOffset, fifth bits 4 if kBits is 5, codes 16. Without m, the codes are centred.
template <int kBits, bool kOffset>
void DecodeQ4OrQ5(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const float scale = Half(block);
  const float offset = Half(block + 2);
  const uint8_t* fifth_bits = block + (kOffset ? 4 : 2);
  const uint8_t* codes = fifth_bits + (kBits == 5 ? 4 : 0);
  for (int i = 0; i < 32; ++i) {
    const int code = Field<4, 16>(codes, i) | (kBits == 5 ? Field<1>(fifth_bits, i) << 4 : 0);
    values[i] = kOffset ? scale * Real(code) + offset : scale * Real(code - (1 << (kBits - 1)));
  }
}

void ScaleBytes(float scale, const uint8_t* codes, int count, float* values) {
  for (int i = 0; i < count; ++i) values[i] = scale * Real(static_cast<int8_t>(codes[i]));
}

// d 2, a sum that only products use 2 if kStart is 4, codes 32
template <int kStart>
void DecodeQ8(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  ScaleBytes(Half(block), block + kStart, 32, values);
}

// a float32 scale 4, codes 256, sums that only products use 32
void DecodeQ8K(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  ScaleBytes(Load<float>(block), block + 4, 256, values);
}

// Five ternary digits in each of 32 and then 16 bytes, four in each of 4 more, d 2. A byte is a fraction of 256, whose
// leading digit comes first.
void DecodeTq1(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const float scale = Half(block + 52);
  for (const int run : {32, 16, 4}) {
    for (int power = 1; power < (run == 4 ? 81 : 243); power *= 3) {
      for (int i = 0; i < run; ++i) *values++ = scale * Real((block[i] * power % 256 * 3 >> 8) - 1);
    }
    block += run;
  }
}

// codes 64, d 2
void DecodeTq2(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const float scale = Half(block + 64);
  for (int i = 0; i < 256; ++i) values[i] = scale * Real(Field<2, 32>(block, i) - 1);
}

// Blocks of 256 whose parts of 16 or 32 values have small integer scales, and perhaps minima, of their own.

// for each part a scale and a minimum of 4 bits 16, codes 64, d 2, m 2
void DecodeQ2K(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  for (int part = 0; part < 16; ++part) {
    const float scale = Half(block + 80) * Real(block[part] & 15);
    const float minimum = Half(block + 82) * Real(block[part] >> 4);
    for (int i = 16 * part; i < 16 * (part + 1); ++i) values[i] = scale * Real(Field<2, 32>(block + 16, i)) - minimum;
  }
}

// third bits 32, codes 64, the scales' low bits 8, their high bits 4, d 2
void DecodeQ3K(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  for (int part = 0; part < 16; ++part) {
    const int steps = Field<4, 8>(block + 96, part) | Field<2, 4>(block + 104, part) << 4;
    const float scale = Half(block + 108) * Real(steps - 32);
    for (int i = 16 * part; i < 16 * (part + 1); ++i) {
      values[i] = scale * Real((Field<2, 32>(block + 32, i) | Field<1, 32>(block, i) << 2) - 4);
    }
  }
}

// d 2, m 2, eight scales and eight minima of 6 bits 12, fifth bits 32 if kBits is 5, codes 128
template <int kBits>
void DecodeQ4KOrQ5K(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  // Four bytes begin with the first four scales (side 0), and four with the first four minima (side 1). Their top bits
  // complete the other four, whose low bits are in the last four bytes.
  const auto steps = [&](int part, int side) {
    const int byte = block[4 + 4 * side + part % 4];
    return Real(part < 4 ? byte & 63 : Field<4, 4>(block + 12, 4 * side + part % 4) | byte >> 6 << 4);
  };
  const uint8_t* codes = block + (kBits == 5 ? 48 : 16);
  for (int part = 0; part < 8; ++part) {
    const float scale = Half(block) * steps(part, 0);
    const float minimum = Half(block + 2) * steps(part, 1);
    for (int i = 32 * part; i < 32 * (part + 1); ++i) {
      values[i] = scale * Real(Field<4, 32>(codes, i) | (kBits == 5 ? Field<1, 32>(block + 16, i) << 4 : 0)) - minimum;
    }
  }
}

// the codes' low bits 128, their high bits 64, signed scales 16, d 2
void DecodeQ6K(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  for (int part = 0; part < 16; ++part) {
    const float scale = Half(block + 208) * Real(static_cast<int8_t>(block[192 + part]));
    for (int i = 16 * part; i < 16 * (part + 1); ++i) {
      values[i] = scale * Real((Field<4, 64>(block, i) | Field<2, 32>(block + 128, i) << 4) - 32);
    }
  }
}

// Codes of 4 bits that choose among 16 levels.

using Levels = std::array<int8_t, 16>;
constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr Levels kDoubledE2M1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

template <int kCount>
void ScaleLevels(float scale, const Levels& levels, const uint8_t* codes, float* values) {
  for (int i = 0; i < kCount; ++i) values[i] = scale * Real(levels[Field<4, kCount / 2>(codes, i)]);
}

// d 2, codes 16
void DecodeIq4Nl(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  ScaleLevels<32>(Half(block), kIq4Levels, block + 2, values);
}

// d 2, the scales' high bits 2, their low bits 4, codes 128
void DecodeIq4Xs(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const uint8_t* codes = block + 8;
  for (int part = 0; part < 8; ++part, codes += 16, values += 32) {
    const int steps = Field<4>(block + 4, part) | Field<2>(block + 2, part) << 4;
    ScaleLevels<32>(Half(block) * Real(steps - 32), kIq4Levels, codes, values);
  }
}

// an exponent with a bias of 127 and no NaN 1, codes 16
void DecodeMxfp4(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  ScaleLevels<32>(std::ldexp(0.5F, block[0] - 127), kDoubledE2M1, block + 1, values);
}

// four float8e4m3 scales without a sign 4, codes 32. The code of NaN means 0; with the top bit set it means 480.
void DecodeNvfp4(const uint8_t* block, const int8_t* /*codebook*/, float* values) {
  const uint8_t* codes = block + 4;
  for (int part = 0; part < 4; ++part, codes += 8, values += 16) {
    double scale = DecodeTinyFloat(DType::kFloat8E4M3FN, block[part] & 0x7f);
    if (std::isnan(scale)) scale = block[part] == 0x7f ? 0 : 480;
    ScaleLevels<16>(static_cast<float>(scale / 2), kDoubledE2M1, codes, values);
  }
}

// Blocks of 32 octets. An octet's magnitudes are one vector of 8 from a codebook, or two of 4.

// Writes vector `index`, negative where `signs` has a bit. Returns where the next one goes.
template <int kWidth>
float* PutVector(float scale, const int8_t* codebook, int64_t index, uint32_t signs, float* values) {
  for (int i = 0; i < kWidth; ++i) {
    values[i] = scale * Real(codebook[index * kWidth + i]) * ((signs >> i & 1) != 0 ? -1.0F : 1.0F);
  }
  return values + kWidth;
}

// Seven bits give eight signs, of which an even number are negative.
uint32_t EvenSigns(uint32_t bits) { return (bits & 127) | (std::popcount(bits & 127) % 2 == 0 ? 0 : 128); }

// A word that four octets share: 7 bits of signs for each, then 4 of their scale.
struct SignsAndScale {
  SignsAndScale(const uint8_t* bytes, int octet)
      : signs(EvenSigns(Load<uint32_t>(bytes) >> (octet % 4 * 7))), steps(Real(bytes[3] >> 4) + 0.5F) {}

  uint32_t signs;
  float steps;
};

// d 2, and for each four octets: indices 4, SignsAndScale 4
void DecodeIq2Xxs(const uint8_t* block, const int8_t* codebook, float* values) {
  for (int octet = 0; octet < 32; ++octet) {
    const int start = 2 + octet / 4 * 8;
    const SignsAndScale word(&block[start + 4], octet);
    values = PutVector<8>(Half(block) * word.steps / 4, codebook, block[start + octet % 4], word.signs, values);
  }
}

// d 2, for each octet an index of 9 bits and signs of 7 bits 64, a scale for each two octets 8
void DecodeIq2Xs(const uint8_t* block, const int8_t* codebook, float* values) {
  for (int octet = 0; octet < 32; ++octet) {
    const auto word = Load<uint16_t>(&block[2 + 2 * octet]);
    const float scale = Half(block) * (Real(Field<4>(block + 66, octet / 2)) + 0.5F) / 4;
    values = PutVector<8>(scale, codebook, word & 511, EvenSigns(word >> 9), values);
  }
}

// d 2, the indices' low bits 32, signs 32, the indices' high bits 8, a scale for each two octets 8
void DecodeIq2S(const uint8_t* block, const int8_t* codebook, float* values) {
  for (int octet = 0; octet < 32; ++octet) {
    const float scale = Half(block) * (Real(Field<4>(block + 74, octet / 2)) + 0.5F) / 4;
    const int index = block[2 + octet] | Field<2>(block + 66, octet) << 8;
    values = PutVector<8>(scale, codebook, index, block[34 + octet], values);
  }
}

// d 2, indices 64, SignsAndScale 32
void DecodeIq3Xxs(const uint8_t* block, const int8_t* codebook, float* values) {
  for (int vector = 0; vector < 64; ++vector) {
    const SignsAndScale word(&block[66 + vector / 8 * 4], vector / 2);
    const uint32_t signs = word.signs >> (vector % 2 * 4);
    values = PutVector<4>(Half(block) * word.steps / 2, codebook, block[2 + vector], signs, values);
  }
}

// d 2, the indices' low bits 64, their high bits 8, signs 32, a scale for each four octets 4
void DecodeIq3S(const uint8_t* block, const int8_t* codebook, float* values) {
  for (int vector = 0; vector < 64; ++vector) {
    const float scale = Half(block) * Real(2 * Field<4>(block + 106, vector / 8) + 1);
    const int index = block[2 + vector] | Field<1>(block + 66, vector) << 8;
    values = PutVector<4>(scale, codebook, index, Field<4>(block + 74, vector), values);
  }
}

// Writes a vector of -1, 0 and 1, moved down or up by an eighth.
float* PutTernary(float scale, const int8_t* codebook, int64_t index, bool down, float* values) {
  for (int i = 0; i < 8; ++i) values[i] = scale * (Real(codebook[index * 8 + i]) + (down ? -0.125F : 0.125F));
  return values + 8;
}

// d 2, the indices' low bits 32, and a word for each four octets 16: 3 high bits for each, 3 of the scale, the
// direction
void DecodeIq1S(const uint8_t* block, const int8_t* codebook, float* values) {
  for (int octet = 0; octet < 32; ++octet) {
    const auto word = Load<uint16_t>(&block[34 + octet / 4 * 2]);
    const int index = block[2 + octet] | (word >> (octet % 4 * 3) & 7) << 8;
    values = PutTernary(Half(block) * Real(2 * (word >> 12 & 7) + 1), codebook, index, word >> 15 != 0, values);
  }
}

// The indices' low bits 32, for each octet 3 high bits and the direction 16, and a word for each eight octets 8: a
// scale of 3 bits for each two, then a quarter of the bits of d.
void DecodeIq1M(const uint8_t* block, const int8_t* codebook, float* values) {
  uint32_t bits = 0;
  for (int word = 0; word < 4; ++word) bits |= block[49 + 2 * word] >> 4 << (4 * word);
  for (int octet = 0; octet < 32; ++octet) {
    const int steps = Load<uint16_t>(&block[48 + octet / 8 * 2]) >> (octet % 8 / 2 * 3) & 7;
    const int high = Field<4>(block + 32, octet);
    values = PutTernary(HalfOf(bits) * Real(2 * steps + 1), codebook, block[octet] | (high & 7) << 8, high > 7, values);
  }
}

constexpr std::array<BlockFormat, 27> kFormats = {{
    {"gguf:q1_0", 128, 18, DecodeQ1},
    {"gguf:q2_0", 64, 18, DecodeQ2},
    {"gguf:q4_0", 32, 18, DecodeQ4OrQ5<4, false>},
    {"gguf:q4_1", 32, 20, DecodeQ4OrQ5<4, true>},
    {"gguf:q5_0", 32, 22, DecodeQ4OrQ5<5, false>},
    {"gguf:q5_1", 32, 24, DecodeQ4OrQ5<5, true>},
    {"gguf:q8_0", 32, 34, DecodeQ8<2>},
    {"gguf:q8_1", 32, 36, DecodeQ8<4>},
    {"gguf:q2_k", 256, 84, DecodeQ2K},
    {"gguf:q3_k", 256, 110, DecodeQ3K},
    {"gguf:q4_k", 256, 144, DecodeQ4KOrQ5K<4>},
    {"gguf:q5_k", 256, 176, DecodeQ4KOrQ5K<5>},
    {"gguf:q6_k", 256, 210, DecodeQ6K},
    {"gguf:q8_k", 256, 292, DecodeQ8K},
    {"gguf:tq1_0", 256, 54, DecodeTq1},
    {"gguf:tq2_0", 256, 66, DecodeTq2},
    {"gguf:iq4_nl", 32, 18, DecodeIq4Nl},
    {"gguf:iq4_xs", 256, 136, DecodeIq4Xs},
    {"gguf:mxfp4", 32, 17, DecodeMxfp4},
    {"gguf:nvfp4", 64, 36, DecodeNvfp4},
    {"gguf:iq1_s", 256, 50, DecodeIq1S, "iq1s"},
    {"gguf:iq1_m", 256, 56, DecodeIq1M, "iq1s"},
    {"gguf:iq2_xxs", 256, 66, DecodeIq2Xxs, "iq2xxs"},
    {"gguf:iq2_xs", 256, 74, DecodeIq2Xs, "iq2xs"},
    {"gguf:iq2_s", 256, 82, DecodeIq2S, "iq2s"},
    {"gguf:iq3_xxs", 256, 98, DecodeIq3Xxs, "iq3xxs"},
    {"gguf:iq3_s", 256, 110, DecodeIq3S, "iq3s"},
}};

// Each byte of `hexadecimal` holds indices into `levels` of `bits` bits, the first in the low ones.
[[maybe_unused]] std::vector<int8_t> ExpandCodebook(int bits, std::string_view hexadecimal,
                                                    const std::vector<int8_t>& levels) {
  std::vector<int8_t> codebook;
  for (size_t at = 0; at < hexadecimal.size(); at += 2) {
    const int byte = std::stoi(std::string(hexadecimal.substr(at, 2)), nullptr, 16);
    for (int shift = 0; shift < 8; shift += bits) codebook.push_back(levels[byte >> shift & ((1 << bits) - 1)]);
  }
  return codebook;
}

}  // namespace

const BlockFormat& FindBlockFormat(std::string_view name) {
  for (const BlockFormat& format : kFormats) {
    if (format.name == name) return format;
  }
  Unsupported("the format {} is unknown", Quoted(name));
}

std::span<const int8_t> CodebookOf(const BlockFormat& format) {
  if (format.codebook.empty()) return {};
  // The build takes them from the onnx package.
  static const std::map<std::string_view, std::vector<int8_t>> kCodebooks = {
#define ORTLITE_CODEBOOK(name, bits, hexadecimal, ...) {name, ExpandCodebook(bits, hexadecimal, {__VA_ARGS__})},
#include <ortlite_codebooks.inc>
#undef ORTLITE_CODEBOOK
  };
  const auto found = kCodebooks.find(format.codebook);
  if (found == kCodebooks.end()) {
    Unsupported("the format {} needs a build with the package onnx 1.24 or later", format.name);
  }
  return found->second;
}

}  // namespace ortlite
