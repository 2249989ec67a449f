#include "backends/cpu/integer/winograd.h"

#include <array>
#include <cstring>
#include <limits>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/integer/output.h"
#include "backends/cpu/window/window_table.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kPoints = kIntegerTilePoints;
constexpr int64_t kTaps = 9;

// The filters' transform is doubled along each axis to stay whole, so the results come four times too large. Sums may
// wrap on the way, but those results must fit int32.
constexpr int64_t kMostInputs = std::numeric_limits<int32_t>::max() / (4 * kTaps * 255 * 255);

struct WinogradFiltersKey {
  TensorType weights;
  Strides strides;
  std::vector<int32_t> zero_points;

  bool operator==(const WinogradFiltersKey&) const = default;
};

std::array<int, 4> TransformTaps(int a, int b, int c) { return {2 * a, a + b + c, a - b + c, 2 * c}; }

// A packed matrix of units of two int16, with a row for each point and each pair of input channels, and then a padded
// row of each filter's sum. The weights are less their zero points.
void PackFilters(const Routines& simd, const IntegerProductOp& op, const Operand& weights, float* packed) {
  const int64_t outputs = weights.shape()[0];
  const int64_t inputs = weights.shape()[1];
  const int64_t rows = kPoints * inputs / 2;
  const Strides& strides = weights.strides;
  const DType dtype = weights.dtype();
  auto* sums = reinterpret_cast<int32_t*>(packed + PackedFloats(simd, rows, outputs));
  std::fill_n(packed, PackedFloats(simd, rows + 1, outputs), 0.0F);
  for (int64_t first = 0; first < outputs; first += simd.panel_columns) {
    const int64_t count = std::min(simd.panel_columns, outputs - first);
    const int64_t width = RoundUp(count, simd.lanes);
    for (int64_t input = 0; input < inputs; ++input) {
      auto* row = reinterpret_cast<int16_t*>(packed + first * rows + input / 2 * width) + input % 2;
      for (int64_t column = 0; column < count; ++column) {
        const int64_t output = first + column;
        const auto* filter = static_cast<const uint8_t*>(weights.constant) + output * strides[0] + input * strides[1];
        const int zero = Signed(dtype, op.weight_zeros.empty() ? 0 : op.weight_zeros[output]);
        const auto line = [&](int64_t y) {
          const auto tap = [&](int64_t x) { return Signed(dtype, filter[y * strides[2] + x * strides[3]]) - zero; };
          return TransformTaps(tap(0), tap(1), tap(2));
        };
        const std::array lines = {line(0), line(1), line(2)};
        sums[output] += lines[0][1] + lines[1][1] + lines[2][1];
        for (int64_t x = 0; x < 4; ++x) {
          const std::array<int, 4> points = TransformTaps(lines[0][x], lines[1][x], lines[2][x]);
          for (int64_t y = 0; y < 4; ++y)
            row[(4 * y + x) * inputs * width + 2 * column] = static_cast<int16_t>(points[y]);
        }
      }
    }
  }
}

// A tile is a window of 4x4 pixels at stride 2.
TapAxes TileAxes(const ConvGeometry& geometry) {
  TapAxes axes = {{.outputs = geometry.batch}, {}, {}};
  int64_t pitch = geometry.input_channels / 4;
  for (size_t index = 2; index > 0; --index) {
    const WindowAxis& axis = geometry.window[index - 1];
    axes[index] = {CeilDiv(axis.output, 2), 4, 2};
    axes[index].MapInput(-axis.pad_begin, IndexList::Identity(axis.input), pitch);
    pitch *= axis.input;
  }
  axes[0].MapInput(0, IndexList::Identity(geometry.batch), pitch);
  return axes;
}

