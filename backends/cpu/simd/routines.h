// The vector routines of one instruction set. They are the only code that is compiled once for each; the kernels
// that drive them are plain C++. No routine touches memory outside its operands, except where it says "padded".
//
// A pitch is the distance between two rows, lines or points, in elements. In the drawings, a number in brackets is a
// place that holds a zero.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/math/elementwise.h"
#include "ortlite/model.h"

namespace ortlite::cpu {

// A padded array may be read, or written, up to the next multiple of this many floats.
inline constexpr int64_t kMostLanes = 16;
inline constexpr int64_t kMostPanelColumns = 4 * kMostLanes;

// The offset of a position in the padding, which reads as the fill value. It is so low that adding the offsets along
// the other axes, real or not, still gives one that IsFill.
inline constexpr int64_t kFillOffset = -(int64_t{1} << 56);
constexpr bool IsFill(int64_t offset) { return offset < kFillOffset / 2; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The part of an epilogue that is applied while a result is in registers:
//   y = activation(x * scale[column] + bias[column] + addend)
// kClamp limits to [low, high], and kLeaky multiplies negative values by slopes[column]. The arrays are padded.
struct RegisterEpilogue {
  enum class Activation : uint8_t { kNone, kClamp, kLeaky };

  const float* bias = nullptr;  // Optional.
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;
  const float* slopes = nullptr;
  const float* scale = nullptr;  // Optional. The depthwise routines ignore it: their weights are scaled instead.

  // This epilogue for a product that starts at `column`.
  RegisterEpilogue From(int64_t column) const {
    return {bias == nullptr ? nullptr : bias + column,
            activation,
            low,
            high,
            slopes == nullptr ? nullptr : slopes + column,
            scale == nullptr ? nullptr : scale + column};
  }
};

// Rows of consecutive floats, at even distances or at listed offsets.
template <typename Float>
struct RowsOf {
  Float* data = nullptr;
  int64_t pitch = 0;
  const int64_t* offsets = nullptr;

  Float* Row(int64_t row) const { return data + (offsets == nullptr ? row * pitch : offsets[row]); }
  RowsOf From(int64_t column) const { return {data == nullptr ? nullptr : data + column, pitch, offsets}; }
};
using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

// The left operand of a product. For each tap and row it has `depth` consecutive floats, which start at
//   table[tap * pitch + row] + offset   for a convolution, whose rows are output pixels and whose depth is channels;
//   data + row * pitch + offset         for a plain matrix, which has no table and one tap.
struct Gathered {
  const float* const* table = nullptr;
  const float* data = nullptr;
  int64_t pitch = 0;
  int64_t offset = 0;
  int64_t taps = 1;
  int64_t depth = 0;
};

// output = epilogue(a x b + addend). The addend is optional, and may be the output.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  Gathered a;
  const float* b = nullptr;  // Packed as the routine says.
  Rows output;
  ConstRows addend;
  RegisterEpilogue epilogue;

  // What to prefetch while this product runs. None of it changes the result.
  const float* upcoming = nullptr;  // The next product's b.
  int64_t upcoming_floats = 0;
  Range ahead;                // The next product's a, in floats from the start of each row of this one's first tap.
  bool fetch_output = false;  // Whether to prefetch each tile's output and addend before its sums.
};

// A grid for Winograd's transforms: the channels of point p of line l start at data + l * line_pitch + p * point_pitch.
template <typename Float>
struct LinesOf {
  Float* data = nullptr;
  int64_t line_pitch = 0;
  int64_t point_pitch = 0;
};
using Lines = LinesOf<float>;
using ConstLines = LinesOf<const float>;

// Winograd's products, one for each of `count` points p and without an epilogue: output[p] = a[p] x b[p]. The lines of
// a and of the output are their rows. b[p] is the packed matrix (gemm/gemm.h) at b + p * b_pitch.
struct PlainProducts {
  int64_t count = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;  // A multiple of the lanes.
  ConstLines a;
  const float* b = nullptr;
  int64_t b_pitch = 0;
  Lines output;
  bool accumulate = false;  // Whether to add to the output.
  bool far = false;         // Whether a and the output lie beyond the second-level cache.

  // During product p, `upcoming_floats` from upcoming[p] on are prefetched. If this is null, what follows b[p] is.
  const float* const* upcoming = nullptr;
  int64_t upcoming_floats = 0;
};

// y = activation((x - centre) * scale + bias). The arrays are by channel, and padded.
struct Affine {
  const float* centre = nullptr;  // Optional together with the scale.
  const float* scale = nullptr;
  RegisterEpilogue epilogue;

