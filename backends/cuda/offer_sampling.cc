// Pooling and Resize.
#include <algorithm>

#include "backends/cuda/kernels/sampling.h"
#include "backends/cuda/offers.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"

namespace ortlite::cuda {
namespace {

// Fewer than kSampledAxes `axes` are taken as the last ones.
Sampling PlanSampling(const Operands& operands, const std::vector<int>& axes) {
  const Operand& input = operands.inputs[0];
  const Operand& output = operands.outputs[0];
  const AxisOrder order = OrderOf(output);
  Shape shape = output.shape();
  Sampling sampling;
  std::vector<Strides> strides(Sampling::kArrays, Strides(output.rank(), 0));
  strides[Sampling::kInput] = input.strides;
  strides[Sampling::kOutput] = output.strides;
  int slot = kSampledAxes - static_cast<int>(axes.size());
  for (const int axis : axes) {
    sampling.input_strides[slot] = std::exchange(strides[Sampling::kInput][axis], 0);
    strides[Sampling::kFirstIndex + slot++] = IndexStrides(output.rank(), axis);
  }
  for (int axis = 0; axis < output.rank() && !sampling.quads; ++axis) {
    sampling.quads = std::ranges::count(axes, axis) == 0 && shape[axis] % 4 == 0 &&
                     ComesInRuns(input.offset, input.shape(), input.strides, axis, 4) &&
                     ComesInRuns(output.offset, shape, output.strides, axis, 4);
    if (!sampling.quads) continue;
    shape[axis] /= 4;
    strides[Sampling::kInput][axis] = strides[Sampling::kOutput][axis] = 4;
  }
  sampling.outputs = MakeNest<Sampling::kArrays>(shape, order, strides);
  return sampling;
}

template <typename Arguments>
std::unique_ptr<Kernel> MakeSamplingKernel(const char* name, const Arguments& prepared, Holdings holdings) {
  const auto enqueue = [prepared](const KernelContext& context, Queue& queue) {
    Arguments arguments = prepared;
    arguments.sampling.input = context.input<float>(0);
    arguments.sampling.output = context.output<float>();
    return Enqueue(arguments, queue.stream());
  };
  return MakeKernel({name}, enqueue, std::move(holdings));
}

std::vector<PoolArguments::Span> SpansOf(const WindowAxis& axis, bool counts_padding) {
  std::vector<PoolArguments::Span> spans;
  for (int64_t output = 0; output < axis.output; ++output) {
    const int64_t start = output * axis.stride - axis.pad_begin;
    const auto taps_before = [&](int64_t limit) {
      return static_cast<int>(limit <= start ? 0 : std::min(axis.kernel, CeilDiv(limit - start, axis.dilation)));
    };
    const int count = taps_before(axis.input) - taps_before(0);
    spans.push_back({count == 0 ? 0 : static_cast<int>(start + taps_before(0) * axis.dilation),
                     count <= 1 ? 0 : static_cast<int>(axis.dilation), count,
                     counts_padding ? taps_before(axis.input + axis.pad_end) : count});
  }
  return spans;
}

std::unique_ptr<Kernel> PreparePool(const Gpu& gpu, const PoolOp& op, const Operands& operands) {
  Window window = op.Geometry(operands.Tensors());
  std::vector<int> axes = RowMajorOrder(operands.inputs[0].rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  window.insert(window.begin(), kSampledAxes - window.size(), {});
  PoolArguments arguments{.sampling = PlanSampling(operands, axes), .maximum = op.pooling() == Pooling::kMax};
  Holdings holdings;
  for (int slot = 0; slot < kSampledAxes; ++slot) {
    arguments.spans[slot] = holdings.Upload(gpu, SpansOf(window[slot], op.counts_padding()));
  }
  return MakeSamplingKernel("pool", arguments, std::move(holdings));
}

bool HasPoolKernel(const PoolOp& op, const Operands& operands) {
  const Window window = op.Geometry(operands.Tensors());
  return op.pooling() != Pooling::kLp && std::ssize(window) <= kSampledAxes &&
         std::ranges::all_of(window, [](const WindowAxis& axis) { return axis.kernel <= INT32_MAX; });
}

// The axes that a Resize changes.
std::vector<int> ResizedAxes(const std::vector<ResizeAxis>& axes, const Shape& input) {
  std::vector<int> resized;
  for (int index = 0; index < std::ssize(axes); ++index) {
    const ResizeAxis& axis = axes[index];
    int64_t position = 0;
    const bool same = axis.taps == 1 && std::ssize(axis.sources) == input[index] &&
                      std::ranges::all_of(axis.sources, [&](int64_t source) { return source == position++; });
    if (!same) resized.push_back(index);
  }
  return resized;
}

std::unique_ptr<Kernel> PrepareResize(const Gpu& gpu, const std::vector<ResizeAxis>& axes, const Operands& operands) {
  const std::vector<int> resized = ResizedAxes(axes, operands.inputs[0].shape());
  ResizeArguments arguments{.sampling = PlanSampling(operands, resized)};
  const ResizeAxis unused{.sources = {0}};
  Holdings holdings;
  for (int slot = 0; slot < kSampledAxes; ++slot) {
    const int64_t index = slot - kSampledAxes + std::ssize(resized);
    const ResizeAxis& axis = index < 0 ? unused : axes[resized[index]];
    std::vector<ResizeArguments::Tap> taps(axis.sources.size());
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      taps[tap] = {static_cast<int>(axis.sources[tap]), axis.taps == 1 ? 1 : static_cast<float>(axis.weights[tap])};
    }
    arguments.taps[slot] = holdings.Upload(gpu, taps);
    arguments.tap_counts[slot] = static_cast<int>(axis.taps);
  }
  return MakeSamplingKernel("resize", arguments, std::move(holdings));
}

}  // namespace

std::optional<Offer> OfferSampling(const Target& target, const Op& op, const Operands& operands) {
  const Operand& input = operands.inputs[0];
  const auto too_long = [](int64_t size) { return size > INT32_MAX; };
  if (input.dtype() != DType::kFloat32 || std::ranges::any_of(input.shape(), too_long)) return std::nullopt;
  const LayoutNeed any = LayoutNeed::AnyStrides(OrderOf(input));
  Offer offer{{any}, {any}};
  if (const auto* pool = dynamic_cast<const PoolOp*>(&op)) {
    if (!HasPoolKernel(*pool, operands)) return std::nullopt;
    offer.prepare = [&target, pool](const Operands& placed, WeightCache&) {
      return PreparePool(target.gpu, *pool, placed);
    };
    return offer;
  }
  const auto* resize = dynamic_cast<const ResamplingOp*>(&op);
  if (resize == nullptr) return std::nullopt;
  std::vector<ResizeAxis> axes = resize->Axes(operands.Tensors());
  const bool extrapolates = std::ranges::any_of(axes, [](const ResizeAxis& axis) { return !axis.outside.empty(); });
  if (extrapolates || std::ssize(ResizedAxes(axes, input.shape())) > kSampledAxes) return std::nullopt;
  offer.prepare = [&target, axes = std::move(axes)](const Operands& placed, WeightCache&) {
    return PrepareResize(target.gpu, axes, placed);
  };
  return offer;
}

}  // namespace ortlite::cuda
