// The vector routines of one instruction set. They are the only code that is compiled once for each; the kernels
// that drive them are plain C++. No routine touches memory outside its operands, except where it says "padded".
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

// Offsets this low, and sums of a few of them with real offsets, stand for the fill value.
inline constexpr int64_t kFillOffset = -(int64_t{1} << 56);
constexpr bool IsFill(int64_t offset) { return offset < kFillOffset / 2; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The part of an epilogue that is applied while a result is in registers:
//   y = activation(x * scale + bias + addend)
struct RegisterEpilogue {
  enum class Activation : uint8_t { kNone, kClamp, kLeaky };

  const float* bias = nullptr;  // By column; padded; optional.
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;
  const float* slopes = nullptr;  // By column; padded.
  const float* scale = nullptr;   // The same, and optional. Only for products that are not depthwise.

  // The same for the columns from `column` on.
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

// For each tap and row, `depth` consecutive floats: at table[tap * pitch + row] + offset, or, without a table and so
// with one tap, at data + row * pitch + offset.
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
  const float* b = nullptr;
  Rows output;
  ConstRows addend;
  RegisterEpilogue epilogue;

  // What to fetch into the cache meanwhile.
  const float* upcoming = nullptr;  // The next b.
  int64_t upcoming_floats = 0;
  Range ahead;  // The next a, in floats from the start of each row of the first tap.
  bool fetch_output = false;
};

// Lines of points, each point a run of channels.
template <typename Float>
struct LinesOf {
  Float* data = nullptr;
  int64_t line_pitch = 0;
  int64_t point_pitch = 0;
};
using Lines = LinesOf<float>;
using ConstLines = LinesOf<const float>;

// output = a x b for each of `count` points, whose rows are lines. Each b is a packed matrix (see gemm.h).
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

  // What to fetch into the cache meanwhile: an array during each product, or without any, what follows each b.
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
  int64_t ahead = 0;                 // From each point to memory that a later tile will need.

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
  int64_t output_ahead = 0;  // As in TileSource.
  int64_t addend_ahead = 0;
  int last_points = points;  // Of the last line.
};

inline constexpr int kMostPoints = 8;
inline constexpr int kMostTaps = 5;
inline constexpr int kSlidingOutputs = 7;  // With seven taps and an input, that many sums fit in 16 registers.

// One-dimensional Toom-Cook transforms, each applied to `lines` lines. Lines and ConstLines are padded.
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

// Many filters along one axis, side by side: each tap is an array, the sum over the terms of a factor times theirs.
struct FilterLine {
  struct Term {
    float factor = 0;
    std::array<const float*, kMostTaps> taps = {};  // Null stands for zeros.
  };

  int count = 0;
  std::array<Term, kMostTaps> terms;
};
// Writes a row for each point, from the whole vectors `part` of each tap.
using FilterTransform = void (*)(const FilterLine& from, Range part, const Rows& to);

// An argument of an element-wise function: element i is at data[i & mask]. A scalar has mask 0, and is padded with
// copies of itself.
struct Stream {
  const float* data = nullptr;
  int64_t mask = -1;
};

// Part of a copied row: `units` units that follow each other in the output.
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

// Sums of a * b over at most Routines::kShortRow terms, each then divided by `divisor`.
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

// By corner and point. All offsets lie in the image, up to the end of the last vector.
struct Corners {
  static constexpr int64_t kMostPoints = 4 * kMostLanes;

  std::array<std::array<int32_t, kMostPoints>, 4> offsets;
  std::array<std::array<float, kMostPoints>, 4> weights;
};

struct Routines {
  int64_t lanes = 0;
  int64_t panel_columns = 0;  // The width of the GEMM's register tile...
  int64_t tile_rows = 0;      // ...and its height.