  Affine From(int64_t column) const {
    if (scale == nullptr) return {nullptr, nullptr, epilogue.From(column)};
    return {centre + column, scale + column, epilogue.From(column)};
  }
};

// One tile of a convolution's input: point p of line l is at data + line_offsets[l] + point_offsets[p], or `fill`.
struct TileSource {
  const float* data = nullptr;
  const int64_t* line_offsets = nullptr;
  const int64_t* point_offsets = nullptr;
  const float* fill = nullptr;
  const Affine* prologue = nullptr;  // Optional; not applied to the fill.
  int64_t ahead = 0;                 // Each load prefetches this many floats further on, for a later tile.

  // A pixel's energy is the sum over the channels of gain * value^2, after the prologue. The gains are padded.
  const float* gains = nullptr;
  float* line_energies = nullptr;  // Optional: receives a vector for each line, whose lanes add up to its energy.
};

// One tile of a convolution's output, of which only the first `points` points of each line exist.
struct TileTarget {
  Lines output;
  ConstLines addend;
  int points = 0;
  RegisterEpilogue epilogue;
  int64_t output_ahead = 0;  // How many floats further on to prefetch, for a later tile.
  int64_t addend_ahead = 0;
  int last_points = points;  // Takes the place of `points` in the last line.
};

// The limits of a Winograd tile along one axis.
inline constexpr int kMostPoints = 8;
inline constexpr int kMostTaps = 5;

// How many neighbouring outputs a sliding routine sums at once. Beside seven taps and an input, they fit 16 registers.
inline constexpr int kSlidingOutputs = 7;

// Winograd's transforms along one axis (toom_cook.h), each applied to `lines` lines, whose channels are padded. A
// tile's first pass gathers from the convolution's input, its last scatters to the output, and all others `apply`.
struct InputTransform {
  // Returns the energy of all that it read.
  float (*gather)(const TileSource& from, const Lines& to, int64_t lines, int64_t channels) = nullptr;
  void (*apply)(const ConstLines& from, const Lines& to, int64_t lines, int64_t channels) = nullptr;
};
struct OutputTransform {
  void (*apply)(const ConstLines& from, const Lines& to, int64_t lines, int64_t channels) = nullptr;
  // Returns whether every transformed value was finite.
  bool (*scatter)(const ConstLines& from, const TileTarget& to, int64_t lines, int64_t channels) = nullptr;
};

// The taps of many filters along their last axis, with one array for each tap and one element for each filter. The
// transform along the axis before is done on the way: tap[t][i] is the sum over the terms of factor * taps[t][i].
struct FilterLine {
  struct Term {
    float factor = 0;
    std::array<const float*, kMostTaps> taps = {};  // Null stands for zeros.
  };

  int count = 0;
  std::array<Term, kMostTaps> terms;
};
// Transforms the elements `part` of the taps, which are whole vectors, into one row for each of Winograd's points.
using FilterTransform = void (*)(const FilterLine& from, Range part, const Rows& to);

// An argument of an element-wise function: element i is at data[i & mask]. A scalar has mask 0, and is padded with
// copies of itself.
struct Stream {
  const float* data = nullptr;
  int64_t mask = -1;
};

// A copied row is a list of pieces, such as a left border, the middle and a right border. Each has `units` units that
// follow each other in the output. A unit is a run of bytes that is contiguous on both sides.
struct RowPiece {
  int64_t source = 0;  // In bytes from the row's source; kFillOffset for the fill value.
  int64_t step = 0;    // In bytes, between the sources of two units.
  int64_t units = 0;
};

struct RowCopy {
  const RowPiece* pieces = nullptr;
  int64_t piece_count = 0;
  int64_t unit_bytes = 0;
  int64_t row_bytes = 0;
  const std::byte* fill = nullptr;  // The fill value, repeated over 64 bytes.
};

struct Moments {
  double mean = 0;
  double squares = 0;  // The sum of squared distances from the mean.
};

// The exponentials of a softmax come times this, so that even those of denormal probabilities are normal numbers.
inline constexpr int kWeightExponent = 26;
inline constexpr float kWeightScale = 1 << kWeightExponent;

// z = input * scale + each of the masks. The output may be the input.
struct Scores {
  static constexpr int kMostMasks = 3;

