// MaxPool, AveragePool, LpPool and MaxUnpool.
#include "ops/nn/pool.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/tensor/cast.h"

namespace ortlite {
namespace {

double LowestFinite(DType dtype) {
  switch (dtype) {
    case DType::kUint8:
      return 0;
    case DType::kInt8:
      return -128;
    case DType::kFloat16:
      return -65504;
    case DType::kBfloat16:
      return -0x1.FEp127;
    case DType::kFloat32:
      return std::numeric_limits<float>::lowest();
    default:
      return std::numeric_limits<double>::lowest();
  }
}

// How many taps of a window that begins at `start` lie before `limit`.
int64_t TapsBefore(const WindowAxis& axis, int64_t start, int64_t limit) {
  return limit <= start ? 0 : std::min(axis.kernel, CeilDiv(limit - start, axis.dilation));
}

// Lists, in ascending order, the input positions that output `position` reads. The padding is never walked, since it
// may be far larger than the input. Returns the number of taps within the padded input.
double ListCells(const Window& window, int64_t position, std::vector<int64_t>& cells) {
  cells.assign(1, 0);
  double padded_taps = 1;
  int64_t pitch = 1;
  for (size_t i = window.size(); i-- > 0;) {
    const WindowAxis& axis = window[i];
    const int64_t start = position % axis.output * axis.stride - axis.pad_begin;
    const int64_t first = TapsBefore(axis, start, 0);
    const int64_t taps = TapsBefore(axis, start, axis.input) - first;
    const int64_t count = std::ssize(cells);
    cells.resize(count * taps);
    for (int64_t tap = taps - 1; tap >= 0; --tap) {
      const int64_t offset = (start + (first + tap) * axis.dilation) * pitch;
      for (int64_t j = 0; j < count; ++j) cells[tap * count + j] = cells[j] + offset;
    }
    padded_taps *= static_cast<double>(TapsBefore(axis, start, axis.input + axis.pad_end));
    position /= axis.output;
    pitch *= axis.input;
  }
  return padded_taps;
}

// The first cell that holds the maximum or a NaN.
int64_t ArgMax(const double* plane, const std::vector<int64_t>& cells) {
  int64_t best = cells.front();
  for (const int64_t cell : cells) {
    if (std::isnan(plane[cell])) return cell;
    if (plane[cell] > plane[best]) best = cell;
  }
  return best;
}

double Sum(const double* plane, const std::vector<int64_t>& cells) {
  double sum = 0;
  for (const int64_t cell : cells) sum += plane[cell];
  return sum;
}

double Norm(const double* plane, const std::vector<int64_t>& cells, double power) {
  double sum = 0;
  for (const int64_t cell : cells) sum += std::pow(std::abs(plane[cell]), power);
  return std::pow(sum, 1 / power);
}

double ParsePower(const NodeDef& node) {
  const auto attribute = std::ranges::find(node.attributes, "p", &Attribute::name);
  const bool real = attribute != node.attributes.end() && attribute->kind == Attribute::Kind::kFloat;  // Version 1.
  const double power = real ? node.GetFloat("p") : static_cast<double>(node.GetInt("p", 2));
  if (!std::isfinite(power) || power <= 0) Invalid("p is {}, but must be positive", power);
  return power;
}

template <Pooling kPooling>
OpPointer ParsePool(NodeDef& node) {
  return std::make_shared<PoolOp>(node, kPooling);
}

// Inputs: data, MaxPool's indices, the optional output shape.
class MaxUnpoolOp final : public TensorOp {
 public:
  explicit MaxUnpoolOp(NodeDef& node) : window_(node) {}

