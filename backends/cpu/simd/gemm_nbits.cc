// Products with weights of a few bits. A lane is a column, and the data is broadcast.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_nbits.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <bit>

#include "backends/cpu/simd/dot-inl.h"
#include "backends/cpu/simd/gemm_streamed.h"
#include "backends/cpu/simd/halves-inl.h"
#include "backends/cpu/simd/nbits_routines.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

using RunHeader = QuantizedRows::RunHeader;
constexpr int64_t kColumns = NBitsLayout::kColumns;
constexpr int64_t kWordBytes = NBitsLayout::kWordBytes;
constexpr int64_t kChunkSize = QuantizedRows::kChunk;
constexpr int64_t kLine = 64;

// Past a matrix's end, this reaches the start of the next one.
template <int64_t kBytes>
HWY_INLINE void Fetch(const std::byte* from) {
  ORTLITE_UNROLL for (int64_t at = 0; at < kBytes; at += kLine) __builtin_prefetch(from + kStreamBytesAhead + at);
}

// The usual headers take no loop. To ask for a line twice costs less than a branch.
HWY_INLINE void FetchHeader(const std::byte* block, int64_t bytes) {
  Fetch<2 * kLine>(block);
  if (bytes > 2 * kLine) Fetch<2 * kLine>(block + 2 * kLine);
}

template <typename T>
HWY_INLINE T Read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

HWY_INLINE Vector LoadScales(DType type, const std::byte* block, int64_t column) {
  if (HWY_LIKELY(type == DType::kFloat32)) return LoadWidened<DType::kFloat32>(block + 4 * column);
  return type == DType::kFloat16 ? LoadWidened<DType::kFloat16>(block + 2 * column)
                                 : LoadWidened<DType::kBfloat16>(block + 2 * column);
}

HWY_INLINE IntVector LoadWholeZeroPoints(const std::byte* zero_points, int64_t column) {
  const hn::Rebind<uint8_t, Floats> bytes;
  return hn::PromoteTo(Ints(), hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(zero_points) + column));
}

HWY_INLINE Vector LoadZeroPoints(const NBitsLayout& layout, const std::byte* block, int64_t column) {
  if (layout.zero_points == ZeroPoints::kMiddle) return Splat(static_cast<float>(1 << (layout.bits - 1)));
  const std::byte* zero_points = block + layout.scale_bytes();
  if (layout.zero_points == ZeroPoints::kAny) return Load(reinterpret_cast<const float*>(zero_points) + column);
  return hn::ConvertTo(Floats(), LoadWholeZeroPoints(zero_points, column));
}

// The low `bits` of each element of a word.
constexpr int32_t CodeMask(int bits, int element_bits) {
  return static_cast<int32_t>(((1U << bits) - 1) * (element_bits == 8 ? 0x01010101U : 0x00010001U));
}

// The largest magnitude, or a NaN if there is one: as integers, those lie above infinity.
HWY_INLINE float LargestMagnitude(const float* from, int64_t count) {
  IntVector largest = hn::Zero(Ints());
  for (int64_t i = 0; i < count; i += kLanes)
    largest = hn::Max(largest, hn::BitCast(Ints(), hn::Abs(Load(from + i, count - i))));
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Ints(), largest)));
}

// Writes whole vectors, and returns the sum.
HWY_INLINE int32_t QuantizeRun(const float* from, int64_t count, float largest, int8_t* to) {
  const hn::Rebind<int8_t, Floats> bytes;
  IntVector sum = hn::Zero(Ints());
  for (int64_t i = 0; i < count; i += kLanes) {
    // The reciprocal of a tiny number would overflow.
    const Vector ratio = hn::Div(Load(from + i, count - i), Splat(largest));
    const IntVector whole = hn::NearestInt(hn::Mul(ratio, Splat(127)));
    sum = hn::Add(sum, whole);
    hn::StoreU(hn::DemoteTo(bytes, whole), bytes, to + i);
  }
  return hn::GetLane(hn::SumOfLanes(Ints(), sum));
}

