// The vector routines of reductions, searches and scans, for any type. To fold is to combine elements into a total.
// Each look-up gives null where there is no routine.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

enum class Fold : uint8_t { kSum, kProduct, kMax, kMin };

// totals[slab * columns + column] takes in input[(slab * rows + row) * pitch + column], for all rows. The order depends
// on the sizes alone. A maximum or minimum keeps a NaN, and integers wrap.
struct FoldCall {
  const void* input = nullptr;
  void* totals = nullptr;
  int64_t rows = 0;
  int64_t columns = 1;
  int64_t pitch = columns;
  int64_t slabs = 1;
  bool fresh = true;  // Whether the totals hold nothing yet.
};
using FoldRoutine = void(const FoldCall& call, Fold fold, DType dtype);

// Maxima and minima of every type; sums and products of float64, int32 and int64; and sums of float32. Totals have the
// input's type, but those of float32 sums are float64. Short runs are summed in float32 there, and may overflow.
FoldRoutine* FoldRoutineFor(Isa isa, Fold fold, DType dtype);

// The place of the first or last maximum or minimum in a row of any type. A NaN beats every number.
using FindRoutine = int64_t(const void* row, int64_t count, bool last, Fold fold, DType dtype);
FindRoutine* FindRoutineFor(Isa isa, DType dtype);

// The same for the first in each column, of a type of 32 or 64 bits. The rows may come in several calls.
struct ColumnSearch {
  const void* input = nullptr;
  int64_t pitch = 0;
  Range rows;  // Their places. The first of them is at `input`, and a search begins with place 0.
  int64_t columns = 0;
  void* best = nullptr;    // Kept between calls.
  void* places = nullptr;  // Integers as wide as the input.
};
using SearchRoutine = void(const ColumnSearch& search, Fold fold, DType dtype);
SearchRoutine* SearchRoutineFor(Isa isa, DType dtype);

// Running sums or products down the columns, in the order of the rows, for types of 32 or 64 bits. Those of float32 run
// in float64. The pitch may be negative.
struct ScanCall {
  static constexpr int64_t kMostColumns = 1024;

  const void* input = nullptr;
  void* output = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  bool exclusive = false;  // Whether a result leaves out its own row.
};
using ScanRoutine = void(const ScanCall& call);
ScanRoutine* ScanRoutineFor(Isa isa, Fold fold, DType dtype);

// output = (input - shift) * factor. The output may be the input.
using RescaleRoutine = void(const double* input, double* output, int64_t count, double shift, double factor);
RescaleRoutine* RescaleRoutineFor(Isa isa);

}  // namespace ortlite::cpu
