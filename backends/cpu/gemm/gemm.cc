#include "backends/cpu/gemm/gemm.h"

#include <utility>

#include "backends/cpu/simd/gemm_streamed.h"
#include "core/backend/weight.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kFloat = sizeof(float);

int64_t LongestChunk(const Cpu& cpu) { return ChunkDepth(cpu) * 3 / 2; }

// How the packed matrix is read.
struct RightOperand {
  PanelRows rows;
  const StreamedRoutines* streamed = nullptr;
  float* widened = nullptr;
};

// Takes the first `rows` rows off a product.
Product TakeRows(Product& product, int64_t rows) {
  Product first = product;
  first.rows = rows;
  product.rows -= rows;
  product.a.data += rows * product.a.pitch;
  product.output.data = product.output.Row(rows);
  if (product.addend.data != nullptr) product.addend.data = product.addend.Row(rows);
  return first;
}

void MultiplyStreamedPanel(const Routines& simd, const RightOperand& right, Product panel) {
  const StreamedRoutines& routines = *right.streamed;
  float* widened = routines.widen != nullptr ? right.widened : nullptr;
  if (panel.columns < simd.panel_columns) {
    if (widened != nullptr) routines.widen(panel.b, widened, panel.a.depth * RoundUp(panel.columns, simd.lanes));
  } else if (panel.rows <= 2 * simd.tile_rows) {
    // Widening twice costs less than storing the floats.
    if (panel.rows > simd.tile_rows) routines.multiply_tile(TakeRows(panel, panel.rows / 2), nullptr);
    return routines.multiply_tile(panel, nullptr);
  } else {
    routines.multiply_tile(TakeRows(panel, simd.tile_rows), widened);
  }
  if (widened != nullptr) panel.b = widened;
  simd.multiply_panel(panel);
}

RegisterEpilogue EpilogueOfChunk(const Product& whole, Range chunk) {
  RegisterEpilogue epilogue = whole.epilogue;
  if (chunk.begin > 0) epilogue.bias = nullptr;
  if (chunk.end < whole.a.taps * whole.a.depth) epilogue.activation = RegisterEpilogue::Activation::kNone;
  return epilogue;
}

ConstRows AddendOfChunk(const Product& whole, Range chunk) {
  return chunk.begin == 0 ? whole.addend : ConstRows{whole.output.data, whole.output.pitch, whole.output.offsets};
}

// Multiplies `a`, the chunk of the depth that starts at `first`, by every panel of `columns`.
void MultiplyChunk(const Cpu& cpu, const Product& whole, Range columns, Gathered a, int64_t first, float* staging,
                   const RightOperand& right) {
  const Routines& simd = cpu.simd;
  const PanelRows& rows = right.rows;
  const StreamedRoutines* streamed = right.streamed;
  const int halving = streamed != nullptr && streamed->widen != nullptr ? 1 : 0;  // Shifts elements into floats.
  const int64_t depth = whole.a.taps * whole.a.depth;
  const int64_t length = a.taps * a.depth;
  const auto width_at = [&](int64_t column) {
    return std::min(simd.panel_columns, RoundUp(whole.columns - column, simd.lanes));
  };
  const auto b_at = [&](int64_t column, int64_t k) {
    if (rows.tap_starts == nullptr) return whole.b + ((column * depth + k * width_at(column)) >> halving);
    return whole.b + column * rows.count + (rows.tap_starts[k / whole.a.depth] + k % whole.a.depth) * width_at(column);
  };
  const RegisterEpilogue epilogue = EpilogueOfChunk(whole, {first, first + length});
  const ConstRows addend = AddendOfChunk(whole, {first, first + length});
  Range ahead = first + length < depth ? Range{a.offset + length, a.offset + 2 * length} : whole.ahead;
  if (staging != nullptr) {
    const int64_t pitch = OddLines(length);
    simd.affine_rows({a.data + a.offset, a.pitch}, {}, {staging, pitch}, whole.rows, length, {});
    a = {.data = staging, .pitch = pitch, .depth = length};
  }
  Product panel{.rows = whole.rows,
                .a = a,
                .upcoming_floats = length * simd.panel_columns >> halving,
                .fetch_output = whole.fetch_output};
  // Each panel prefetches its share of a's next chunk, or in the last chunk its share of whole.ahead.
  if (a.table != nullptr || staging != nullptr) ahead = {};
  ahead.end = std::min(ahead.end, ahead.begin + length);
  const int64_t share = RoundUp(CeilDiv(ahead.size(), CeilDiv(columns.size(), simd.panel_columns)), kMostLanes);
  const int64_t row_columns =
      (streamed != nullptr ? StreamedRoutines::kRowVectors : Routines::kRowVectors) * simd.lanes;
  for (int64_t column = columns.begin, next = 0; column < columns.end; column = next) {
    const bool as_row = whole.rows == 1 && a.table == nullptr && column + row_columns <= columns.end;
    next = column + (as_row ? row_columns : simd.panel_columns);
    panel.columns = std::min(next, columns.end) - column;
    panel.b = b_at(column, first);
    panel.output = whole.output.From(column);
    panel.addend = addend.From(column);
    panel.epilogue = epilogue.From(column);
    if (as_row) {
      streamed != nullptr ? streamed->multiply_row(panel, depth, first)
                          : simd.multiply_row(panel, b_at(column + simd.panel_columns, first) - panel.b);
      continue;
    }
    panel.ahead = {ahead.begin, std::min(ahead.begin + share, ahead.end)};
    ahead.begin = panel.ahead.end;
    if (next < columns.end) {
      panel.upcoming = b_at(next, first);
    } else if (first + length < depth) {
      panel.upcoming = b_at(columns.begin, first + length);
    } else {
      panel.upcoming = whole.upcoming;
    }
    streamed != nullptr ? MultiplyStreamedPanel(simd, right, panel) : simd.multiply_panel(panel);
  }
}