void QuantizeRow(const NBitsLayout& layout, const QuantizedRows& form, const float* from, int64_t row,
                 int64_t tile_rows, std::byte* tile) {
  const hn::Full128<int8_t> chunk;
  const hn::Full128<int16_t> wide;
  const int64_t run = form.run;
  const int element_bytes = form.element_bytes;
  const int in_word = 32 / layout.bits;
  const int in_unit = 4 / element_bytes;
  int8_t order[kChunkSize];
  for (int first = 0, place = 0; first < kChunkSize; first += in_word) {
    for (int step = 0, steps = in_word / in_unit; step < steps; ++step) {
      for (int element = 0; element < in_unit; ++element)
        order[place++] = static_cast<int8_t>(first + element * steps + step);
    }
  }
  const auto shuffle = hn::LoadU(chunk, order);
  const int64_t chunk_bytes = kChunkSize * element_bytes;
  const int64_t end = layout.blocks() * layout.block_size;
  for (int64_t first = 0; first < end; first += run) {
    const int64_t count = std::clamp<int64_t>(layout.depth - first, 0, run);
    const float largest = count > 0 ? LargestMagnitude(from + first, count) : 0;
    const bool ordinary = largest > 0 && largest < kInfinity;
    int8_t elements[QuantizedRows::kLongestRun];
    if (!ordinary || count < run) std::memset(elements, 0, run);
    const int32_t sum = ordinary ? QuantizeRun(from + first, count, largest, elements) : 0;
    const RunHeader header{largest < kInfinity ? largest / 127 : std::numeric_limits<float>::quiet_NaN(), -sum,
                           -sum * (1 << (layout.bits - 1))};
    std::memcpy(tile + row * sizeof(header), &header, sizeof(header));
    tile += tile_rows * sizeof(header);
    for (int64_t at = 0; at < run; at += kChunkSize, tile += tile_rows * chunk_bytes) {
      const auto ordered = hn::TableLookupBytes(hn::LoadU(chunk, elements + at), shuffle);
      std::byte* to = tile + row * chunk_bytes;
      if (element_bytes == 1) {
        hn::StoreU(ordered, chunk, reinterpret_cast<int8_t*>(to));
        continue;
      }
      const hn::Half<decltype(chunk)> half;
      hn::StoreU(hn::PromoteTo(wide, hn::LowerHalf(half, ordered)), wide, reinterpret_cast<int16_t*>(to));
      hn::StoreU(hn::PromoteTo(wide, hn::UpperHalf(half, ordered)), wide, reinterpret_cast<int16_t*>(to) + 8);
    }
  }
}

void Spread(const NBitsLayout& description, const std::byte* panel, int bits, std::byte* to) {
  const NBitsLayout layout = description;
  const IntVector mask = hn::Set(Ints(), CodeMask(layout.bits, bits));
  const int64_t zero_point_bytes = layout.header_bytes() - layout.scale_bytes();
  const int64_t words = layout.words();
  for (int64_t block = layout.blocks(); block > 0; --block) {
    FetchHeader(panel, layout.header_bytes());
    for (int64_t column = 0; column < kColumns; column += kLanes, to += 4 * kLanes)
      Store(LoadScales(layout.scale_type, panel, column), reinterpret_cast<float*>(to));
    if (zero_point_bytes > 0) std::memcpy(to, panel + layout.scale_bytes(), kColumns);
    to += zero_point_bytes;
    panel += layout.header_bytes();
    for (int64_t word = 0; word < words; ++word, panel += kWordBytes) {
      Fetch<kWordBytes>(panel);
      for (int shift = 0; shift < bits; shift += layout.bits, to += kWordBytes) {
        ORTLITE_UNROLL for (int64_t at = 0; at < kWordBytes; at += 4 * kLanes) {
          StoreInts(hn::And(hn::ShiftRightSame(LoadInts(panel + at), shift), mask), to + at);
        }
      }
    }
  }
}

// The exact sums of one run, for kRows rows and kVectors vectors of columns.
template <Form kForm, int kBits, int kRows, int kVectors>
struct RunSums {
  static constexpr int kElementBits = kForm == Form::kWide ? 16 : 8;
  static constexpr int kSteps = kElementBits / kBits;
  static constexpr int kChunkWords = kBits / 2;
  static constexpr int64_t kChunkBytes = kChunkSize * kElementBits / 8;