class IntegerWinogradKernel final : public Kernel {
 public:
  IntegerWinogradKernel(const Cpu& cpu, const IntegerProductOp& op, const ConvGeometry& geometry,
                        const Operands& operands, WeightCache& cache)
      : cpu_(cpu),
        routines_(IntegerRoutinesFor(cpu.isa)),
        output_(cpu, op, operands),
        flip_(FlipOf(operands.inputs[0].dtype())),
        height_(geometry.window[0].output),
        width_(geometry.window[1].output),
        units_(geometry.input_channels / 2),
        tile_pitch_(OddLines(kPoints * units_)),
        table_(TileAxes(geometry), MostTiles(), 0, worker_),
        point_pitch_(OddLines((table_.most_rows() + cpu.simd.tile_rows) * cpu.simd.panel_columns)) {
    const Operand& weights = operands.inputs[EpilogueOp::kWeights];
    filters_ = PackedOnce(cache, weights,
                          FormKey(WinogradFiltersKey{TypeOf(weights.tensor), weights.strides, op.weight_zeros}),
                          PackedFloats(cpu.simd, kPoints * units_ + 1, output_.channels()),
                          [&](const float*, float* packed) { PackFilters(cpu.simd, op, weights, packed); });
    const int64_t pixels = kIntegerTileOutputs * table_.most_rows();
    inputs_ = worker_.Add<float>(table_.most_rows() * tile_pitch_);
    rows_ = worker_.Add<const float*>(table_.most_rows());
    products_ = worker_.Add<float>(kPoints * point_pitch_);
    sums_ = worker_.Add<float>((pixels + 1) * cpu.simd.panel_columns);
    places_ = worker_.Add<int64_t>(pixels);
    offsets_ = worker_.Add<int64_t>(pixels);
    info_ = {"conv int8 winograd", geometry.input_channels, worker_.bytes(),
             2 * operands.outputs[0].tensor.size() * kTaps * geometry.input_channels};
  }

  void Run(const KernelContext& context) const override {
    // Padding holds the zero point, and so counts for nothing.
    std::memset(context.scratch, ZeroIn(context, IntegerProductOp::kDataZero), 2 * units_);
    const ProductTasks tasks(cpu_, 1, table_.pixels(), kPoints * units_, output_.channels(), table_.most_rows());
    tasks.Run(context.threads(), [&](const ProductTasks::Task& task, int worker) {
      RunBlock(context, task.rows, task.columns, context.scratch_of(worker));
    });
  }

 private:
  // Few tiles keep their products in the first-level cache. Filters that come from beyond the second need more to pay.
  int64_t MostTiles() const {
    const int64_t bytes = 4 * kPoints * units_ * output_.channels();
    return (bytes <= cpu_.caches.level2 / 2 ? 4 : 9) * cpu_.simd.tile_rows;
  }

