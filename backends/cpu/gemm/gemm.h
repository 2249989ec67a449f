// The cache blocking around the register-tiled product, and the packed form of its right operand.
//
// A packed matrix is a row of panels, each simd.panel_columns wide and stored row after row. The last may be
// narrower: its width is rounded up to whole vectors, with zeros. Places in memory for 3 rows and 5 columns, with
// panels of 4 columns and 2 lanes:
//   0  1  2  3 | 12 (13)
//   4  5  6  7 | 14 (15)
//   8  9 10 11 | 16 (17)
// So the panel that starts at `column` lies at column * rows.
#pragma once

#include <vector>

#include "backends/cpu/cpu.h"
#include "core/backend/weight_cache.h"

namespace ortlite::cpu {

struct StreamedRoutines;

struct StridedMatrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

inline int64_t PackedFloats(const Routines& simd, int64_t rows, int64_t columns) {
  return CheckedMultiply(rows, RoundUp(columns, simd.lanes));
}

void CopyRows(const Routines& simd, const StridedMatrix& from, int64_t rows, int64_t columns, const Rows& to);

// Copies into rows of `width` floats, zero beyond `columns`. Each column is multiplied by its scale, if there are any.
void PackRows(const Routines& simd, const StridedMatrix& from, int64_t rows, int64_t columns, const float* scales,
              float* to, int64_t width);

void PackMatrix(const Routines& simd, const StridedMatrix& from, int64_t rows, int64_t columns, float* packed);

// The `floats` floats that `pack` makes of a constant, once for each `key`.
std::shared_ptr<void> PackedOnce(WeightCache& cache, const Operand& constant, FormKey key, int64_t floats,
                                 FunctionRef<void(const float* first, float* packed)> pack);

// A deep product is summed in chunks of about this many rows of b. A chunk is sized for the second-level cache, not the
// first: reading from there is fast enough, and each further chunk would have to load and store the output again.
int64_t ChunkDepth(const Cpu& cpu);

// What a range of the depth adds to a product without a table, if the ranges go in order. Only the first adds the bias
// and the addend, and only the last applies the activation.
Product PartOfDepth(const Product& whole, Range depth);

// Product::ahead for the block of rows that follows this one.
inline Range NextRows(int64_t rows, int64_t pitch, int64_t depth) { return {rows * pitch, rows * pitch + depth}; }

// `floats` rounded up to an odd number of cache lines, so that rows this far apart do not compete for one set of a
// cache.
inline int64_t OddLines(int64_t floats) { return RoundUp(floats, kMostLanes) | kMostLanes; }

// Rows of a that lie a large power of two apart push each other out of the cache, so a wide product had better copy
// them first. This is the size of the `staging` that Multiply needs for that, or 0 if it does not pay.
int64_t StagingFloats(const Cpu& cpu, int64_t rows, int64_t pitch, int64_t columns);

// For a product that uses only some taps of its packed matrix, as a phase of a ConvTranspose does. Each panel has
// `count` rows, of which those of the product's tap t start at tap_starts[t].
struct PanelRows {
  int64_t count = 0;
  const int64_t* tap_starts = nullptr;
};

// Computes `columns` of a product whose b is a packed matrix of product.columns. They must start at a panel's edge.
// The order of each sum depends on nothing but the machine and the depth.
void Multiply(const Cpu& cpu, const Product& product, Range columns, float* staging = nullptr, PanelRows rows = {});

// For a packed matrix that comes from memory and not from a cache, or whose elements are 16-bit floats. The first tile
// of rows reads each panel as one stream, and widens it in registers. Any further tiles find it in the cache, as
// floats.
//
// As Multiply, and with its very bits, for a product without a table or lists of offsets. product.b is the address of
// elements of the routines' type. 16-bit ones need room for WidenedFloats at `widened`.
void MultiplyStreamed(const Cpu& cpu, const StreamedRoutines& routines, const Product& product, Range columns,
                      float* widened, float* staging = nullptr);
int64_t WidenedFloats(const Cpu& cpu, int64_t depth);

// Cuts `count` products of equal size into tasks that fit the caches, and into enough of them for the threads.
class ProductTasks {
 public:
  struct Task {
    int64_t product = 0;
    Range rows;
    Range columns;
  };

  // The most rows that a task should have.
  static int64_t MostRows(const Cpu& cpu, int64_t depth, int64_t columns);

  ProductTasks(const Cpu& cpu, int64_t count, int64_t rows, int64_t depth, int64_t columns, int64_t most_rows);

  void Run(Threads& threads, FunctionRef<void(const Task&, int worker)> run) const;

 private:
  const Routines& simd_;
  int64_t count_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t most_rows_;
};

}  // namespace ortlite::cpu