  int64_t rows = 0;
  int64_t columns = 0;
  ConstRows input;
  Rows output;
  float scale = 1;
  int mask_count = 0;
  std::array<ConstRows, kMostMasks> masks = {};
};

// A chunk of a softmax's scores, with a row for each key and a lane for each query of one panel. Rows are whole
// vectors.
struct LaneScores {
  struct Mask {
    const float* data = nullptr;
    int64_t pitch = 0;
    bool uniform = false;  // One value in each row, for all queries.
  };

  float* data = nullptr;
  int64_t keys = 0;
  int64_t queries = 0;
  float scale = 1;
  int mask_count = 0;
  std::array<Mask, Scores::kMostMasks> masks = {};

  // What the earlier chunks left: each query's maximum, which starts as the lowest finite number, the sum of its
  // weights, and rows of weighted values. The sums are scaled to match the new maximum.
  float* largest = nullptr;
  float* sums = nullptr;
  float* blends = nullptr;
  int64_t blend_rows = 0;
};

enum class Combination : uint8_t { kSum, kMax, kMin, kSumOfSquares };  // The last is for combine_taps alone.

// Beside a float32 sum this large, squares that have vanished do not matter.
inline constexpr float kLeastSafeSquares = 1e-28F;

// Whether a norm's factor, 1 / sqrt(variance + epsilon), comes from squares that float32 could hold. NaN does not.
constexpr bool IsSafeFactor(double factor) { return factor > 1e-19 && factor < 1e14; }

// For each row, the sum of a[row][term] * b[row][term] over at most Routines::kShortRow terms, divided by `divisor`.
struct ProductSums {
  struct Factor {
    const float* data = nullptr;
    int64_t row_pitch = 0;
    int64_t term_pitch = 0;
  };

  Factor a;
  Factor b;
  int64_t terms = 0;
  float divisor = 1;
};

// How a grid's coordinates, from -1 to 1, find their elements in an image whose offsets fit 32 bits.
struct BilinearRule {
  struct Axis {
    int32_t size = 0;  // Below 2^24, so that float32 counts it exactly.
    int32_t pitch = 0;
  };

  Axis x;
  Axis y;
  bool align_corners = false;
  bool clamps = false;  // Whether the outer elements go on beyond the ends, and not zeros.
};

// The four pixels around each sampled point, as [corner][point]. All offsets lie in the image, also those that only
// fill up the last vector.
struct Corners {
  static constexpr int64_t kMostPoints = 4 * kMostLanes;

  std::array<std::array<int32_t, kMostPoints>, 4> offsets;
  std::array<std::array<float, kMostPoints>, 4> weights;
};
static_assert(sizeof(Corners) == Corners::kMostPoints * 4 * (sizeof(int32_t) + sizeof(float)));

struct Routines {
  int64_t lanes = 0;  // Floats in a vector.

  // The GEMM's register tile has tile_rows x panel_columns sums.
  int64_t panel_columns = 0;
  int64_t tile_rows = 0;

  // A product of up to panel_columns columns. b is one panel (gemm/panels.h), with a row for each tap and depth.
  void (*multiply_panel)(const Product& product) = nullptr;

  // One row without a table, times kRowVectors vectors of columns in whole panels that lie `panel_pitch` apart. It has
  // the bits of multiply_panel, in which a single row would leave too few sums to hide the latency of each.
  static constexpr int kRowVectors = 8;
  void (*multiply_row)(const Product& product, int64_t panel_pitch) = nullptr;

  void (*multiply_plain)(const PlainProducts& products) = nullptr;

  // A convolution with up to 4 output channels, by dot products along the depth. Like all that follow, it needs a
  // table. b is [tap][vector of the depth][column][lane]. Places in memory for 4 lanes, depth 6 and 2 columns:
  //   depth              0  1  2  3 |  4  5
  //   tap 0, column 0    0  1  2  3 |  8  9 (10) (11)
  //          column 1    4  5  6  7 | 12 13 (14) (15)    Tap 1 starts at 16.
  void (*multiply_narrow)(const Product& product) = nullptr;

  // A grouped convolution whose groups have a.depth inputs and as many outputs: a power of two, from 2 to lanes.
  // b is [vector of columns][tap][turn][lane], and in each turn lane i holds the weight from input i to output
  // i ^ turn. One tap for 4 lanes and groups of 2, with i>o for the weight from input i to output o:
  //   turn 0    0>0 1>1 | 2>2 3>3
  //   turn 1    0>1 1>0 | 2>3 3>2
  void (*multiply_square_groups)(const Product& product) = nullptr;