  // NEON takes both factors as signed, so bytes that may pass 127 move down by 128, and so does their zero point.
  static constexpr bool kFlips = kForm == Form::kSigned && kBits == 8;

  // One row has too few sums to hide the dot product's latency. So the upper codes of its bytes get sums of their own,
  // and stay where they are: those sums are 16 times too large, and one shift serves for the whole run.
  static constexpr bool kSplits = kForm == Form::kUnsigned && kBits == 4 && kRows == 1;

  IntVector sums[kRows][kVectors];
  IntVector upper_sums[kVectors];

  // Adds what centres the codes, or starts from it.
  template <bool kStarts>
  HWY_INLINE void Centre(const std::byte* headers, const std::byte* zero_points, int64_t column) {
    const auto field = [&](int r, size_t offset) HWY_ATTR {
      return hn::Set(Ints(), Read<int32_t>(headers + r * sizeof(RunHeader) + offset));
    };
    const auto put = [&](int r, int v, IntVector term) HWY_ATTR {
      if constexpr (kFlips) term = hn::Sub(term, hn::ShiftLeft<7>(field(r, offsetof(RunHeader, minus_sum))));
      sums[r][v] = kStarts ? term : hn::Add(sums[r][v], term);
    };
    if (zero_points == nullptr) {
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) put(r, v, field(r, offsetof(RunHeader, for_middle)));
      }
      return;
    }
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const IntVector zero = LoadWholeZeroPoints(zero_points, column + v * kLanes);
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) put(r, v, hn::Mul(zero, field(r, offsetof(RunHeader, minus_sum))));
    }
  }

  HWY_INLINE RunSums(const std::byte* headers, const std::byte* zero_points, int64_t column) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) upper_sums[v] = hn::Zero(Ints());
    if constexpr (kForm == Form::kPairs) {
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Ints());
      }
    } else {
      Centre<true>(headers, zero_points, column);
    }
  }

  // Form::kPairs stays in 16 bits for a whole run: 32 products of 15 * 127 fit into the two halves of a lane.
  static HWY_INLINE IntVector Added(IntVector sum, IntVector codes, IntVector data) {
    if constexpr (kForm != Form::kPairs) return AddDots<kForm>(sum, codes, data);
    const hn::Repartition<int16_t, Ints> halves;
    const auto total = hn::Add(hn::BitCast(halves, sum), hn::BitCast(halves, PairSums(codes, data)));
    return hn::BitCast(Ints(), Pinned(hn::BitCast(Floats(), total)));
  }

  HWY_INLINE void AddChunk(const std::byte* words, const std::byte* data) {
    ORTLITE_UNROLL for (int unit = 0; unit < kChunkWords * kSteps; ++unit) {
      const int shift = unit % kSteps * kBits;
      const bool upper = kSplits && shift > 0;
      IntVector codes[kVectors];
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        codes[v] = LoadInts(words + unit / kSteps * kWordBytes + v * 4 * kLanes);
        if (shift > 0 && !upper) codes[v] = hn::ShiftRightSame(codes[v], shift);
        const int32_t mask = upper ? ~CodeMask(4, 8) : CodeMask(kBits, kElementBits);
        if constexpr (kSteps > 1) codes[v] = hn::And(codes[v], hn::Set(Ints(), mask));
        if constexpr (kFlips) codes[v] = hn::Xor(codes[v], hn::Set(Ints(), ~CodeMask(7, 8)));
      }
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntVector elements = hn::Set(Ints(), Read<int32_t>(data + r * kChunkBytes + 4 * unit));
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
          IntVector& sum = upper ? upper_sums[v] : sums[r][v];
          sum = Added(sum, codes[v], elements);
        }
      }
    }
  }

  HWY_INLINE void Finish(const std::byte* headers, const std::byte* zero_points, int64_t column) {
    if constexpr (kSplits) {
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] =
          hn::Add(sums[0][v], hn::ShiftRight<4>(upper_sums[v]));
    } else if constexpr (kForm == Form::kPairs) {
      const IntVector ones = hn::Set(Ints(), 0x00010001);
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = AddDots<Form::kWide>(hn::Zero(Ints()), sums[r][v], ones);
        }
      }
      Centre<false>(headers, zero_points, column);
    }
  }
};