void MultiplyChunks(const Cpu& cpu, const Product& product, Range columns, float* staging, const RightOperand& right) {
  const Gathered& a = product.a;
  const int64_t limit = LongestChunk(cpu);
  const int64_t most_taps = right.rows.tap_starts != nullptr ? 1 : std::max<int64_t>(limit / a.depth, 1);
  if (a.taps <= most_taps && a.depth <= limit) return MultiplyChunk(cpu, product, columns, a, 0, staging, right);
  const int64_t depth_parts = a.depth <= limit ? 1 : CeilDiv(a.depth, ChunkDepth(cpu));
  const int64_t tap_parts = CeilDiv(a.taps, most_taps);
  for (int64_t tap_part = 0; tap_part < tap_parts; ++tap_part) {
    const Range taps = PartOf(a.taps, tap_parts, tap_part);
    for (int64_t depth_part = 0; depth_part < depth_parts; ++depth_part) {
      const Range depth = PartOf(a.depth, depth_parts, depth_part, kMostLanes);
      const Gathered chunk{a.table == nullptr ? nullptr : a.table + taps.begin * a.pitch,
                           a.data,
                           a.pitch,
                           a.offset + depth.begin,
                           taps.size(),
                           depth.size()};
      MultiplyChunk(cpu, product, columns, chunk, taps.begin * a.depth + depth.begin, staging, right);
    }
  }
}

// Into how many parts, at least `least`, to cut the rows of each of `columns` tasks, so that the last thread is done
// soonest. Each further part reads the panels again, which takes about as long as a tile does.
int64_t EvenCut(int64_t row_tiles, int64_t least, int64_t columns, int threads) {
  const auto time = [&](int64_t parts) { return CeilDiv(parts * columns, threads) * (CeilDiv(row_tiles, parts) + 1); };
  int64_t best = least;
  for (int64_t parts = least + 1; parts <= std::min<int64_t>(row_tiles, threads); ++parts) {
    if (time(parts) < time(best)) best = parts;
  }
  return best;
}

}  // namespace

int64_t ChunkDepth(const Cpu& cpu) {
  return std::clamp<int64_t>(cpu.caches.level2 / 8 / (cpu.simd.panel_columns * kFloat), 256, 1024);
}

Product PartOfDepth(const Product& whole, Range depth) {
  Product part = whole;
  part.a.data += depth.begin;
  part.a.depth = depth.size();
  part.addend = AddendOfChunk(whole, depth);
  part.epilogue = EpilogueOfChunk(whole, depth);
  return part;
}

void CopyRows(const Routines& simd, const StridedMatrix& from, int64_t rows, int64_t columns, const Rows& to) {
  if (from.column_stride == 1) return simd.affine_rows({from.data, from.row_stride}, {}, to, rows, columns, {});
  if (from.row_stride == 1) return simd.transpose(from.data, from.column_stride, to.data, to.pitch, columns, rows);
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = from.data + row * from.row_stride;
    for (int64_t column = 0; column < columns; ++column) to.Row(row)[column] = source[column * from.column_stride];
  }
}

void PackRows(const Routines& simd, const StridedMatrix& from, int64_t rows, int64_t columns, const float* scales,
              float* to, int64_t width) {
  CopyRows(simd, from, rows, columns, {to, width});
  for (int64_t row = 0; row < rows && (scales != nullptr || columns < width); ++row, to += width) {
    for (int64_t column = 0; column < columns && scales != nullptr; ++column) to[column] *= scales[column];
    std::fill(to + columns, to + width, 0.0F);
  }
}

