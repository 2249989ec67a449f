// The register-tiled GEMM, and its two relatives for few output channels and for depthwise convolution.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 6;
constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int64_t kLineFloats = 16;
constexpr int kRound = 4;  // Steps along the depth in one pass of the innermost loop.

// Walks through the memory that the next product starts with, a little in each round of this one.
struct Prefetcher {
  const float* next;
  int64_t step;
};

HWY_NOINLINE void FinishPartialTile(const Product& product, const float* sums, int64_t first_row, int rows, int vectors) {
  for (int row = 0; row < rows; ++row) {
    const float* addend = product.addend.data == nullptr ? nullptr : product.addend.Row(first_row + row);
    for (int vector = 0; vector < vectors; ++vector) {
      FinishAndStore(Load(sums + (vector * rows + row) * kLanes), product.finish, addend,
                     product.output.Row(first_row + row), vector * kLanes, product.columns);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void FinishTile(Vector (&sums)[kVectors][kRows], const Product& product, int64_t first_row) {
  if (HWY_UNLIKELY(product.columns != kVectors * kLanes)) {
    float spilled[kVectors * kRows * kLanes];
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) Store(sums[v][r], spilled + (v * kRows + r) * kLanes);
    }
    return FinishPartialTile(product, spilled, first_row, kRows, kVectors);
  }
  if (product.finish.bias != nullptr) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vector bias = Load(product.finish.bias + v * kLanes);
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[v][r] = hn::Add(sums[v][r], bias);
    }
  }
  if (const ConstRows addend = product.addend; addend.data != nullptr) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* row = addend.Row(first_row + r);
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = hn::Add(sums[v][r], Load(row + v * kLanes));
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) ActivateAll(sums[v], product.finish, v * kLanes);
  const Rows output = product.output;
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    float* row = output.Row(first_row + r);
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v][r], row + v * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(Vector (&sums)[kVectors][kRows], const float* const (&a)[kRows], int64_t k, const float* b) {
  Vector weights[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Load(b + v * kLanes);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vector value = Splat(a[r][k]);
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = Pinned(hn::MulAdd(value, weights[v], sums[v][r]));
  }
}

template <int kRows, int kVectors>
HWY_INLINE void FetchRows(const ConstRows& rows, int64_t first_row) {
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const float* row = rows.Row(first_row + r);
    ORTLITE_UNROLL for (int i = 0; i < kVectors * kLanes; i += kLineFloats) __builtin_prefetch(row + i);
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const Product& product, int64_t row, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Gathered& from = product.a;
  const float* a[kRows];
  const float* const* table = from.table;
  if (table != nullptr) {
    table += row;
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[r];
  } else {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = r == 0 ? from.data + row * from.pitch : a[r - 1] + from.pitch;
  }
  for (int64_t i = product.ahead.begin; i < product.ahead.end; i += kLineFloats) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) __builtin_prefetch(a[r] + i, 0, 2);
  }
  if (product.fetch_output) {
    FetchRows<kRows, kVectors>({product.output.data, product.output.pitch, product.output.offsets}, row);
    if (product.addend.data != nullptr && product.addend.data != product.output.data) FetchRows<kRows, kVectors>(product.addend, row);
  }

  Vector sums[kVectors][kRows];
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = Zeros();
  }
  const float* upcoming = prefetcher.next;
  const float* b = product.b;
  for (int64_t taps = from.taps;;) {
    int64_t k = from.offset;
    for (const int64_t end = k + (from.depth & -kRound); k < end; k += kRound, b += kRound * kWidth) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += prefetcher.step;
      ORTLITE_UNROLL for (int i = 0; i < kRound; ++i) AddOuterProduct(sums, a, k + i, b + i * kWidth);
    }
    for (; k < from.offset + from.depth; ++k, b += kWidth) AddOuterProduct(sums, a, k, b);
    if (--taps == 0) break;
    table += from.pitch;
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[r];
  }
  prefetcher.next = upcoming;
  FinishTile(sums, product, row);
}

// `tiles` tiles of one height, from `row` on.
template <int kVectors, int kRows = kTileRows>
HWY_INLINE void MultiplyTilesOfHeight(int64_t height, const Product& product, int64_t row, int64_t tiles, Prefetcher& prefetcher) {
  if (height == kRows) {
    for (; tiles > 0; --tiles, row += kRows) MultiplyTile<kRows, kVectors>(product, row, prefetcher);
  } else if constexpr (kRows > 1) {
    MultiplyTilesOfHeight<kVectors, kRows - 1>(height, product, row, tiles, prefetcher);
  }
}

// Tiles of nearly equal heights, as a low one has too few sums to hide the latency of each.
struct TileHeights {
  explicit TileHeights(int64_t rows) : tiles((rows + kTileRows - 1) / kTileRows) {
    height = tiles * kTileRows - rows <= tiles ? kTileRows : (rows + tiles - 1) / tiles;
    full_tiles = rows - tiles * (height - 1);
  }