// The totals stay in memory, which leaves the registers to the sums: each is touched once for a whole run.
template <Form kForm, int kBits, int kRows, int kRun>
HWY_NOINLINE void MultiplyRuns(const NBitsLayout& description, const std::byte* panel, const std::byte* tile,
                               int64_t run, float* HWY_RESTRICT results) {
  constexpr int kVectors = std::min<int>(kRows == 1 ? 4 : 2, kColumns / kLanes);
  using Sums = RunSums<kForm, kBits, kRows, kVectors>;
  constexpr int64_t kChunkCodeBytes = Sums::kChunkWords * kWordBytes;
  const NBitsLayout layout = description;
  const int64_t header_bytes = layout.header_bytes();
  if (kRun > 0) run = kRun;
  const int64_t chunks = run / kChunkSize;
  for (int64_t at = 0; at < kRows * kColumns; at += kLanes) Store(Zeros(), results + at);
  for (int64_t left = layout.blocks(); left > 0; --left) {
    const std::byte* block = panel;
    const std::byte* zero_points = layout.zero_points == ZeroPoints::kMiddle ? nullptr : block + layout.scale_bytes();
    if constexpr (kRows == 1) FetchHeader(block, header_bytes);
    panel += header_bytes;
    for (int64_t done = 0; done < layout.block_size; done += run) {
      const std::byte* data = tile + kRows * sizeof(RunHeader);
      for (int64_t column = 0; column < kColumns; column += kVectors * kLanes) {
        Sums run_sums(tile, zero_points, column);
        constexpr int kUnrolled = std::max<int>(kRun / kChunkSize, 1);
        int64_t chunk = 0;
        do {
          ORTLITE_UNROLL for (int count = 0; count < kUnrolled; ++count, ++chunk) {
            if (kRows == 1 && column == 0) Fetch<kChunkCodeBytes>(panel + chunk * kChunkCodeBytes);
            run_sums.AddChunk(panel + chunk * kChunkCodeBytes + 4 * column, data + chunk * kRows * Sums::kChunkBytes);
          }
        } while (chunk < chunks);
        run_sums.Finish(tile, zero_points, column);
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Vector scales = LoadScales(layout.scale_type, block, column + v * kLanes);
          ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
            const Vector scale = hn::Mul(scales, Splat(Read<float>(tile + r * sizeof(RunHeader))));
            float* total = results + r * kColumns + column + v * kLanes;
            Store(hn::MulAdd(hn::ConvertTo(Floats(), run_sums.sums[r][v]), scale, Load(total)), total);
          }
        }
      }
      panel += chunks * kChunkCodeBytes;
      tile = data + chunks * kRows * Sums::kChunkBytes;
    }
  }
}

// Blocks of 32 are by far the most common, and so short that a loop within them would show.
template <Form kForm, int kBits, int kRows>
void MultiplyQuantized(const NBitsLayout& layout, const std::byte* panel, const std::byte* tile, int64_t run,
                       float* results) {
  if constexpr (kBits > 2 && (kForm != Form::kWide || !HWY_ARCH_X86)) {
    if (run == 32) return MultiplyRuns<kForm, kBits, kRows, 32>(layout, panel, tile, run, results);
  }
  MultiplyRuns<kForm, kBits, kRows, 0>(layout, panel, tile, run, results);
}

// A word's two halves, each below 16 bits that are all ones. One AND then both picks a code and sets an exponent, which
// gives the float base + code without a conversion.
template <int kBits>
class FloatCodes {
 public:
  static constexpr int kCount = 32 / kBits;

  HWY_INLINE explicit FloatCodes(const std::byte* from) {
    const IntVector word = LoadInts(from);
    const IntVector ones = hn::Set(Ints(), ~0xFFFF);
    halves_[0] = Pinned(hn::BitCast(Floats(), hn::Or(word, ones)));
    halves_[1] = Pinned(hn::BitCast(Floats(), hn::Or(hn::ShiftRight<16>(word), ones)));
  }