  bool ReadsValue(int input) const override { return input == 2; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    const Tensor& indices = inputs.Typed(1, "the indices", kIndexTypes);
    if (indices.shape() != data.shape()) {
      Invalid("the indices have shape {}, but the input {}", ToString(indices.shape()), ToString(data.shape()));
    }
    Window window = window_.Resolve(SpatialSizes(data), window_.kernel_shape);
    if (inputs.has(2)) {
      const Shape shape = inputs.Ints(2, "output_shape");
      if (std::ssize(shape) != data.rank() || shape[0] != data.shape()[0] || shape[1] != data.shape()[1] ||
          (ElementCount(shape) == 0 && data.size() > 0)) {
        Invalid("output_shape {} does not fit the input {}", ToString(shape), ToString(data.shape()));
      }
      return {{data.dtype(), shape}};
    }
    for (WindowAxis& axis : window) {
      const int64_t natural = CheckedAdd(CheckedMultiply(axis.input - 1, axis.stride), Extent(axis));
      axis.output = CheckedAdd(natural, -CheckedAdd(axis.pad_begin, axis.pad_end));
      if (axis.output < (axis.input == 0 ? 0 : 1)) {
        Invalid("pads {} and {} leave nothing of an axis of {} elements", axis.pad_begin, axis.pad_end, natural);
      }
    }
    return {{data.dtype(), OutputShape(data.shape()[0], data.shape()[1], window)}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    FillZero(outputs[0]);
    const Tensor indices = inputs[1].dtype() == DType::kInt64 ? inputs[1] : CastTensor(inputs[1], DType::kInt64);
    const int width = BitWidth(inputs[0].dtype());
    if (width == 16) return Place<uint16_t>(inputs[0], indices, outputs[0]);
    width == 32 ? Place<uint32_t>(inputs[0], indices, outputs[0]) : Place<uint64_t>(inputs[0], indices, outputs[0]);
  }

 private:
  template <typename Bits>
  static void Place(const Tensor& data, const Tensor& indices, Tensor& output) {
    const auto* from = static_cast<const Bits*>(data.data());
    auto* to = static_cast<Bits*>(output.data());
    const int64_t size = output.size();
    for (const int64_t index : indices.values<int64_t>()) {
      if (index < 0 || index >= size)
        Invalid("index {} is outside an output of shape {}", int64_t{index}, ToString(output.shape()));
      to[index] = *from++;
    }
  }

  WindowAttributes window_;
};

OpPointer ParseMaxUnpool(NodeDef& node) {
  RefuseAttributes(node, {"auto_pad"});
  return Parse<MaxUnpoolOp>(node);
}

}  // namespace

PoolOp::PoolOp(NodeDef& node, Pooling pooling)
    : pooling_(pooling),
      window_(node),
      ceil_mode_(node.GetBool("ceil_mode", false)),
      counts_padding_(node.GetBool("count_include_pad", false)),
      wants_indices_(node.HasOutput(1)),
      column_major_indices_(node.GetBool("storage_order", false)),
      power_(ParsePower(node)) {
  if (pooling != Pooling::kAverage) RefuseAttributes(node, {"count_include_pad"});
  if (pooling != Pooling::kMax) RefuseAttributes(node, {"storage_order"});
  if (pooling != Pooling::kLp) RefuseAttributes(node, {"p"});
  if (window_.kernel_shape.empty()) Invalid("the attribute kernel_shape is missing");
}

double PoolOp::EmptyResult(DType dtype) const {
  return pooling_ == Pooling::kMax ? std::max(LowestFinite(dtype), LowestFinite(range_)) : 0;
}

OpPointer PoolOp::Widened(DType narrow) const {
  auto widened = std::make_shared<PoolOp>(*this);
  widened->range_ = narrow;
  return widened;
}

Window PoolOp::Geometry(const Inputs& inputs) const {
  return window_.Slide(SpatialSizes(inputs[0]), window_.kernel_shape, ceil_mode_);
}

std::vector<TensorType> PoolOp::Infer(const Inputs& inputs) const {
  const Window window = Geometry(inputs);
  const Shape shape = OutputShape(inputs[0].shape()[0], inputs[0].shape()[1], window);
  std::vector<TensorType> types = {{inputs[0].dtype(), shape}};
  if (wants_indices_) types.push_back({DType::kInt64, shape});
  return types;
}

void PoolOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const Window window = Geometry(inputs);
  const std::vector<double> data = Widen<double>(inputs[0]);
  const Shape sizes = Sizes(window, &WindowAxis::input);
  const int64_t plane_size = ElementCount(sizes);
  const int64_t planes = ElementCount(outputs[0].shape(), 0, 2);
  const int64_t positions = outputs[0].size() / planes;

  AxisOrder index_order = RowMajorOrder(static_cast<int>(sizes.size()));
  if (column_major_indices_) std::ranges::reverse(index_order);
  const Strides index_strides = DenseStrides(sizes, index_order);

  std::vector<double> results = ScratchVector<double>(outputs[0].size(), EmptyResult(inputs[0].dtype()));
  std::vector<int64_t> indices = ScratchVector<int64_t>(wants_indices_ ? std::ssize(results) : 0, -1);

  // The other axes of an empty input may be longer than any list of cells.
  context.threads().ParallelFor(
      data.empty() ? 0 : positions, planes * 20, [&](int64_t begin, int64_t end, int /*worker*/) {
        std::vector<int64_t> cells;
        for (int64_t position = begin; position < end; ++position) {
          const double padded_taps = ListCells(window, position, cells);
          if (cells.empty()) continue;
          CountWork(4 * planes * std::ssize(cells));
          for (int64_t i = 0; i < planes; ++i) {
            const double* plane = &data[i * plane_size];
            const int64_t at = i * positions + position;
            if (pooling_ == Pooling::kMax) {
              const int64_t best = ArgMax(plane, cells);
              results[at] = plane[best];
              if (wants_indices_) indices[at] = i * plane_size + OffsetAt(best, sizes, index_strides);
            } else if (pooling_ == Pooling::kSum) {
              results[at] = Sum(plane, cells);
            } else if (pooling_ == Pooling::kAverage) {
              results[at] = Sum(plane, cells) / (counts_padding_ ? padded_taps : static_cast<double>(cells.size()));
            } else {
              results[at] = Norm(plane, cells, power_);
            }
          }
        }
      });
  Narrow(results, outputs[0]);
  if (wants_indices_) Narrow(indices, outputs[1]);
}

void RegisterPools(Registry& registry) {
  constexpr TypeSet kMaxPoolTypes = kFloatTypes | TypeSet{DType::kInt8, DType::kUint8};
  registry.Add({"MaxPool", 1, {1, 1}, {1, 2}, kMaxPoolTypes, ParsePool<Pooling::kMax>});
  registry.Add({"AveragePool", 1, {1, 1}, {1, 1}, kFloatTypes, ParsePool<Pooling::kAverage>});
  registry.Add({"LpPool", 1, {1, 1}, {1, 1}, kFloatTypes, ParsePool<Pooling::kLp>});
  registry.Add({"MaxUnpool", 9, {2, 3}, {1, 1}, kFloatTypes, ParseMaxUnpool});
}

}  // namespace ortlite
