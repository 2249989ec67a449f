#include "ops/quantization/quantized_weight.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/tensor/convert.h"
#include "ops/math/runs.h"
#include "ops/tensor/indexing.h"

namespace ortlite {
namespace {

bool AreEqual(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && (a.data() == b.data() || Identical(a, b));
}

// The longest run from `first` on whose elements share one scale, or have consecutive ones.
Run RunAt(const QuantizedWeight& weight, int64_t first, int64_t most) {
  Run run{first, std::min(most, kLongestRun)};
  if (weight.granularity() == QuantizedWeight::Granularity::kTensor) return run;
  const AroundAxis sizes(weight.shape(), weight.axis());
  const int64_t column = first % sizes.inner;
  const int64_t index = first / sizes.inner % sizes.size;
  int64_t length = sizes.inner > 1 ? sizes.inner - column : sizes.size - index;
  if (const int64_t block_size = weight.block_size(); block_size > 0) {
    const int64_t block = first / sizes.inner / sizes.size * CeilDiv(sizes.size, block_size) + index / block_size;
    if (sizes.inner == 1) length = std::min(length, block_size - index % block_size);
    run.operands[0] = {block * sizes.inner + column, sizes.inner > 1 ? 1 : 0};
  } else {
    run.operands[0] = {index, sizes.inner > 1 ? 0 : 1};
  }
  run.count = std::min(run.count, length);
  return run;
}

}  // namespace

struct QuantizedWeight::Key {
  TensorType codes;
  DType dtype;
  Scaling scaling;
  FormKey form;

  bool operator==(const Key&) const = default;
};

bool QuantizedWeight::Scaling::operator==(const Scaling& other) const {
  return axis == other.axis && block_size == other.block_size && levels == other.levels &&
         AreEqual(scales, other.scales) && AreEqual(zero_points, other.zero_points);
}

QuantizedWeight::QuantizedWeight(const QuantizationOp& op, const Inputs& inputs, DType dtype)
    : Weight({dtype, inputs[0].shape()}), codes_(inputs[0]), scaling_{inputs[1], inputs.has(2) ? inputs[2] : Tensor()} {
  if (scales().size() == 1) return;
  scaling_.axis = NormalizeAxis(op.axis(), codes_.rank());
  scaling_.block_size = std::min(op.block_size(), shape()[scaling_.axis]);
}

QuantizedWeight::QuantizedWeight(const Levels& levels, Tensor codes, Tensor scales, int64_t block_size)
    : Weight({DType::kFloat32, codes.shape()}),
      codes_(std::move(codes)),
      scaling_{std::move(scales), Tensor(), 1, std::min(block_size, shape()[1]), &levels} {}

QuantizedWeight::Granularity QuantizedWeight::granularity() const {
  if (scales().size() == 1) return Granularity::kTensor;
  return block_size() > 0 ? Granularity::kBlock : Granularity::kAxis;
}

std::optional<int> QuantizedWeight::channel_axis() const {
  return granularity() == Granularity::kAxis ? std::optional(axis()) : std::nullopt;
}

float QuantizedWeight::At(int64_t position) const {
  float element = 0;
  Tensor to = Tensor::Borrow(DType::kFloat32, {}, &element);
  Read(position, 1, to, 0);
  return element;
}

Tensor QuantizedWeight::Elements(DType dtype) const {
  Tensor elements = UninitializedTensor(dtype, shape());
  Read(0, elements.size(), elements, 0);
  return elements;
}

std::shared_ptr<void> QuantizedWeight::Form(WeightCache& cache, FormKey key, WeightCache::Maker make) const {
  return cache.Get(codes_.owner(), codes_.data(), FormKey(Key{TypeOf(codes_), dtype(), scaling_, std::move(key)}),
                   make);
}

void QuantizedWeight::Read(int64_t first, int64_t count, Tensor& to, int64_t to_position) const {
  // The difference of small integers is exact in float32, so the product is rounded just once there too.
  const bool small = (kInt8Types | kTinyIntegerTypes).Has(codes_.dtype()) && dtype() == DType::kFloat32;
  small ? ReadAs<float>(first, count, to, to_position) : ReadAs<double>(first, count, to, to_position);
}

template <typename Wide>
void QuantizedWeight::ReadAs(int64_t first, int64_t count, Tensor& to, int64_t to_position) const {
  RunBuffer<Wide> code_buffer;
  RunBuffer<Wide> buffer;
  // In float32, a 16-bit weight still has only the numbers of its own type.
  Tensor rounded = to.dtype() != dtype() ? UninitializedTensor(dtype(), {std::min(count, kLongestRun)}) : Tensor();
  for (int64_t done = 0; done < count;) {
    const Run run = RunAt(*this, first + done, count - done);
    const std::span<Wide> values = levels() == nullptr ? code_buffer.Load(codes_, run) : code_buffer.Take(run);
    for (int64_t i = 0; levels() != nullptr && i < run.count; ++i)
      values[i] = levels()->values[PackedElement(codes_, (run.first + i) ^ (levels()->high_first ? 1 : 0))];
    if (has_zero_points())
      std::ranges::transform(values, buffer.Load(zero_points(), run, 0), values.begin(), std::minus());
    std::ranges::transform(values, buffer.Load(scales(), run, 0), values.begin(), std::multiplies());
    if (to.dtype() != dtype()) {
      Narrow<Wide>(values, rounded);
      Widen(rounded, 0, values);
    }
    Narrow<Wide>(values, to, to_position + done);
    done += run.count;
  }
}

void QuantizedWeight::Gather(int axis, std::span<const int64_t> indices, Tensor& to) const {
  const AroundAxis sizes(shape(), axis);
  int64_t position = 0;
  for (int64_t outer = 0; outer < sizes.outer; ++outer) {
    for (const int64_t index : indices) {
      Read((outer * sizes.size + CheckedIndex(index, sizes.size, axis)) * sizes.inner, sizes.inner, to, position);
      position += sizes.inner;
    }
  }
}

}  // namespace ortlite
