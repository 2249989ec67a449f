#include "backends/cpu/bfloat16/product.h"

#include "backends/cpu/bfloat16/pair_panels.h"
#include "ops/fused/fused_ops.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kChunkUnit = 2 * kMostLanes;  // Floats that make whole vectors of pairs.

struct PairMatricesKey {
  Shape shape;
  Strides strides;

  bool operator==(const PairMatricesKey&) const = default;
};

}  // namespace

std::shared_ptr<const Bfloat16Product> Bfloat16Product::For(const Cpu& cpu, const EpilogueOp& op, int64_t depth,
                                                            int64_t columns) {
  if (Bfloat16RoutinesOf(cpu) == nullptr || op.plain_sums || !SuitsBfloat16(depth, columns)) return nullptr;
  return std::make_shared<Bfloat16Product>(cpu, depth, columns);
}

Bfloat16Product::Bfloat16Product(const Cpu& cpu, int64_t depth, int64_t columns)
    : routines_(*Bfloat16RoutinesFor(cpu.isa)),
      cpu_(ForPairs(cpu)),
      depth_(depth),
      columns_(columns),
      chunks_(CeilDiv(PairsOf(depth), ChunkDepth(cpu))),
      pitch_(OddLines(PairsOf(CeilDiv(depth, chunks_ * kChunkUnit) * kChunkUnit))),
      stays_cached_(chunks_ == 1 && ByteCount(DType::kFloat32, packed_pairs()) <= cpu.caches.level2 / 4) {}

int64_t Bfloat16Product::packed_pairs() const { return PackedFloats(cpu_.simd, PairsOf(depth_), columns_); }

int64_t Bfloat16Product::most_rows() const { return ProductTasks::MostRows(cpu_, PairsOf(depth_), columns_); }

std::shared_ptr<void> Bfloat16Product::MatricesOf(const Operand& b, WeightCache& cache) const {
  StridedMatrix matrix{nullptr, b.strides.end()[-2], b.strides.back()};
  if (std::shared_ptr<void> held = PairPanels::MemoryOf(b, matrix, depth_, columns_)) return held;
  const Shape batch(b.shape().begin(), b.shape().end() - 2);
  const int64_t count = ElementCount(batch);
  return PackedOnce(
      cache, b, FormKey(PairMatricesKey{b.shape(), b.strides}), CheckedMultiply(count, packed_pairs()),
      [&](const float* first, float* packed) {
        for (int64_t index = 0; index < count; ++index) {
          matrix.data = first + OffsetAt(index, batch, b.strides);
          PackPairs(routines_, matrix, depth_, columns_, {packed + index * packed_pairs(), PairsOf(depth_)});
        }
      });
}

// Rounding is a burst of loads with nothing to hide behind. So where the panels need no prefetching, each fetches its
// share of the rows that are rounded next.
void Bfloat16Product::MultiplyAndFetch(const Product& pairs, Range columns, const float* next_rows,
                                       int64_t pitch) const {
  const int64_t width = cpu_.simd.panel_columns;
  Product panel = pairs;
  panel.upcoming = next_rows;
  panel.upcoming_floats = CeilDiv(pairs.rows * pitch, CeilDiv(columns.size(), width));
  for (int64_t column = columns.begin; column < columns.end; column += width, panel.upcoming += panel.upcoming_floats) {
    panel.columns = std::min(width, columns.end - column);
    panel.b = pairs.b + column * pairs.a.depth;
    panel.output = pairs.output.From(column);
    panel.addend = pairs.addend.From(column);
    panel.epilogue = pairs.epilogue.From(column);
    cpu_.simd.multiply_panel(panel);
  }
}

void Bfloat16Product::Multiply(const Product& product, Range columns, float* scratch) const {
  const int64_t pairs = PairsOf(depth_);
  const bool fetches_rows =
      stays_cached_ && product.ahead.size() > 0 && product.rows > cpu_.simd.tile_rows && product.a.pitch < 2 * depth_;
  for (int64_t index = 0; index < chunks_; ++index) {
    const Range depth = PartOf(depth_, chunks_, index, kChunkUnit);
    Product part = PartOfDepth(product, depth);
    routines_.round_rows({part.a.data + part.a.offset, part.a.pitch}, {scratch, pitch_}, part.rows, depth.size());
    part.a = {.data = scratch, .pitch = pitch_, .depth = PairsOf(depth.size())};
    part.ahead = {};
    if (fetches_rows) return MultiplyAndFetch(part, columns, product.a.data + product.ahead.begin, product.a.pitch);
    const int64_t first_row = depth.begin / 2;
    cpu::Multiply(cpu_, part, columns, nullptr, chunks_ == 1 ? PanelRows{} : PanelRows{pairs, &first_row});
  }
}

}  // namespace ortlite::cpu