  int64_t tiles;
  int64_t height;
  int64_t full_tiles;  // The others have one row less.
};

// Spreads the fetching of `floats` over `rounds`.
HWY_INLINE int64_t FetchStep(int64_t floats, int64_t rounds) {
  int64_t step = kLineFloats;
  while (step * rounds >= 2 * floats && step > 1) step /= 2;
  return step;
}

template <int kVectors = kTileVectors>
void MultiplyPanel(const Product& product) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kLanes) return MultiplyPanel<kVectors - 1>(product);
  }
  const TileHeights cut(product.rows);
  Prefetcher prefetcher{product.b, 0};
  if (product.upcoming != nullptr) {
    prefetcher = {product.upcoming, FetchStep(product.upcoming_floats, cut.tiles * product.a.taps * (product.a.depth / kRound))};
  }
  MultiplyTilesOfHeight<kVectors>(cut.height, product, 0, cut.full_tiles, prefetcher);
  MultiplyTilesOfHeight<kVectors>(cut.height - 1, product, cut.full_tiles * cut.height, cut.tiles - cut.full_tiles, prefetcher);
}

// One panel of a plain product. Its tiles are so short that a call and the tests of a Product would show.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyPlainTiles(const PlainProducts& products, const float* from, const float* panel, float* to,
                                     int64_t tiles, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* upcoming = prefetcher.next;
  for (; tiles > 0; --tiles) {
    const float* a[kRows];
    Vector sums[kVectors][kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r, from += products.a.line_pitch) {
      a[r] = Opaque(from);
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = Zeros();
    }
    const float* b = panel;
    for (int64_t k = 0; k < products.depth; k += kRound, b += kRound * kWidth) {
      __builtin_prefetch(upcoming);
      upcoming += prefetcher.step;
      ORTLITE_UNROLL for (int i = 0; i < kRound; ++i) AddOuterProduct(sums, a, k + i, b + i * kWidth);
    }
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r, to = Opaque(to + products.output.line_pitch)) {
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v][r], to + v * kLanes);
    }
  }
  prefetcher.next = upcoming;
}

using PlainTiles = void (*)(const PlainProducts&, const float*, const float*, float*, int64_t, Prefetcher&);

template <int kRows = kTileRows, int kVectors = kTileVectors>
PlainTiles PlainTilesFor(int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return PlainTilesFor<kRows - 1, kVectors>(rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return PlainTilesFor<kRows, kVectors - 1>(rows, vectors);
  }
  return MultiplyPlainTiles<kRows, kVectors>;
}

void MultiplyPlain(const PlainProducts& products) {
  constexpr int64_t kWidth = kTileVectors * kLanes;
  const TileHeights cut(products.rows);
  const int64_t last_column = (products.columns - 1) / kWidth * kWidth;
  const int64_t last_vectors = (products.columns - last_column) / kLanes;
  const PlainTiles kernels[2][2] = {
      {PlainTilesFor(cut.height, kTileVectors), PlainTilesFor(cut.height - 1, kTileVectors)},
      {PlainTilesFor(cut.height, last_vectors), PlainTilesFor(cut.height - 1, last_vectors)}};
  const int64_t full_rows = cut.full_tiles * cut.height;
  const int64_t step = FetchStep(products.depth * kWidth, cut.tiles * products.depth / kRound);
  const int64_t distance = std::max<int64_t>(products.depth * kWidth, 64 * kLineFloats);
  for (int64_t index = 0; index < products.count; ++index) {
    const float* a = products.a.data + index * products.a.point_pitch;
    for (int64_t column = 0; column < products.columns; column += kWidth) {
      const float* b = products.b + (index * products.columns + column) * products.depth;
      float* output = products.output.data + index * products.output.point_pitch + column;
      const PlainTiles* kernel = kernels[column == last_column ? 1 : 0];
      Prefetcher prefetcher{b + distance, step};
      kernel[0](products, a, b, output, cut.full_tiles, prefetcher);
      if (cut.full_tiles == cut.tiles) continue;
      kernel[1](products, a + full_rows * products.a.line_pitch, b, output + full_rows * products.output.line_pitch,
                cut.tiles - cut.full_tiles, prefetcher);
    }
  }
}

template <int kRows, int kColumns>
HWY_INLINE void AddDotProducts(Vector (&sums)[kRows][kColumns], const float* const (&a)[kRows], int64_t k, int64_t count,
                               const float* b) {
  Vector weights[kColumns];
  ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) weights[c] = Load(b + c * kLanes);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vector value = Load(a[r] + k, count);
    ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] = Pinned(hn::MulAdd(value, weights[c], sums[r][c]));
  }
}