  // Gives each output of these tiles that exists a row of sums and an offset, and returns their number. Those beyond
  // the edges share a spare row.
  int64_t ListOutputs(Range tiles, int64_t* places, int64_t* offsets) const {
    const int64_t across = CeilDiv(width_, 2);
    const int64_t down = CeilDiv(height_, 2);
    int64_t count = 0;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int64_t left = 2 * (tile % across);
      const int64_t top = 2 * (tile / across % down);
      const int64_t image = tile / across / down;
      for (int64_t y = top; y < top + 2; ++y) {
        for (int64_t x = left; x < left + 2; ++x) {
          const bool exists = y < height_ && x < width_;
          *places++ = exists ? count : kIntegerTileOutputs * table_.most_rows();
          if (exists) offsets[count++] = ((image * height_ + y) * width_ + x) * output_.channels();
        }
      }
    }
    return count;
  }

  void RunBlock(const KernelContext& context, Range tiles, Range columns, std::byte* scratch) const {
    const Routines& simd = cpu_.simd;
    const WindowTable::Block block = table_.Build(context.input<float>(EpilogueOp::kData),
                                                  reinterpret_cast<const float*>(context.scratch), tiles, scratch);
    const Rows inputs{inputs_.In(scratch), tile_pitch_};
    routines_.transform_inputs({.table = block.table, .pitch = block.pitch, .depth = 2 * units_}, tiles.size(), flip_,
                               inputs);
    for (int64_t tile = 0; tile < tiles.size(); ++tile) rows_.In(scratch)[tile] = inputs.Row(tile);
    const int64_t pixels = ListOutputs(tiles, places_.In(scratch), offsets_.In(scratch));
    const IntegerOutput::Place place{0, offsets_.In(scratch)};
    const auto* filters = static_cast<const float*>(filters_.get());
    const float* filter_sums = filters + PackedFloats(simd, kPoints * units_, output_.channels());
    Product product{.rows = tiles.size(), .a = {.table = rows_.In(scratch), .depth = units_}};
    for (int64_t column = columns.begin; column < columns.end; column += simd.panel_columns) {
      product.columns = std::min(simd.panel_columns, columns.end - column);
      const int64_t floats = PackedFloats(simd, units_, product.columns);
      for (int64_t point = 0; point < kPoints; ++point) {
        product.a.offset = point * units_;
        product.b = filters + column * kPoints * units_ + point * floats;
        product.upcoming = product.b + floats;
        product.upcoming_floats = std::min(floats, static_cast<int64_t>(filter_sums - product.upcoming));
        product.output = {products_.In(scratch) + point * point_pitch_, simd.panel_columns};
        routines_.wide.multiply(product, {});
      }
      routines_.transform_outputs({products_.In(scratch), simd.panel_columns, point_pitch_}, tiles.size(),
                                  product.columns, places_.In(scratch), {sums_.In(scratch), simd.panel_columns});
      Sums sums = output_.Panel(context, place, column);
      sums.data = reinterpret_cast<const int32_t*>(sums_.In(scratch));
      sums.rows = pixels;
      sums.columns = product.columns;
      sums.data_zero_point = ZeroIn(context, IntegerProductOp::kDataZero) ^ flip_;
      sums.weight_sums = reinterpret_cast<const int32_t*>(filter_sums) + column;
      output_.Store(sums);
    }
    output_.Finish(context, place, pixels, columns);
  }

  Cpu cpu_;
  const IntegerRoutines& routines_;
  IntegerOutput output_;
  uint8_t flip_;
  int64_t height_;  // Of the output.
  int64_t width_;
  int64_t units_;  // That the input channels take as int16.
  int64_t tile_pitch_;
  ScratchLayout worker_;
  WindowTable table_;
  int64_t point_pitch_;
  std::shared_ptr<void> filters_;
  ScratchLayout::Part<float> inputs_;  // [tile][point][unit]
  ScratchLayout::Part<const float*> rows_;
  ScratchLayout::Part<float> products_;  // [point][tile][column]
  ScratchLayout::Part<float> sums_;
  ScratchLayout::Part<int64_t> places_;
  ScratchLayout::Part<int64_t> offsets_;
};

bool Pays(const ConvGeometry& geometry) {
  constexpr int64_t kLeastTiles = 12;  // Fewer would wait for the filters, which are 3.6 times as large.
  const auto plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= 4;
  };
  if (geometry.groups != 1 || geometry.window.size() != 2 || !std::ranges::all_of(geometry.window, plain)) return false;
  const int64_t inputs = geometry.input_channels;
  const int64_t tiles = geometry.batch * CeilDiv(geometry.window[0].output, 2) * CeilDiv(geometry.window[1].output, 2);
  return inputs % 4 == 0 && inputs >= 2 * kMostLanes && inputs <= kMostInputs &&
         geometry.output_channels >= kMostLanes && tiles >= kLeastTiles;
}

}  // namespace

std::unique_ptr<Kernel> MakeIntegerWinograd(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands,
                                            WeightCache& cache) {
  const DotProduct::Form form = IntegerRoutinesFor(cpu.isa).fastest.form;
  if (form != DotProduct::Form::kPairs && form != DotProduct::Form::kWide) return nullptr;
  if (cpu.conv == ConvAlgorithm::kDirect || cpu.memory == MemoryMode::kLow) return nullptr;
  if (!op.geometry || op.transposed || !Pays(*op.geometry)) return nullptr;
  return std::make_unique<IntegerWinogradKernel>(cpu, op, *op.geometry, operands, cache);
}

}  // namespace ortlite::cpu