  // Up to panel_columns columns. b is [tap][depth][columns rounded up to lanes].
  void (*multiply_panel)(const Product& product) = nullptr;
  // One row without a table, times kRowVectors vectors of columns in whole panels that lie `panel_pitch` apart. The
  // sums are those of multiply_panel, in which so few would each wait for itself.
  static constexpr int kRowVectors = 8;
  void (*multiply_row)(const Product& product, int64_t panel_pitch) = nullptr;
  // For many small products that lie in the cache.
  void (*multiply_plain)(const PlainProducts& products) = nullptr;
  // Up to 4 columns, by dot products; needs a table. b is [tap][depth / lanes, rounded up][column][lane].
  void (*multiply_narrow)(const Product& product) = nullptr;
  // Column c comes from the depths of its group, which is a.depth wide: a power of two, from 2 to lanes. Needs a table.
  // b is [columns / lanes, rounded up][tap][turn][lane], for the way from depth d to column d ^ turn.
  void (*multiply_square_groups)(const Product& product) = nullptr;
  // The same for groups of any depth and number of columns, in bundles of as many as a vector holds of the larger.
  // b is [bundle][tap][depth][lane].
  void (*multiply_spread_groups)(const Product& product, int64_t group_columns) = nullptr;
  // Column c comes from depth c alone; needs a table. b is [tap][columns rounded up to lanes].
  void (*multiply_depthwise)(const Product& product) = nullptr;
  // The same along one line of the output, whose rows lie evenly; by stride, and with `taps` along the line.
  // The table is [input line][input], as long as whole tiles need it. b is [input line][tap][columns rounded up].
  using Slide = void (*)(const Product& product, int64_t taps);
  std::array<Slide, 3> slide_depthwise = {};
  // The same for multiply_narrow, at stride 1 and in tiles of 2 * kSlidingOutputs; by taps, and null for most.
  // b is [column][input line][depth / lanes, rounded up][tap][lane].
  std::array<Slide, 10> slide_narrow = {};
  // Does `rounds` rounds of multiply-adds in registers, and returns how many floating-point operations that was.
  int64_t (*exercise)(int64_t rounds) = nullptr;

  std::array<InputTransform, kMostPoints + 1> input_transforms;                             // By points.
  std::array<std::array<OutputTransform, kMostPoints>, kMostPoints + 1> output_transforms;  // By points and outputs.

  // Whether each pixel has at least that energy. It reads no more channels than it must.
  bool (*energies_reach)(const TileSource& from, int64_t lines, int points, int64_t channels, float least) = nullptr;
  // Of the pixels at `offsets`, which take the place of the source's own. Returns whether any value is not zero.
  bool (*pixel_energies)(const TileSource& from, const int64_t* offsets, int64_t pixels, int64_t channels,
                         float* energies) = nullptr;

  std::array<std::array<FilterTransform, kMostTaps + 1>, kMostPoints + 1> filter_transforms =
      {};  // By points and taps.

  // The output may be one of the arguments.
  void (*apply)(Function function, float alpha, float beta, const Stream* arguments, float* output,
                int64_t count) = nullptr;
  // x * function(x), for kSigmoid and kHardSigmoid.
  void (*apply_gate)(Function function, float alpha, float beta, const Stream* arguments, float* output,
                     int64_t count) = nullptr;
  // Fills each row of a dense and padded output with from[row * pitch].
  void (*spread)(const float* from, int64_t pitch, float* output, int64_t rows, int64_t columns) = nullptr;
  // Between bools and the floats 0 and 1.
  void (*widen_flags)(const uint8_t* from, float* to, int64_t count) = nullptr;
  void (*narrow_flags)(const float* from, uint8_t* to, int64_t count) = nullptr;
  void (*widen_float16)(const uint16_t* from, float* to, int64_t count) = nullptr;