  // A grouped convolution whose groups have a.depth inputs and `group_columns` outputs. A bundle is as many groups as
  // have both their inputs and their outputs in one vector, and b is [bundle][tap][depth][lane]. One tap for 8 lanes
  // and groups of 2 inputs and 3 outputs:
  //   depth 0    0>0 0>1 0>2 | 2>3 2>4 2>5 | (0) (0)
  //   depth 1    1>0 1>1 1>2 | 3>3 3>4 3>5 | (0) (0)
  void (*multiply_spread_groups)(const Product& product, int64_t group_columns) = nullptr;

  // A depthwise convolution: column c comes from depth c alone. b is [tap][column], in whole vectors. Places in memory
  // for 4 lanes and 6 columns:
  //   tap 0    0  1  2  3 |  4  5  (6)  (7)
  //   tap 1    8  9 10 11 | 12 13 (14) (15)
  void (*multiply_depthwise)(const Product& product) = nullptr;

  // A sliding routine computes one line of the output, and loads each input once for all windows that hold it. `taps`
  // is the kernel's width, and a.taps the number of input lines under it. The table is [input line][input], with enough
  // entries for whole tiles of outputs. The rows of the output lie at even distances.
  using Slide = void (*)(const Product& product, int64_t taps);

  // Indexed by the stride. Its tiles have kSlidingOutputs outputs, and b is that of multiply_depthwise.
  std::array<Slide, 3> slide_depthwise = {};

  // Up to 4 output channels at stride 1, in tiles of 2 * kSlidingOutputs. Indexed by `taps`, and null for unusual ones.
  // b is [column][input line][vector of the depth][tap][lane]. The first line's places for 4 lanes, depth 6 and 3 taps:
  //   depth    0  1  2  3 |  4  5
  //   tap 0    0  1  2  3 | 12 13 (14) (15)
  //   tap 1    4  5  6  7 | 16 17 (18) (19)
  //   tap 2    8  9 10 11 | 20 21 (22) (23)
  std::array<Slide, 10> slide_narrow = {};

  // Does `rounds` rounds of multiply-adds in registers, and returns how many floating-point operations that was.
  int64_t (*exercise)(int64_t rounds) = nullptr;

  // Winograd's transforms, indexed as [points], [points][outputs] and [points][taps].
  std::array<InputTransform, kMostPoints + 1> input_transforms;
  std::array<std::array<OutputTransform, kMostPoints>, kMostPoints + 1> output_transforms;
  std::array<std::array<FilterTransform, kMostTaps + 1>, kMostPoints + 1> filter_transforms = {};

  // Whether each pixel of the tile has at least the energy `least`. It reads no more channels than it must.
  bool (*energies_reach)(const TileSource& from, int64_t lines, int points, int64_t channels, float least) = nullptr;
  // The energies of the pixels at from.data + offsets[i]. Returns whether any value is not zero.
  bool (*pixel_energies)(const TileSource& from, const int64_t* offsets, int64_t pixels, int64_t channels,
                         float* energies) = nullptr;

  // An activation or an arithmetic function of `count` elements. The output may be one of the arguments.
  void (*apply)(Function function, float alpha, float beta, const Stream* arguments, float* output,
                int64_t count) = nullptr;
  // x * function(x), for kSigmoid and kHardSigmoid.
  void (*apply_gate)(Function function, float alpha, float beta, const Stream* arguments, float* output,
                     int64_t count) = nullptr;
  // From bools to the floats 0 and 1.
  void (*widen_flags)(const uint8_t* from, float* to, int64_t count) = nullptr;
  void (*widen_float16)(const uint16_t* from, float* to, int64_t count) = nullptr;

  // output = affine(input) with an optional addend, for each row.
  void (*affine_rows)(const ConstRows& input, const ConstRows& addend, const Rows& output, int64_t rows,
                      int64_t columns, const Affine& affine) = nullptr;
  // affine_rows for one row, whose input becomes (input - mean) * factor first. affine.centre is unused.
  void (*standardize_row)(const float* input, const float* addend, float* output, int64_t columns, float mean,
                          float factor, const Affine& affine) = nullptr;
  void (*row_moments)(const float* input, int64_t rows, int64_t columns, Moments* moments) = nullptr;
  // For each column, the sums of d and of d * d, with d = input[row] - input[0]. The sums are padded.
  void (*column_sums)(const ConstRows& input, int64_t rows, int64_t columns, float* sums, float* squares) = nullptr;
  // output = exp(z - max z) * kWeightScale, with each row's sum and maximum. Where the softmax is NaN, so is the sum,
  // and the output is unspecified.
  void (*exp_rows)(const Scores& scores, float* sums, float* largest) = nullptr;
  // The same in place. Where the softmax is NaN, the sum is NaN or stays 0.
  void (*exp_lanes)(const LaneScores& scores) = nullptr;
  // Multiplies each column of a dense panel of whole vectors by its factor.
  void (*scale_lanes)(const float* factors, float* data, int64_t rows, int64_t columns) = nullptr;
  // The sum, maximum or minimum of a row.
  double (*combine_row)(Combination how, const float* input, int64_t count) = nullptr;
  // For each column, the first row with its maximum or minimum, or with a NaN.
  void (*find_extremes)(Combination how, const ConstRows& input, int64_t rows, int64_t columns,
                        int64_t* indices) = nullptr;

