#include "backends/cpu/integer/weight_tiles.h"

#include <array>
#include <utility>

#include "backends/cpu/gemm/gemm.h"
#include "core/tensor/convert.h"

namespace ortlite::cpu {
namespace {

using Granularity = QuantizedWeight::Granularity;

constexpr int64_t kFewRows = 8;
constexpr int64_t kSmallTileFloats = 4096;  // Such a tile stays in the first-level cache.

struct WideScalesKey {
  TensorType scales;

  bool operator==(const WideScalesKey&) const = default;
};

}  // namespace

bool WeightTiles::Takes(const QuantizedWeight& weight) {
  constexpr TypeSet kCodeTypes = kInt8Types | TypeSet{DType::kInt4, DType::kUint4};
  const Tensor& codes = weight.codes();
  if (!kCodeTypes.Has(codes.dtype()) || codes.rank() != 2) return false;
  const int64_t columns = codes.shape()[1];
  // With a float16 scale the product is exact in float32, and so is rounded only once.
  const bool half = weight.dtype() == DType::kFloat16 && weight.scales().dtype() == DType::kFloat16;
  const bool whole_vectors = weight.granularity() != Granularity::kBlock || weight.axis() == 0 ||
                             weight.block_size() % kMostLanes == 0 || weight.block_size() == columns;
  return (weight.dtype() == DType::kFloat32 || half) && whole_vectors && columns * BitWidth(codes.dtype()) % 8 == 0;
}

WeightTiles::WeightTiles(Isa isa, std::shared_ptr<const QuantizedWeight> weight, WeightCache& cache)
    : weight_(std::move(weight)), dequantize_(DequantizeTileFor(isa)) {
  const Tensor& codes = weight_->codes();
  const Tensor& scales = weight_->scales();
  if (scales.dtype() != DType::kFloat32) {
    wide_scales_ = cache.Get(scales.owner(), scales.data(), FormKey(WideScalesKey{TypeOf(scales)}), [&] {
      Tensor wide = UninitializedTensor(DType::kFloat32, scales.shape());
      Widen<float>(scales, 0, wide.values<float>());
      return wide.owner();
    });
  }
  const Granularity granularity = weight_->granularity();
  std::array<int64_t, 2> group = {codes.shape()[0], codes.shape()[1]};
  if (granularity == Granularity::kBlock) group = {1, 1};
  if (granularity != Granularity::kTensor) group[weight_->axis()] = std::max<int64_t>(weight_->block_size(), 1);
  matrix_ = {.codes = static_cast<const uint8_t*>(codes.data()),
             .zero_points = static_cast<const uint8_t*>(weight_->zero_points().data()),
             .scales = static_cast<const float*>(wide_scales_ != nullptr ? wide_scales_.get() : scales.data()),
             .columns = codes.shape()[1],
             .bits = BitWidth(codes.dtype()),
             .is_signed = codes.dtype() == DType::kInt8 || codes.dtype() == DType::kInt4,
             .rounds_to_float16 = weight_->dtype() == DType::kFloat16,
             .group_rows = group[0],
             .group_columns = group[1],
             .group_pitch = CeilDiv(codes.shape()[1], group[1])};
  if (const Levels* levels = weight_->levels()) {
    matrix_.levels = levels->values.data();
    matrix_.high_first = levels->high_first;
  }
}

std::unique_ptr<QuantizedFactor> QuantizedFactor::Of(const Cpu& cpu, const Operand& b, int64_t rows,
                                                     WeightCache& cache) {
  std::shared_ptr<const QuantizedWeight> weight = AsQuantized(b.weight);
  if (weight == nullptr || !WeightTiles::Takes(*weight) || b.offset != 0) return nullptr;
  const int64_t depth = b.shape().end()[-2];
  const Shape matrix = {depth, b.shape().back()};
  const Strides strides(b.strides.end() - 2, b.strides.end());
  const bool plain = weight->shape() == matrix && IsDense(matrix, strides, {0, 1});
  const bool transposed = weight->shape() == Shape{matrix[1], depth} && IsDense(matrix, strides, {1, 0});
  if ((!plain && !transposed) || b.tensor.size() != weight->codes().size()) return nullptr;
  return std::make_unique<QuantizedFactor>(cpu, WeightTiles(cpu.isa, std::move(weight), cache), !plain, rows, depth);
}

QuantizedFactor::QuantizedFactor(const Cpu& cpu, WeightTiles tiles, bool transposed, int64_t rows, int64_t depth)
    : cpu_(cpu), tiles_(std::move(tiles)), transposed_(transposed), by_dots_(transposed && rows <= kFewRows) {
  if (by_dots_) {
    tile_depth_ = RoundUp(depth, kMostLanes);
    tile_columns_ = std::clamp<int64_t>(kSmallTileFloats / tile_depth_, 1, kMostLanes);
  } else if (rows <= kFewRows) {
    tile_columns_ = 2 * kMostPanelColumns;
    tile_depth_ = kSmallTileFloats / tile_columns_;
  } else {
    tile_columns_ = kMostPanelColumns;
    tile_depth_ = RoundUp(std::min(depth, ChunkDepth(cpu)), kMostLanes);
  }
}

// A transposed tile is first read as plain rows, which take as much room again behind its panels.
int64_t QuantizedFactor::scratch_floats() const {
  return (transposed_ && !by_dots_ ? 2 : 1) * tile_depth_ * tile_columns_;
}

void QuantizedFactor::Multiply(const Product& product, Range columns, float* scratch) const {
  if (by_dots_) return MultiplyByDots(product, columns, scratch);
  for (int64_t first = 0; first < product.a.depth; first += tile_depth_) {
    const Range depth{first, std::min(first + tile_depth_, product.a.depth)};
    const Product part = PartOfDepth(product, depth);
    for (int64_t column = columns.begin; column < columns.end; column += tile_columns_) {
      const int64_t width = std::min(tile_columns_, columns.end - column);
      MakePanels(depth, {column, column + width}, scratch);
      const Product tile{.rows = product.rows,
                         .columns = width,
                         .a = part.a,
                         .b = scratch,
                         .output = product.output.From(column),
                         .addend = part.addend.From(column),
                         .epilogue = part.epilogue.From(column)};
      cpu::Multiply(cpu_, tile, {0, width});
    }
  }
}

void QuantizedFactor::MakePanels(Range depth, Range columns, float* panels) const {
  const int64_t panel = cpu_.simd.panel_columns;
  if (transposed_) {
    float* rows = panels + tile_depth_ * tile_columns_;
    tiles_.Read(columns, depth, {rows, tile_depth_, panel});
    return PackMatrix(cpu_.simd, {rows, 1, tile_depth_}, depth.size(), columns.size(), panels);
  }
  const int64_t whole = columns.size() / panel * panel;
  if (whole > 0) tiles_.Read(depth, {columns.begin, columns.begin + whole}, {panels, panel, panel * depth.size()});
  if (whole == columns.size()) return;
  tiles_.Read(depth, {columns.begin + whole, columns.end},
              {panels + whole * depth.size(), RoundUp(columns.size() - whole, cpu_.simd.lanes)});
}

// With few rows, transposing the weight would cost more than all the multiplications.
void QuantizedFactor::MultiplyByDots(const Product& product, Range columns, float* scratch) const {
  std::array<float, kFewRows * kMostPanelColumns> sums{};
  for (int64_t first = columns.begin; first < columns.end; first += kMostPanelColumns) {
    const int64_t end = std::min(first + kMostPanelColumns, columns.end);
    for (int64_t column = first; column < end; column += tile_columns_) {
      const Range part{column, std::min(column + tile_columns_, end)};
      tiles_.Read(part, {0, product.a.depth}, {scratch, tile_depth_, cpu_.simd.panel_columns});
      for (int64_t row = 0; row < product.rows; ++row) {
        const ProductSums dots{
            {scratch, tile_depth_, 1}, {product.a.data + row * product.a.pitch, 0, 1}, product.a.depth};
        cpu_.simd.dot_rows(dots, &sums[row * kMostPanelColumns + column - first], part.size());
      }
    }
    cpu_.simd.affine_rows({sums.data(), kMostPanelColumns}, product.addend.From(first), product.output.From(first),
                          product.rows, end - first, {.epilogue = product.epilogue.From(first)});
  }
}

}  // namespace ortlite::cpu
