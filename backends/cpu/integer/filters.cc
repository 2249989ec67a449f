#include "backends/cpu/integer/filters.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/gemm/gemm.h"
#include "core/backend/weight_cache.h"
#include "core/system/scratch.h"
#include "ops/tensor/cast.h"

namespace ortlite::cpu {
namespace {

struct FiltersKey {
  TensorType weights;
  int64_t groups;
  bool depthwise;
  Strides strides;
  std::vector<int64_t> tap_offsets;
  bool transposed;
  std::vector<int32_t> zero_points;

  bool operator==(const FiltersKey&) const = default;
};

struct ExcessKey {
  FiltersKey filters;

  bool operator==(const ExcessKey&) const = default;
};

constexpr int64_t kUnit = 4;

bool Saturates(int first, int second) { return std::abs(first + second) > kMostPairSum; }

IntegerFilters FiltersOfMatrix(Isa isa, const Tensor& matrix, WeightCache& cache) {
  IntegerProductOp op;
  op.column_axis = 1;
  const Operand weights{matrix, DenseStrides(matrix.shape()), matrix.dtype(), matrix.data(), matrix.owner()};
  return IntegerFilters::Of(isa, op, weights, IntegerFilters::LayoutOfMatrix(op, weights), cache);
}

}  // namespace

IntegerFilters IntegerFilters::Of(Isa isa, const IntegerProductOp& op, const Operand& weights,
                                  const WeightLayout& layout, WeightCache& cache) {
  const IntegerPanels* held = IntegerPanels::Of(weights);
  IntegerFilters filters = held != nullptr ? held->filters() : IntegerFilters(isa, op, weights, layout, cache);
  filters.SetZeroPoints(op, weights.dtype());
  if (filters.depthwise || std::ranges::all_of(filters.zero_points, [](int32_t zero) { return zero == 0; })) {
    filters.zero_points = std::vector<int32_t>();
  }
  return filters;
}

WeightLayout IntegerFilters::LayoutOfMatrix(const IntegerProductOp& op, const Operand& weights) {
  return {0, weights.strides[op.column_axis], weights.strides[1 - op.column_axis], {0}};
}

void IntegerFilters::SetZeroPoints(const IntegerProductOp& op, DType dtype) {
  zero_points.assign(groups * outputs + kMostLanes, 0);
  for (int64_t channel = 0; channel < groups * outputs; ++channel) {
    zero_points[channel] = Signed(dtype, op.weight_zeros.empty() ? 0 : op.weight_zeros[channel]);
  }
}

IntegerFilters::IntegerFilters(Isa isa, const IntegerProductOp& op, const Operand& weights, const WeightLayout& layout,
                               WeightCache& cache)
    : dot(IntegerRoutinesFor(isa).fastest),
      groups(op.geometry ? op.geometry->groups : 1),
      inputs(op.geometry ? op.geometry->input_channels / groups : weights.shape()[1 - op.column_axis]),
      outputs(op.geometry ? op.geometry->output_channels / groups : weights.shape()[op.column_axis]),
      taps(std::ssize(layout.tap_offsets)),
      lanes_(RoutinesFor(isa).lanes),
      panel_(RoutinesFor(isa).panel_columns) {
  depthwise = groups > 1 && inputs == 1 && outputs == 1;
  if (depthwise) inputs = outputs = std::exchange(groups, 1);
  units = CeilDiv(inputs, per_unit);
  width_ = RoundUp(outputs, depthwise ? panel_ : lanes_);
  if (depthwise) SetZeroPoints(op, weights.dtype());

  // All phases of a ConvTranspose read one form of the data, so none may choose by its own weights.
  if (op.transposed && dot.form == DotProduct::Form::kPairs) dot = IntegerRoutinesFor(isa).wide;
  FiltersKey key{TypeOf(weights.tensor),
                 groups,
                 depthwise,
                 {layout.group_stride, layout.output_stride, layout.input_stride, inputs},
                 layout.tap_offsets,
                 op.transposed,
                 zero_points};
  if (dot.form == DotProduct::Form::kPairs && !depthwise) {
    excess_ = cache.Get(weights.constant_owner, weights.constant, FormKey(ExcessKey{key}),
                        [&] { return FindExcess(weights, layout, cache); });
    // Once excess rows add more than a third to a panel, widening to 16 bits is faster. That does not hold for up to
    // four inputs, where widening doubles the single unit.
    const int64_t panels = PanelIndex(groups, 0);
    if (inputs > kUnit && 3 * (ExcessCount() - panels) > panels * rows()) {
      dot = IntegerRoutinesFor(isa).wide;
      excess_ = nullptr;
    }
  }
  if (dot.form == DotProduct::Form::kWide && !depthwise) units = CeilDiv(inputs, per_unit = 2);
  memory_ = cache.Get(weights.constant_owner, weights.constant, FormKey(std::move(key)), [&] {
    const int64_t bytes = (ExcessOffset() + ExcessCount() * panel_) * kUnit;
    std::shared_ptr<void> memory = cache.Allocate(bytes);
    auto* packed = static_cast<std::byte*>(std::memset(memory.get(), 0, bytes));
    if (!depthwise) PackOnes(packed + groups * width_ * rows() * kUnit);
    const bool by_vectors = !op.geometry && op.column_axis == 1 && per_unit == kUnit && excess_ == nullptr;
    by_vectors ? PackMatrix(isa, weights, static_cast<float*>(memory.get())) : Pack(weights, layout, packed);
    return memory;
  });
}

int IntegerFilters::At(int64_t input, int64_t column) const {
  const int64_t first = column / panel_ * panel_;
  const int64_t row = input / per_unit;
  const float* unit = Panel(0, first) + row * std::min(panel_, width_ - first) + column - first;
  if (per_unit != kUnit) return reinterpret_cast<const int16_t*>(unit)[input % per_unit];
  const auto byte_of = [&](const float* four) { return int{reinterpret_cast<const int8_t*>(four)[input % kUnit]}; };
  if (excess_ == nullptr) return byte_of(unit);
  const ExcessRows extra = ExcessOf(0, column);
  const int64_t* starts = excess() + PanelIndex(0, column);
  const int64_t* found = std::lower_bound(extra.rows, extra.rows + (starts[1] - starts[0]), row);
  return byte_of(unit) + (*found == row ? byte_of(extra.b + (found - extra.rows) * panel_ + column - first) : 0);
}

ExcessRows IntegerFilters::ExcessOf(int64_t group, int64_t column) const {
  if (excess_ == nullptr) return {};
  const int64_t start = excess()[PanelIndex(group, column)];
  return {excess() + PanelIndex(groups, 0) + 1 + start, data() + ExcessOffset() + start * panel_};
}

const uint8_t* IntegerFilters::FilterOf(const Operand& weights, const WeightLayout& layout, int64_t channel) const {
  const auto* first = static_cast<const uint8_t*>(weights.constant);
  if (depthwise) return first + channel * layout.group_stride;
  return first + channel / outputs * layout.group_stride + channel % outputs * layout.output_stride;
}

std::shared_ptr<void> IntegerFilters::FindExcess(const Operand& weights, const WeightLayout& layout,
                                                 WeightCache& cache) const {
  const DType dtype = weights.dtype();
  const int64_t input_stride = layout.input_stride;
  const int64_t panels = PanelIndex(groups, 0);
  std::vector<uint8_t> marks = ScratchVector<uint8_t>(panels * rows(), 0);
  for (int64_t channel = 0; channel < groups * outputs; ++channel) {
    const uint8_t* from = FilterOf(weights, layout, channel);
    uint8_t* mark = &marks[PanelIndex(channel / outputs, channel % outputs) * rows()];
    for (int64_t tap = 0; tap < taps; ++tap, mark += units) {
      const uint8_t* filter = from + layout.tap_offsets[tap];
      for (int64_t input = 1; input < inputs; input += 2) {
        if (Saturates(Signed(dtype, filter[(input - 1) * input_stride]), Signed(dtype, filter[input * input_stride])))
          mark[input / kUnit] = 1;
      }
    }
  }
  std::shared_ptr<void> memory =
      cache.Allocate(ByteCount(DType::kInt64, 2 * panels + 1 + std::ranges::count(marks, 1)));
  auto* starts = static_cast<int64_t*>(memory.get());
  int64_t* lists = starts + panels + 1;
  int64_t count = 0;
  for (int64_t panel = 0; panel < panels; ++panel) {
    starts[panel] = count;
    for (int64_t row = 0; row < rows(); ++row) {
      if (marks[panel * rows() + row] != 0) lists[count++] = row;
    }
    lists[count++] = ExcessRows::kEnd;
  }
  starts[panels] = count;
  return memory;
}

void IntegerFilters::Put(std::byte* unit, int64_t index, int value) const {
  if (per_unit == kUnit) {
    unit[index] = static_cast<std::byte>(value);
  } else {
    reinterpret_cast<int16_t*>(unit)[index] = static_cast<int16_t>(value);
  }
}

void IntegerFilters::Pack(const Operand& weights, const WeightLayout& layout, std::byte* packed) const {
  const DType dtype = weights.dtype();
  const int64_t input_stride = layout.input_stride;
  const int64_t depth = depthwise ? 1 : inputs;
  const int unit_shift = per_unit == kUnit ? 2 : 1;
  auto* sums = reinterpret_cast<uint32_t*>(packed + (groups * width_ + lanes_) * rows() * kUnit);
  for (int64_t channel = 0; channel < groups * outputs; ++channel) {
    const int64_t column = channel % outputs;
    const int64_t first = column / panel_ * panel_;
    const int64_t width = std::min(panel_, width_ - first);
    const bool pairs = excess_ != nullptr;
    const int64_t* lists = pairs ? excess() + PanelIndex(groups, 0) + 1 : nullptr;
    int64_t extra = pairs ? excess()[PanelIndex(channel / outputs, column)] : 0;
    std::byte* to = packed + ((channel / outputs * width_ + first) * rows() + column - first) * kUnit;
    const uint8_t* from = FilterOf(weights, layout, channel);
    uint32_t sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap, to += rows() / taps * width * kUnit) {
      const uint8_t* filter = from + layout.tap_offsets[tap];
      for (int64_t input = 0; input < depth; ++input) {
        const int value = Signed(dtype, filter[input * input_stride]);
        sum += depthwise ? value - zero_points[channel] : value;
        if (depthwise) {
          *reinterpret_cast<int32_t*>(to) = value - zero_points[channel];
        } else if (pairs && input % 2 == 1 && Saturates(Signed(dtype, filter[(input - 1) * input_stride]), value)) {
          while (lists[extra] < tap * units + input / kUnit) ++extra;
          Put(packed + (ExcessOffset() + extra * panel_ + column - first) * kUnit, input % kUnit, value);
        } else {
          Put(to + (input >> unit_shift) * width * kUnit, input & (per_unit - 1), value);
        }
      }
    }
    sums[channel] = sum;
  }
}