  // For dense rows of up to kShortRow columns, whose results each take a lane. They sum in float32 alone.
  static constexpr int64_t kShortRow = 1024;
  // A layer norm of at most 32 rows. It skips those that fail IsSafeFactor, and returns a bit for each of them.
  uint32_t (*standardize_short_rows)(const float* input, const float* addend, float* output, int64_t rows,
                                     int64_t columns, bool centred, float epsilon, const Affine& affine) = nullptr;
  void (*combine_short_rows)(Combination how, const float* input, int64_t rows, int64_t columns,
                             float* output) = nullptr;
  // Sums of squares, or their roots. Returns false if a square may have overflowed or vanished.
  bool (*square_short_rows)(const float* input, int64_t rows, int64_t columns, bool root, float* output) = nullptr;
  // ProductSums whose terms are consecutive in both factors: one dot product for each row.
  void (*dot_rows)(const ProductSums& sums, float* output, int64_t rows) = nullptr;
  // ProductSums for `columns` consecutive columns of a at once. b has the same columns, or one number for them all.
  void (*weigh_rows)(const ProductSums& sums, bool b_has_columns, const Rows& output, int64_t rows,
                     int64_t columns) = nullptr;

  // Pooling: each row's taps are combined, and a sum is divided by divisors[row] unless that is null. Needs a table.
  void (*combine_taps)(Combination how, const Gathered& input, const float* divisors, const Rows& output,
                       int64_t rows) = nullptr;
  // For each row, the sum over its taps of weights[row][tap] times the run at input + offsets[row][tap].
  // Taps of weight 0 add nothing, but must lie in the input.
  void (*interpolate)(const float* input, const int64_t* offsets, const float* weights, int64_t taps,
                      const Rows& output, int64_t rows, int64_t columns) = nullptr;

  // Bilinear sampling. The grid has x and then y for each point. The corners are then blended for all channels of an
  // image with channels last, or for one plane of a row-major one.
  void (*find_corners)(const BilinearRule& rule, const float* grid, int64_t points, Corners& corners) = nullptr;
  void (*blend_corner_runs)(const Corners& corners, const float* image, const Rows& output, int64_t points,
                            int64_t channels) = nullptr;
  void (*blend_corners_of_plane)(const Corners& corners, const float* plane, float* output, int64_t points) = nullptr;

  // A null source gives a whole row of fill.
  void (*copy_rows)(const RowCopy& copy, const std::byte* const* sources, int64_t rows, std::byte* output,
                    int64_t output_pitch) = nullptr;
  // to[c * to_pitch + r] = from[r * from_pitch + c], for elements of four bytes.
  void (*transpose)(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
                    int64_t columns) = nullptr;
  // Copies whole cache lines to an aligned place, past the caches. finish_streaming() makes them visible.
  void (*stream_lines)(const std::byte* from, std::byte* to, int64_t bytes) = nullptr;
  void (*finish_streaming)() = nullptr;
};

// `isa` is one of AvailableIsas().
const Routines& RoutinesFor(Isa isa);

// Each sets the routines of the source file that it is named after.
void AddGemmRoutines(Isa isa, Routines& routines);
void AddConvDepthwiseRoutines(Isa isa, Routines& routines);
void AddConvGroupsRoutines(Isa isa, Routines& routines);
void AddConvNarrowRoutines(Isa isa, Routines& routines);
void AddWinogradRoutines(Isa isa, Routines& routines);
void AddElementwiseRoutines(Isa isa, Routines& routines);
void AddReduceRoutines(Isa isa, Routines& routines);
void AddSoftmaxRoutines(Isa isa, Routines& routines);
void AddSampleBilinearRoutines(Isa isa, Routines& routines);
void AddCopyRoutines(Isa isa, Routines& routines);

}  // namespace ortlite::cpu