template <int kRows, int kColumns>
HWY_NOINLINE void MultiplyNarrowRows(const Product& product) {
  const Gathered from = product.a;
  const int64_t end = from.offset + from.depth;
  for (int64_t row = 0; row < product.rows; row += kRows) {
    const int64_t last = std::min<int64_t>(kRows, product.rows - row) - 1;
    Vector sums[kRows][kColumns];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] = Zeros();
    }
    const float* b = product.b;
    for (int64_t tap = 0; tap < from.taps; ++tap) {
      const float* const* table = from.table + tap * from.pitch + row;
      const float* a[kRows];
      if (last == kRows - 1) {
        ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[r];
      } else {
        ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[std::min<int64_t>(r, last)];
      }
      int64_t k = from.offset;
      for (; k + kLanes <= end; k += kLanes, b += kColumns * kLanes) AddDotProducts(sums, a, k, kLanes, b);
      if (k < end) {
        AddDotProducts(sums, a, k, end - k, b);
        b += kColumns * kLanes;
      }
    }
    float totals[kRows * kColumns + kLanes] = {};
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTLITE_UNROLL for (int c = 0; c < kColumns; ++c) totals[r * kColumns + c] = Sum(sums[r][c]);
    }
    for (int64_t r = 0; r <= last; ++r) {
      const float* addend = product.addend.data == nullptr ? nullptr : product.addend.Row(row + r);
      FinishAndStore(Load(totals + r * kColumns), product.finish, addend, product.output.Row(row + r), 0, kColumns);
    }
  }
}

void MultiplyNarrow(const Product& product) {
  if (product.columns == 1) return MultiplyNarrowRows<8, 1>(product);
  if (product.columns == 2) return MultiplyNarrowRows<6, 2>(product);
  if (product.columns == 3) return MultiplyNarrowRows<4, 3>(product);
  MultiplyNarrowRows<kRegisters == 32 ? 4 : 2, 4>(product);
}

template <int kRows, int kVectors>
HWY_INLINE void DepthwiseTile(const Product& product, int64_t row, int64_t column, int64_t count) {
  const Gathered& from = product.a;
  const int64_t weights_pitch = (product.columns + kLanes - 1) / kLanes * kLanes;
  Vector sums[kVectors][kRows];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector bias = product.finish.bias == nullptr ? Zeros() : Load(product.finish.bias + column + v * kLanes);
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[v][r] = bias;
  }
  const float* const* table = from.table + row;
  const float* b = product.b + column;
  for (int64_t tap = 0; tap < from.taps; ++tap, table += from.pitch, b += weights_pitch) {
    Vector weights[kVectors];
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Load(b + v * kLanes);
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v][r] = hn::MulAdd(Load(table[r] + column + v * kLanes, count), weights[v], sums[v][r]);
      }
    }
  }
  if (product.addend.data != nullptr) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* addend = product.addend.Row(row + r) + column;
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] = hn::Add(sums[v][r], Load(addend + v * kLanes, count));
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) ActivateAll(sums[v], product.finish, column + v * kLanes);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    float* output = product.output.Row(row + r) + column;
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v][r], output + v * kLanes, count);
  }
}

template <int kRows>
HWY_NOINLINE void DepthwiseRows(const Product& product, int64_t row) {
  int64_t column = 0;
  for (; column + 2 * kLanes <= product.columns; column += 2 * kLanes) DepthwiseTile<kRows, 2>(product, row, column, kLanes);
  for (; column < product.columns; column += kLanes) DepthwiseTile<kRows, 1>(product, row, column, product.columns - column);
}

void MultiplyDepthwise(const Product& product) {
  int64_t row = 0;
  for (; row + kTileRows <= product.rows; row += kTileRows) DepthwiseRows<kTileRows>(product, row);
  for (; row < product.rows; ++row) DepthwiseRows<1>(product, row);
}

int64_t Exercise(int64_t rounds) {
  constexpr int kSums = kTileRows * kTileVectors;
  static volatile float opaque = 0;
  Vector sums[kSums];
  ORTLITE_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = Splat(opaque);
  const Vector factor = Splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    ORTLITE_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = hn::MulAdd(sums[i], factor, factor);
  }
  Vector total = Zeros();
  ORTLITE_UNROLL for (int i = 0; i < kSums; ++i) total = hn::Add(total, sums[i]);
  return 2 * rounds * kSums * kLanes + static_cast<int64_t>(Sum(total));  // The sum is 0.
}

void AddRoutines(Routines& routines) {
  routines.lanes = kLanes;
  routines.panel_columns = kTileVectors * kLanes;
  routines.tile_rows = kTileRows;
  routines.multiply_panel = MultiplyPanel<>;
  routines.multiply_plain = MultiplyPlain;
  routines.multiply_narrow = MultiplyNarrow;
  routines.multiply_depthwise = MultiplyDepthwise;
  routines.exercise = Exercise;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddProductRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