// Four rows of a row-major matrix make a row of units, and a product with ones gives the sums.
void IntegerFilters::PackMatrix(Isa isa, const Operand& weights, float* packed) const {
  const auto* from = static_cast<const uint8_t*>(weights.constant);
  const auto interleave = IntegerRoutinesFor(isa).interleave;
  const auto flip = static_cast<uint8_t>(FlipOf(weights.dtype()) ^ 0x80);
  const int64_t pitch = weights.strides[0];
  const std::vector<float> ones = ScratchVector<float>(units, std::bit_cast<float>(0x01010101U));
  const float* const table = ones.data();
  std::vector<float> sums(RoutinesFor(isa).tile_rows * panel_);
  for (int64_t column = 0; column < outputs; column += panel_) {
    const int64_t count = std::min(panel_, outputs - column);
    float* panel = packed + column * units;
    for (int64_t input = 0; input < inputs; input += kUnit) {
      interleave(from + input * pitch + column, std::min(kUnit, inputs - input), pitch,
                 panel + input / kUnit * RoundUp(count, lanes_), count, flip, false);
    }
    dot.multiply({1, count, {.table = &table, .depth = units}, panel, {sums.data(), panel_}}, {});
    std::memcpy(packed + (width_ + lanes_) * units + column, sums.data(), count * kUnit);
  }
}

