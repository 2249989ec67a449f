// The register-tiled GEMM. A product is called even if it needs none of the general cases: it has no table and no lists
// of offsets, its columns are whole vectors, and its depth is whole passes. Included once for each target.
//
// A Step multiplies lanes of 32 bits and adds them to sums: Add in an unrolled tile, and Added anywhere. Tiles of fewer
// than Step::kLeastEvenRows rows have no version for even products.
#if defined(ORTLITE_GEMM_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_GEMM_PANEL_INL_H
#undef ORTLITE_GEMM_PANEL_INL_H
#else
#define ORTLITE_GEMM_PANEL_INL_H
#endif

#include "backends/cpu/simd/gemm_tile-inl.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

inline constexpr int64_t kLineFloats = 16;  // In a cache line.
inline constexpr int kPass = 8;             // A pass is this many steps along the depth, unrolled.
inline constexpr int kPassFetches =
    kTileVectors == 4 ? 8 : 4;  // At most a line in 12 cycles, which memory keeps up with.

// Walks through the memory that the next product starts with, a little in each pass of this one. A processor drops
// prefetches that come in a burst.
struct Prefetcher {
  const float* next;
  int64_t step;
  int64_t ahead_step;  // Through Product::ahead, for each pass.
};

template <class Step, int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(Vector (&sums)[kVectors][kRows], const float* const (&a)[kRows], int64_t k,
                                const float* b) {
  Vector weights[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Load(b + v * kLanes);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vector value = Splat(a[r][k]);
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Step::Add(sums[v][r], value, weights[v]);
  }
}

// For WebAssembly. V8 does all loads of a basic block before its arithmetic, and then spills; so each step ends in a
// test. Only from opaque pointers does clang put the steps' offsets into the loads, and not add each up first.
template <class Step, int kRows, int kVectors>
HWY_INLINE void AddStepsApart(Vector (&sums)[kVectors][kRows], const float* const (&a)[kRows], const Gathered& from,
                              const float* b) {
  constexpr int kSteps = 4;
  const float* rows[kRows];
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = a[r] + from.offset;
  for (auto left = static_cast<ptrdiff_t>(from.depth); left > 0; left -= kSteps, b += kSteps * kVectors * kLanes) {
    b = Opaque(b);
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = Opaque(rows[r]);
    ORTLITE_UNROLL for (int i = 0; i < kSteps; ++i) {
      AddOuterProduct<Step>(sums, rows, i, b + i * kVectors * kLanes);
      if (HWY_UNLIKELY(left == i + 1)) return;
    }
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) rows[r] += kSteps;
  }
}

template <int kRows, int kVectors, bool kEven, typename Float>
HWY_INLINE void FetchRows(const RowsOf<Float>& all, int64_t first_row) {
  RowWalk<Float, kEven> rows(all, first_row);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const float* row = rows.Next();
    ORTLITE_UNROLL for (int i = 0; i < kVectors * kLanes; i += kLineFloats) __builtin_prefetch(row + i);
  }
}

// `tiles` tiles from `row` on. Even products have a version of their own, because a tile of little depth is over so
// soon that the tests for the general cases would show in its time.
template <class Step, int kRows, int kVectors, bool kEven>
HWY_NOINLINE void MultiplyTiles(const Product& description, int64_t row, int64_t tiles, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* upcoming = prefetcher.next;
  const int64_t step = prefetcher.step;
  const int64_t ahead_step = prefetcher.ahead_step;
  for (; tiles > 0; --tiles, row += kRows) {
    const Product& product = *Opaque(&description);
    const Gathered& from = product.a;
    if (product.fetch_output) {
      FetchRows<kRows, kVectors, kEven>(product.output, row);
      if (product.addend.data != nullptr && product.addend.data != product.output.data)
        FetchRows<kRows, kVectors, kEven>(product.addend, row);
    }
    const float* a[kRows];
    const float* const* table = from.table;
    if (!kEven && table != nullptr) {
      table += row;
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[r];
    } else {
      RowWalk<const float, true> rows({from.data, from.pitch}, row);
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = rows.Next();
    }

    Vector sums[kVectors][kRows];
    StartTile(sums, product.epilogue);
    const float* b = product.b;
    for (int64_t taps = from.taps;;) {
      if constexpr (HWY_ARCH_WASM) {
        AddStepsApart<Step>(sums, a, from, b);
        b += from.depth * kWidth;
      } else {
        int64_t k = from.offset;
        int64_t ahead = product.ahead.begin;
        for (const int64_t end = k + (from.depth & -kPass); k < end; k += kPass, b += kPass * kWidth) {
          if (kEven && ahead_step != 0) {
            ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) __builtin_prefetch(a[r] + ahead, 0, 2);
            ahead += ahead_step;
          }
          ORTLITE_UNROLL for (int i = 0; i < kPass; ++i) {
            if (i % (kPass / kPassFetches) == 0) __builtin_prefetch(upcoming = Opaque(upcoming + step), 0, 2);
            AddOuterProduct<Step>(sums, a, k + i, b + i * kWidth);
          }
        }
        for (; !kEven && k < from.offset + from.depth; ++k, b += kWidth) AddOuterProduct<Step>(sums, a, k, b);
      }
      if (kEven || --taps == 0) break;
      table += from.pitch;
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) a[r] = table[r];
    }

    StoreTile<kRows, kVectors, kEven>(sums, product, row);
  }
  prefetcher.next = upcoming;
}

