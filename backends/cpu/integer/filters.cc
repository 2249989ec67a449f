#include "backends/cpu/integer/filters.h"

#include <cstring>
#include <utility>

#include "backends/cpu/gemm.h"
#include "core/weight_cache.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kUnit = 4;

// A byte of either type as a signed one, from the same origin as its zero point gets.
int Signed(DType dtype, int value) { return (static_cast<uint8_t>(value) ^ FlipOf(dtype)) - 128; }

}  // namespace

IntegerFilters::IntegerFilters(const Routines& simd, DotProduct::Form form, const IntegerProductOp& op,
                               const Operand& weights, WeightCache& cache)
    : groups(op.geometry ? op.geometry->groups : 1),
      inputs(weights.shape()[1 - op.column_axis]),
      outputs(weights.shape()[op.column_axis] / groups),
      taps(ElementCount(weights.shape(), 2, weights.rank())),
      lanes_(simd.lanes) {
  const int64_t channels = groups * outputs;
  depthwise = groups > 1 && inputs == 1 && outputs == 1;
  if (depthwise) inputs = outputs = std::exchange(groups, 1);
  if (form == DotProduct::Form::kWide && !depthwise) per_unit = 2;
  units = CeilDiv(inputs, per_unit);
  width_ = RoundUp(outputs, depthwise ? simd.panel_columns : simd.lanes);
  zeros.assign(channels + kMostLanes, 0);
  for (int64_t channel = 0; channel < channels; ++channel) {
    zeros[channel] = Signed(weights.dtype(), op.weight_zeros.empty() ? 0 : op.weight_zeros[channel]);
  }

  std::string key =
      fmt::format("bytes {} {} {} {} {}", Name(weights.dtype()), depthwise, per_unit, groups, op.column_axis);
  AppendToKey(key, weights.shape());
  AppendToKey(key, op.weight_zeros);
  memory_ = cache.Get(weights.constant_owner, weights.constant, std::move(key), [&] {
    const int64_t bytes = (CheckedMultiply(groups * width_ + lanes_, rows()) + channels) * kUnit;
    std::shared_ptr<void> memory = cache.Allocate(bytes);
    Pack(simd, op, weights, static_cast<std::byte*>(std::memset(memory.get(), 0, bytes)));
    return memory;
  });
  if (depthwise || std::ranges::all_of(zeros, [](int32_t zero) { return zero == 0; })) zeros.clear();
}

void IntegerFilters::Put(std::byte* unit, int64_t index, int value) const {
  if (per_unit == kUnit) {
    unit[index] = static_cast<std::byte>(value);
  } else {
    reinterpret_cast<int16_t*>(unit)[index] = static_cast<int16_t>(value);
  }
}

void IntegerFilters::Pack(const Routines& simd, const IntegerProductOp& op, const Operand& weights,
                          std::byte* packed) const {
  const auto* from = static_cast<const uint8_t*>(weights.constant);
  const DType dtype = weights.dtype();
  const int64_t channel_stride = weights.strides[op.column_axis];
  const int64_t input_stride = weights.strides[1 - op.column_axis];
  const int64_t depth = depthwise ? 1 : inputs;
  const int unit_shift = per_unit == kUnit ? 2 : 1;
  std::byte* ones = packed + groups * width_ * rows() * kUnit;
  auto* sums = reinterpret_cast<uint32_t*>(ones + lanes_ * rows() * kUnit);
  for (int64_t channel = 0; channel < groups * outputs; ++channel) {
    const int64_t column = channel % outputs;
    const int64_t first = column / simd.panel_columns * simd.panel_columns;
    const int64_t width = std::min(simd.panel_columns, width_ - first);
    std::byte* to = packed + ((channel / outputs * width_ + first) * rows() + column - first) * kUnit;
    uint32_t sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap, to += rows() / taps * width * kUnit) {
      const uint8_t* filter = from + channel * channel_stride + tap;
      for (int64_t input = 0; input < depth; ++input) {
        const int value = Signed(dtype, filter[input * input_stride]);
        sum += value - zeros[channel];
        if (depthwise) {
          *reinterpret_cast<int32_t*>(to) = value - zeros[channel];
        } else {
          Put(to + (input >> unit_shift) * width * kUnit, input & (per_unit - 1), value);
        }
      }
    }
    sums[channel] = sum;
  }
  for (int64_t tap = 0; tap < taps && !depthwise; ++tap) {
    for (int64_t input = 0; input < inputs; ++input) {
      Put(ones + (tap * units + input / per_unit) * lanes_ * kUnit, input % per_unit, 1);
    }
  }
}

}  // namespace ortlite::cpu