  // output = affine(input) with an optional addend, for each row.
  void (*affine_rows)(const ConstRows& input, const ConstRows& addend, const Rows& output, int64_t rows,
                      int64_t columns, const Affine& affine) = nullptr;
  // The same for one row, which is standardized first. affine.centre is unused.
  void (*standardize_row)(const float* input, const float* addend, float* output, int64_t columns, float mean,
                          float factor, const Affine& affine) = nullptr;
  void (*row_moments)(const float* input, int64_t rows, int64_t columns, Moments* moments) = nullptr;
  // For each column, the sums of d and of d * d, with d the distance from the first row. The sums are padded.
  void (*column_sums)(const ConstRows& input, int64_t rows, int64_t columns, float* sums, float* squares) = nullptr;
  // output = exp(z - max z) * kWeightScale, with each row's sum and maximum. Where the softmax is NaN, so is the sum,
  // and the output is unspecified.
  void (*exp_rows)(const Scores& scores, float* sums, float* largest) = nullptr;
  // The same in place. Where the softmax is NaN, the sum is NaN or stays 0.
  void (*exp_lanes)(const LaneScores& scores) = nullptr;
  // Multiplies each column of a dense panel of whole vectors by its factor.
  void (*scale_lanes)(const float* factors, float* data, int64_t rows, int64_t columns) = nullptr;
  double (*combine_row)(Combination how, const float* input, int64_t count) = nullptr;
  // For each column, the first row with its maximum or minimum, or with a NaN.
  void (*find_extremes)(Combination how, const ConstRows& input, int64_t rows, int64_t columns,
                        int64_t* indices) = nullptr;

  // For dense rows of up to kShortRow columns, whose results each take a lane. They sum in float32 alone.
  static constexpr int64_t kShortRow = 1024;
  // Of at most 32 rows. It leaves those alone whose factor is not safe, and returns a bit for each of them.
  uint32_t (*standardize_short_rows)(const float* input, const float* addend, float* output, int64_t rows,
                                     int64_t columns, bool centred, float epsilon, const Affine& affine) = nullptr;
  void (*combine_short_rows)(Combination how, const float* input, int64_t rows, int64_t columns,
                             float* output) = nullptr;
  // Sums of squares, or their roots. Returns false if a square may have overflowed or vanished.
  bool (*square_short_rows)(const float* input, int64_t rows, int64_t columns, bool root, float* output) = nullptr;
  // One result for each row, whose terms are consecutive in both factors.
  void (*dot_rows)(const ProductSums& sums, float* output, int64_t rows) = nullptr;
  // Each term of a is a run of columns. So is each of b, or else it is one number for all of them.
  void (*weigh_rows)(const ProductSums& sums, bool b_has_columns, const Rows& output, int64_t rows,
                     int64_t columns) = nullptr;

  // For each row, the taps combined. A sum is divided by divisors[row] if there are divisors. Needs a table.
  void (*combine_taps)(Combination how, const Gathered& input, const float* divisors, const Rows& output,
                       int64_t rows) = nullptr;
  // For each row, the sum over its taps of weights[row][tap] times the run at input + offsets[row][tap].
  // Taps of weight 0 add nothing, but must lie in the input.
  void (*interpolate)(const float* input, const int64_t* offsets, const float* weights, int64_t taps,
                      const Rows& output, int64_t rows, int64_t columns) = nullptr;

  // The grid has x and then y for each point.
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

// Each source file of this folder sets its own.
void AddProductRoutines(Isa isa, Routines& routines);
void AddThinProductRoutines(Isa isa, Routines& routines);
void AddGroupProductRoutines(Isa isa, Routines& routines);
void AddTransformRoutines(Isa isa, Routines& routines);
void AddElementwiseRoutines(Isa isa, Routines& routines);
void AddRowRoutines(Isa isa, Routines& routines);
void AddScoreRoutines(Isa isa, Routines& routines);
void AddBilinearRoutines(Isa isa, Routines& routines);
void AddCopyRoutines(Isa isa, Routines& routines);

}  // namespace ortlite::cpu