using TileRoutine = void (*)(const Product&, int64_t, int64_t, Prefetcher&);

template <class Step, bool kEven, int... kIndices>
constexpr auto TileRoutines(std::integer_sequence<int, kIndices...> /*all*/) {
  return std::array<TileRoutine, sizeof...(kIndices)>{
      MultiplyTiles<Step, kIndices % kTileRows + 1, kIndices / kTileRows + 1,
                    (kEven && kIndices % kTileRows + 1 >= Step::kLeastEvenRows)>...};
}

// The routines for tiles of this many columns, indexed by their rows - 1.
template <class Step>
HWY_INLINE const TileRoutine* TileRoutinesFor(int64_t columns, bool even) {
  static constexpr auto kEven = TileRoutines<Step, true>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  static constexpr auto kAny = TileRoutines<Step, false>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  return (even ? kEven.data() : kAny.data()) + (columns - 1) / kLanes * kTileRows;
}

// Tiles of nearly equal heights, as a low one has too few sums to hide the latency of each.
struct TileHeights {
  explicit TileHeights(int64_t rows) : tiles((rows + kTileRows - 1) / kTileRows) {
    height = tiles * kTileRows - rows <= tiles ? kTileRows : (rows + tiles - 1) / tiles;
    full_tiles = rows - tiles * (height - 1);
  }

  void Run(const TileRoutine* routines, const Product& product, Prefetcher prefetcher) const {
    routines[height - 1](product, 0, full_tiles, prefetcher);
    if (full_tiles < tiles) routines[height - 2](product, full_tiles * height, tiles - full_tiles, prefetcher);
  }

  int64_t tiles;
  int64_t height;
  int64_t full_tiles;  // The others have one row less.
};

// How far each of `fetches` prefetches must advance to cover `floats`, but never more than a cache line.
HWY_INLINE int64_t FetchStep(int64_t floats, int64_t fetches) {
  if (floats <= 0 || fetches <= 0) return 0;
  if (floats >= fetches * kLineFloats || fetches > INT32_MAX / kLineFloats) return kLineFloats;
  return static_cast<uint32_t>(floats + fetches - 1) / static_cast<uint32_t>(fetches);
}

template <class Step>
void MultiplyPanel(const Product& product) {
  const TileHeights cut(product.rows);
  const int64_t passes = product.a.depth / kPass;
  Prefetcher prefetcher{product.b, 0, FetchStep(product.ahead.size(), passes)};
  // A single tile waits for its own b, and the processor follows one stream faster than two.
  if (product.upcoming != nullptr && cut.tiles > 1) {
    prefetcher.next = product.upcoming;
    prefetcher.step = FetchStep(product.upcoming_floats, cut.tiles * product.a.taps * passes * kPassFetches);
  }
  const bool even = product.a.table == nullptr && product.output.offsets == nullptr &&
                    product.addend.offsets == nullptr && product.columns % kLanes == 0 && product.a.depth % kPass == 0;
  cut.Run(TileRoutinesFor<Step>(product.columns, even), product, prefetcher);
}

template <class Step>
void MultiplyRow(const Product& product, int64_t panel_pitch) {
  constexpr int kVectors = Routines::kRowVectors;
  Vector sums[kVectors][1];
  StartTile(sums, product.epilogue);
  const float* a = product.a.data + product.a.offset;
  const float* b = product.b;
  for (int64_t k = 0; k < product.a.depth; ++k, b += kTileVectors * kLanes) {
    const Vector value = Splat(a[k]);
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[v][0] = Step::Added(sums[v][0], value, Load(b + v / kTileVectors * panel_pitch + v % kTileVectors * kLanes));
    }
  }
  StoreTile<1, kVectors, false>(sums, product, 0);
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