void IntegerFilters::PackOnes(std::byte* ones) const {
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t input = 0; input < inputs; ++input) {
      Put(ones + (tap * units + input / per_unit) * lanes_ * kUnit, input % per_unit, 1);
    }
  }
}

IntegerPanels::IntegerPanels(Isa isa, const Tensor& matrix, WeightCache& slabs)
    : Weight(TypeOf(matrix)), filters_(FiltersOfMatrix(isa, matrix, slabs)) {}

const IntegerPanels* IntegerPanels::Of(const Operand& operand) {
  const auto* panels = dynamic_cast<const IntegerPanels*>(operand.weight.get());
  const bool whole = panels != nullptr && operand.offset == 0 && operand.shape() == panels->shape() &&
                     IsDense(operand.shape(), operand.strides, {0, 1});
  return whole ? panels : nullptr;
}

int IntegerPanels::ElementAt(int64_t position) const {
  return filters_.At(position / shape()[1], position % shape()[1]) + (dtype() == DType::kUint8 ? 128 : 0);
}

float IntegerPanels::At(int64_t position) const { return static_cast<float>(ElementAt(position)); }

Tensor IntegerPanels::Elements(DType dtype) const {
  Tensor original = UninitializedTensor(this->dtype(), shape());
  auto* bytes = static_cast<uint8_t*>(original.data());
  for (int64_t position = 0; position < original.size(); ++position)
    bytes[position] = static_cast<uint8_t>(ElementAt(position));
  return CastTensor(original, dtype);
}

}  // namespace ortlite::cpu