  // A whole zero point is added to the base exactly, which the compiler does once for a block.
  template <bool kWhole>
  HWY_INLINE Vector Centred(int index, Vector zero) const {
    const int place = index * kBits % 16;
    const IntVector mask = hn::Set(Ints(), (127 + 23 - place) << 23 | ((1 << kBits) - 1) << place);
    const Vector raised = hn::And(halves_[index * kBits / 16], hn::BitCast(Floats(), mask));
    const Vector base = Splat(static_cast<float>(1 << (23 - place)));
    return kWhole ? hn::Sub(raised, hn::Add(base, zero)) : hn::Sub(hn::Sub(raised, base), zero);
  }

 private:
  Vector halves_[2];
};

template <int kBits, bool kWhole>
void MultiplyFloatsAs(const NBitsLayout& description, const std::byte* panel, const float* row,
                      float* HWY_RESTRICT results) {
  constexpr int kCodes = FloatCodes<kBits>::kCount;
  constexpr int kVectors = kRegisters == 32 ? 2 : 1;
  constexpr int kChains = kRegisters == 32 ? 2 : 4;
  const NBitsLayout layout = description;
  const int64_t header_bytes = layout.header_bytes();
  const int64_t words = layout.words();
  for (int64_t at = 0; at < kColumns; at += kLanes) Store(Zeros(), results + at);
  for (int64_t left = layout.blocks(); left > 0; --left) {
    const std::byte* codes = panel + header_bytes;
    FetchHeader(panel, header_bytes);
    for (int64_t column = 0; column < kColumns; column += kVectors * kLanes) {
      Vector zeros[kVectors];
      Vector sums[kVectors][kChains];
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        zeros[v] = LoadZeroPoints(layout, panel, column + v * kLanes);
        ORTLITE_UNROLL for (int chain = 0; chain < kChains; ++chain) sums[v][chain] = Zeros();
      }
      int64_t word = 0;
      do {
        if (column == 0) Fetch<kWordBytes>(codes + word * kWordBytes);
        ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
          const FloatCodes<kBits> weights(codes + word * kWordBytes + 4 * (column + v * kLanes));
          ORTLITE_UNROLL for (int index = 0; index < kCodes; ++index) {
            AddProduct(sums[v][index % kChains], weights.template Centred<kWhole>(index, zeros[v]),
                       Splat(row[word * kCodes + index]));
          }
        }
      } while (++word < words);
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        Vector sum = sums[v][0];
        ORTLITE_UNROLL for (int chain = 1; chain < kChains; ++chain) sum = hn::Add(sum, sums[v][chain]);
        float* total = results + column + v * kLanes;
        Store(hn::MulAdd(sum, LoadScales(layout.scale_type, panel, column + v * kLanes), Load(total)), total);
      }
    }
    panel = codes + words * kWordBytes;
    row += layout.block_size;
  }
}

void MultiplyFloats(const NBitsLayout& layout, const std::byte* panel, const float* row, float* results) {
  const auto multiply = [&]<int kBits>() {
    const bool whole = layout.zero_points != ZeroPoints::kAny;
    (whole ? MultiplyFloatsAs<kBits, true> : MultiplyFloatsAs<kBits, false>)(layout, panel, row, results);
  };
  if (layout.bits == 2) return multiply.template operator()<2>();
  layout.bits == 4 ? multiply.template operator()<4>() : multiply.template operator()<8>();
}