void PackMatrix(const Routines& simd, const StridedMatrix& from, int64_t rows, int64_t columns, float* packed) {
  for (int64_t column = 0; column < columns; column += simd.panel_columns) {
    const int64_t count = std::min(simd.panel_columns, columns - column);
    PackRows(simd, {from.data + column * from.column_stride, from.row_stride, from.column_stride}, rows, count, nullptr,
             packed + column * rows, RoundUp(count, simd.lanes));
  }
}

std::shared_ptr<void> PackedOnce(WeightCache& cache, const Operand& constant, FormKey key, int64_t floats,
                                 FunctionRef<void(const float*, float*)> pack) {
  return FormOf(constant, cache, std::move(key), [&](const void* first) {
    std::shared_ptr<void> memory = cache.Allocate(ByteCount(DType::kFloat32, floats));
    pack(static_cast<const float*>(first), static_cast<float*>(memory.get()));
    return memory;
  });
}

int64_t StagingFloats(const Cpu& cpu, int64_t rows, int64_t pitch, int64_t columns) {
  const bool conflicts = pitch % 512 == 0 && columns >= 256 && rows > 4 * cpu.simd.tile_rows;
  return conflicts ? rows * OddLines(LongestChunk(cpu)) : 0;
}

void Multiply(const Cpu& cpu, const Product& product, Range columns, float* staging, PanelRows rows) {
  MultiplyChunks(cpu, product, columns, staging, {rows});
}

void MultiplyStreamed(const Cpu& cpu, const StreamedRoutines& routines, const Product& product, Range columns,
                      float* widened, float* staging) {
  // Few rows stay in the cache whole, so all chunks of a panel can follow each other, as they do in memory.
  const bool by_panel = product.rows <= 2 * cpu.simd.tile_rows && product.a.depth > LongestChunk(cpu);
  const int64_t step = by_panel ? StreamedRoutines::kRowVectors * cpu.simd.lanes : columns.size();
  for (int64_t column = columns.begin; column < columns.end; column += step) {
    MultiplyChunks(cpu, product, {column, std::min(column + step, columns.end)}, staging, {{}, &routines, widened});
  }
}

int64_t WidenedFloats(const Cpu& cpu, int64_t depth) {
  return std::min(depth, LongestChunk(cpu)) * cpu.simd.panel_columns;
}

int64_t ProductTasks::MostRows(const Cpu& cpu, int64_t depth, int64_t columns) {
  // Weights that stay in the cache cost nothing to read again, and few rows keep the accesses to the output close.
  // But a task needs enough work to repay its start.
  if (depth * columns * kFloat <= cpu.caches.level2 / 4) {
    constexpr int64_t kLeastRowProducts = 4096;  // Vector multiply-adds, for each row of the tile.
    const int64_t row_products = std::max<int64_t>(depth * CeilDiv(columns, cpu.simd.lanes), 1);
    return std::clamp<int64_t>(kLeastRowProducts / row_products, 8, 32) * cpu.simd.tile_rows;
  }
  // A chunk of these rows of a stays in the second-level cache while the panels pass.
  const int64_t rows = cpu.caches.level2 / 2 / (std::min(depth, ChunkDepth(cpu)) * kFloat);
  return std::clamp<int64_t>(rows / cpu.simd.tile_rows, 8, 64) * cpu.simd.tile_rows;
}

ProductTasks::ProductTasks(const Cpu& cpu, int64_t count, int64_t rows, int64_t depth, int64_t columns,
                           int64_t most_rows)
    : simd_(cpu.simd), count_(count), rows_(rows), depth_(depth), columns_(columns), most_rows_(most_rows) {}

void ProductTasks::Run(Threads& threads, FunctionRef<void(const Task&, int)> run) const {
  const int64_t wanted = threads.count() == 1 ? 1 : int64_t{4} * threads.count();
  int64_t down = CeilDiv(rows_, most_rows_);
  int64_t across = 1;
  if (count_ * down < wanted) {
    // Each thread reads all of one operand, so the larger one is shared out.
    const int64_t row_tiles = CeilDiv(rows_, simd_.tile_rows);
    if (rows_ > columns_) down = std::min(CeilDiv(wanted, count_), std::max(down, row_tiles / 4));
    across = std::min(CeilDiv(wanted, count_ * down), CeilDiv(columns_, simd_.panel_columns));
    if (count_ * down * across < wanted) down = EvenCut(row_tiles, down, count_ * across, threads.count());
  } else if (count_ == 1 && down < 4 * wanted) {
    down = std::min(RoundUp(down, threads.count()), CeilDiv(rows_, simd_.tile_rows));
  }
  const int64_t cycles = CeilDiv(rows_, down) * depth_ * CeilDiv(columns_, across * simd_.lanes) / 2;
  threads.ParallelFor(count_ * across * down, cycles, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      run({index / down / across, PartOf(rows_, down, index % down, simd_.tile_rows),
           PartOf(columns_, across, index / down % across, simd_.panel_columns)},
          worker);
    }
  });
}

}  // namespace ortlite::cpu
