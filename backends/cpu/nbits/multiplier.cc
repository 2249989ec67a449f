#include "backends/cpu/nbits/multiplier.h"

#include <algorithm>
#include <array>

#include "backends/cpu/gemm/gemm.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kColumns = NBitsLayout::kColumns;
constexpr int64_t kMostTileRows = 8;

// Unpacking in registers takes twice the instructions of the multiplication itself, and is done again for each row.
constexpr int64_t kFewFloatRows = 2;

}  // namespace

const NBitsDots* NBitsMultiplier::DotsFor(const Cpu& cpu, const NBitsLayout& layout, bool allows_int8) {
  if (!allows_int8 || cpu.precision == Precision::kFloat32 || layout.zero_points == ZeroPoints::kAny) return nullptr;
  return &*std::ranges::find_if(NBitsRoutinesFor(cpu.isa).dots(),
                                [&](const NBitsDots& dots) { return layout.bits <= dots.most_bits; });
}

NBitsMultiplier::NBitsMultiplier(const Cpu& cpu, const NBitsLayout& layout, const NBitsDots* dots, int64_t rows)
    : cpu_(cpu), routines_(NBitsRoutinesFor(cpu.isa)), layout_(layout), dots_(dots) {
  const int64_t padded_depth = CheckedMultiply(layout.blocks(), layout.block_size);
  if (dots != nullptr) {
    form_ = {std::min(layout.block_size, dots->longest_run), dots->element_bytes};
    while (layout.block_size % form_.run != 0) form_.run -= QuantizedRows::kChunk;
    row_bytes_ = CheckedMultiply(padded_depth / form_.run, form_.run_bytes());
    // A pass's rows stay in the second-level cache, and are enough to repay the unpacking of all weights.
    most_rows_ = std::clamp<int64_t>(cpu.caches.level2 / 2 / row_bytes_ / kMostTileRows, 8, 32) * kMostTileRows;
  } else {
    row_bytes_ = ByteCount(DType::kFloat32, padded_depth);
    most_rows_ = 64 * cpu.simd.tile_rows;
    if (rows > kFewFloatRows) chunk_depth_ = RoundUp(std::min(layout.depth, ChunkDepth(cpu)), kMostLanes);
  }
  most_rows_ = std::min(most_rows_, RoundUp(rows, tile_rows()));
}

std::string NBitsMultiplier::variant() const { return dots_ != nullptr ? dots_->name : "floats"; }

int64_t NBitsMultiplier::prepared_bytes() const {
  return CheckedMultiply(dots_ != nullptr ? most_rows_ : kFewFloatRows, row_bytes_);
}

NBitsLayout NBitsMultiplier::Spread(NBitsLayout layout) const {
  layout.bits = 8 * dots_->element_bytes;
  layout.scale_type = DType::kFloat32;
  return layout;
}

int64_t NBitsMultiplier::worker_scratch_bytes() const {
  if (dots_ != nullptr) return Spread(layout_).panel_bytes();
  return ByteCount(DType::kFloat32, chunk_depth_ * group_columns());
}

int64_t NBitsMultiplier::group_columns() const {
  return chunk_depth_ > 0 ? std::max(kColumns, cpu_.simd.panel_columns) : kColumns;
}

int64_t NBitsMultiplier::CyclesOfGroup(int64_t rows) const {
  constexpr int64_t kBytesOfACycle = 8;
  const int64_t products_of_a_cycle = cpu_.simd.lanes * (dots_ != nullptr ? 4 : 2);
  return group_columns() / kColumns * layout_.panel_bytes() / kBytesOfACycle +
         rows * layout_.depth * group_columns() / products_of_a_cycle;
}

// The rows that fill no tile are tiles of one row.
void NBitsMultiplier::Prepare(const Pass& pass, Range rows) const {
  if (dots_ == nullptr && pass.rows > kFewFloatRows) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (dots_ != nullptr) {
      const int64_t tile = row < RowsInTiles(pass.rows) ? dots_->tile_rows : 1;
      routines_.quantize_row(layout_, form_, pass.data.Row(row), row % tile, tile,
                             pass.prepared + (row - row % tile) * row_bytes_);
    } else {
      auto* padded = reinterpret_cast<float*>(pass.prepared + row * row_bytes_);
      std::fill(std::copy_n(pass.data.Row(row), layout_.depth, padded), padded + row_bytes_ / sizeof(float), 0.0F);
    }
  }
}

void NBitsMultiplier::Multiply(const Pass& pass, const NBitsPanels& panels, Range columns, const Result& result,
                               std::byte* worker_scratch) const {
  const bool dequantizes = dots_ == nullptr && pass.rows > kFewFloatRows;
  const int64_t step = dequantizes ? group_columns() : kColumns;
  for (int64_t first = columns.begin; first < columns.end; first += step) {
    const Range part{first, std::min(first + step, columns.end)};
    const Result own = result.From(first - columns.begin);
    dequantizes ? MultiplyDequantized(pass, panels, part, own, reinterpret_cast<float*>(worker_scratch))
                : MultiplyPanel(pass, panels, part, own, worker_scratch);
  }
}

void NBitsMultiplier::MultiplyPanel(const Pass& pass, const NBitsPanels& panels, Range columns, const Result& result,
                                    std::byte* scratch) const {
  const NBitsLayout& layout = panels.layout();
  const std::byte* panel = panels.panel(columns.begin / kColumns);
  alignas(kAlignment) std::array<float, kMostTileRows * kColumns> sums;
  const auto store = [&](int64_t row, int64_t count) {
    const Rows output{result.output.Row(row), result.output.pitch};
    const ConstRows addend{result.addend.data == nullptr ? nullptr : result.addend.Row(row), result.addend.pitch};
    cpu_.simd.affine_rows({sums.data(), kColumns}, addend, output, count, columns.size(),
                          {.epilogue = result.epilogue});
  };
  int64_t row = 0;
  if (dots_ != nullptr && pass.rows >= dots_->tile_rows) {
    const NBitsLayout spread = Spread(layout);
    routines_.spread(layout, panel, spread.bits, scratch);
    for (; row < RowsInTiles(pass.rows); row += dots_->tile_rows) {
      dots_->multiply_tile(spread, scratch, pass.prepared + row * row_bytes_, form_.run, sums.data());
      store(row, dots_->tile_rows);
    }
  }
  for (; row < pass.rows; ++row) {
    const std::byte* data = pass.prepared + row * row_bytes_;
    dots_ != nullptr ? dots_->multiply_row[layout.bits](layout, panel, data, form_.run, sums.data())
                     : routines_.multiply_floats(layout, panel, reinterpret_cast<const float*>(data), sums.data());
    store(row, 1);
  }
}

void NBitsMultiplier::MultiplyDequantized(const Pass& pass, const NBitsPanels& panels, Range columns,
                                          const Result& result, float* scratch) const {
  const Product whole{.rows = pass.rows,
                      .columns = columns.size(),
                      .a = {.data = pass.data.data, .pitch = pass.data.pitch, .depth = layout_.depth},
                      .b = scratch,
                      .output = result.output,
                      .addend = result.addend,
                      .epilogue = result.epilogue};
  const int64_t chunks = CeilDiv(layout_.depth, chunk_depth_);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Range depth = PartOf(layout_.depth, chunks, chunk, kMostLanes);
    routines_.dequantize(panels.layout(), panels.panel(columns.begin / kColumns), depth, columns.size(), scratch);
    cpu::Multiply(cpu_, PartOfDepth(whole, depth), {0, columns.size()});
  }
}

}  // namespace ortlite::cpu