template <int kBits>
void DequantizeAs(const NBitsLayout& description, const std::byte* panels, Range depth, int64_t columns,
                  float* packed) {
  constexpr int kCodes = FloatCodes<kBits>::kCount;
  constexpr int64_t kPanelColumns = kTileVectors * kLanes;
  const NBitsLayout layout = description;
  const int64_t padded = (columns + kLanes - 1) / kLanes * kLanes;
  const int64_t panel_bytes = layout.panel_bytes();
  for (int64_t k = depth.begin, end = 0; k < depth.end; k = end) {
    const int64_t block_index = k / layout.block_size;
    end = std::min((block_index + 1) * layout.block_size, depth.end);
    const int64_t first_word = (k - block_index * layout.block_size) / kCodes;
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t lane = column % kColumns;
      const std::byte* block = panels + column / kColumns * panel_bytes + block_index * layout.block_bytes();
      const Vector scale = LoadScales(layout.scale_type, block, lane);
      const Vector zero = LoadZeroPoints(layout, block, lane);
      const int64_t start = column / kPanelColumns * kPanelColumns;
      const int64_t width = std::min(kPanelColumns, padded - start);
      float* to = packed + start * depth.size() + (k - depth.begin) * width + column - start;
      const std::byte* word = block + layout.header_bytes() + first_word * kWordBytes + 4 * lane;
      for (int64_t left = end - k; left > 0; left -= kCodes, word += kWordBytes, to += kCodes * width) {
        Fetch<kLine>(word);
        const FloatCodes<kBits> codes(word);
        ORTLITE_UNROLL for (int index = 0; index < kCodes; ++index) {
          if (index < left) Store(hn::Mul(codes.template Centred<false>(index, zero), scale), to + index * width);
        }
      }
    }
  }
}

void Dequantize(const NBitsLayout& layout, const std::byte* panels, Range depth, int64_t columns, float* packed) {
  if (layout.bits == 2) return DequantizeAs<2>(layout, panels, depth, columns, packed);
  (layout.bits == 4 ? DequantizeAs<4> : DequantizeAs<8>)(layout, panels, depth, columns, packed);
}

template <Form kForm>
NBitsDots DotsOf(const char* name) {
  constexpr int kElementBits = kForm == Form::kWide ? 16 : 8;
  constexpr int kRows = kRegisters == 32 ? 8 : 4;
  NBitsDots dots{.form = kForm, .name = name, .element_bytes = kElementBits / 8, .tile_rows = kRows};
  dots.multiply_tile = MultiplyQuantized<kForm, kElementBits, kRows>;
  dots.multiply_row[2] = MultiplyQuantized<kForm, 2, 1>;
  dots.multiply_row[4] = MultiplyQuantized<kForm, 4, 1>;
  if constexpr (kForm == Form::kPairs) {
    dots.most_bits = 4;
    dots.longest_run = 32;
  } else {
    dots.multiply_row[8] = MultiplyQuantized<kForm, 8, 1>;
  }
  return dots;
}

NBitsRoutines MakeRoutines([[maybe_unused]] bool dot) {
  NBitsRoutines routines{
      .quantize_row = QuantizeRow, .spread = Spread, .multiply_floats = MultiplyFloats, .dequantize = Dequantize};
  const auto add = [&](const NBitsDots& dots) { routines.all_dots[routines.dots_count++] = dots; };
  if constexpr (kMayHaveDot) {
    if (dot) add(DotsOf<(HWY_ARCH_X86 ? Form::kUnsigned : Form::kSigned)>("dot"));
  }
#if defined(__wasm_relaxed_simd__)
  if (IsExact<Form::kUnsigned>()) add(DotsOf<Form::kUnsigned>("dot"));
  if (IsExact<Form::kSigned>()) add(DotsOf<Form::kSigned>("dot"));
  add(DotsOf<Form::kPairs>("pairs"));  // Its codes have at most 4 bits, for which every engine is exact.
#elif HWY_ARCH_X86
  add(DotsOf<Form::kPairs>("pairs"));
#endif
  add(DotsOf<Form::kWide>("widened"));
  return routines;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include <mutex>

#include "backends/cpu/simd/nbits_routines.h"

namespace ortlite::cpu {

const NBitsRoutines& NBitsRoutinesFor(Isa isa) {
  static std::array<NBitsRoutines, 4> tables;
  static std::array<std::once_flag, 4> filled;
  NBitsRoutines& routines = tables.at(static_cast<size_t>(isa));
  std::call_once(filled.at(static_cast<size_t>(isa)), [&] {
    const DotProduct::Form form = IntegerRoutinesFor(isa).fastest.form;
    const bool has_dot = form == DotProduct::Form::kUnsigned || form == DotProduct::Form::kSigned;
    routines = ORTLITE_FOR_ISA(isa, MakeRoutines)(has_dot);
  });
  return routines;
}

}  // namespace ortlite::cpu
#endif
