#include "tools/tiling/reach.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/tensor/elements.h"
#include "ops/math/elementwise.h"
#include "ops/math/matmul.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/standardize.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace ortlite::cli {
namespace {

// What an axis is grown by must be a multiple of the model's stride. Windows add their own factors to these.
constexpr int64_t kUsualStrides = 512 * 9 * 5;
constexpr int64_t kMostGrowth = 1 << 21;
constexpr int64_t kLargestStride = 4096;

// They treat each place by itself whenever their output keeps the axis, and have no class that can be asked.
constexpr std::array kPlainOperators = {"ArgMax", "ArgMin",         "ConstantOfShape", "DequantizeLinear",
                                        "Expand", "QuantizeLinear", "Split",           "Where"};

template <typename Operator>
const Operator* As(const Node& node) {
  return dynamic_cast<const Operator*>(node.op.get());
}

Inputs InputsOf(const Graph& graph, const Node& node) {
  std::vector<const Tensor*> tensors(node.inputs.size());
  std::ranges::transform(node.inputs, tensors.begin(),
                         [&](ValueId id) { return id == kNoValue ? nullptr : &graph.values[id].tensor; });
  return Inputs(std::move(tensors));
}

std::optional<Window> WindowOf(const Node& node, const Inputs& inputs) {
  if (const auto* conv = As<ConvOp>(node)) return conv->Geometry(inputs).window;
  if (const auto* conv = As<ConvTransposeOp>(node)) return conv->Geometry(inputs).window;
  if (const auto* pool = As<PoolOp>(node)) return pool->Geometry(inputs);
  return std::nullopt;
}

// How a tensor follows the axis that has grown.
struct Follower {
  int axis = -1;
  int varying_axes = 0;
  int64_t size = 0;
  int64_t growth = 0;
  int64_t begin = 0;  // The margins.
  int64_t end = 0;
};

// Where output `index` looks.
double SourcePosition(const ResizeAxis& table, int64_t index) {
  double position = 0;
  for (int64_t at = index * table.taps; at < (index + 1) * table.taps; ++at) {
    position += static_cast<double>(table.sources[at]) * (table.taps == 1 ? 1 : table.weights[at]);
  }
  return position;
}

// Walks two traces of one model that differ in the length of one axis.
class AxisWalk {
 public:
  AxisWalk(const Graph& graph, const Graph& grown) : graph_(graph), grown_(grown), followers_(graph.values.size()) {
    for (size_t id = 0; id < followers_.size(); ++id) {
      const Shape& shape = graph.values[id].tensor.shape();
      const Shape& other = grown.values[id].tensor.shape();
      for (int axis = 0; axis < std::min(std::ssize(shape), std::ssize(other)); ++axis) {
        if (shape[axis] != other[axis])
          followers_[id] = {axis, followers_[id].varying_axes + 1, shape[axis], other[axis] - shape[axis]};
      }
    }
  }

  const Follower& operator[](ValueId id) const { return followers_[id]; }

  // Sets the margins of the node's outputs. Returns whether each of their elements depends only on nearby ones, in the
  // same way at every place and size.
  bool Visit(const Node& node, const Node& twin) {
    std::vector<const Follower*> varying;
    bool local = true;
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const ValueId id = node.inputs[index];
      if (id == kNoValue) continue;
      if (followers_[id].axis >= 0) varying.push_back(&followers_[id]);
      const Tensor& tensor = graph_.values[id].tensor;
      const Tensor& other = grown_.values[id].tensor;
      const bool from_size =
          HasElements(tensor) && tensor.data() != other.data() && !(HasElements(other) && Identical(tensor, other));
      if (from_size && !node.op->ReadsValue(index)) local = false;
    }
    for (const ValueId id : node.outputs) {
      Follower& out = followers_[id];
      if (varying.empty() && out.axis < 0) continue;
      for (const Follower* in : varying) {
        const double ratio = static_cast<double>(out.growth) / static_cast<double>(in->growth);
        out.begin = std::max(out.begin, static_cast<int64_t>(std::ceil(static_cast<double>(in->begin) * ratio)));
        out.end = std::max(out.end, static_cast<int64_t>(std::ceil(static_cast<double>(in->end) * ratio)));
      }
      local = out.varying_axes == 1 && out.growth > 0 && Follow(node, twin, varying, out) && local;
      out.begin = std::min(out.begin, out.size);
      out.end = std::min(out.end, out.size);
    }
    return local;
  }

 private:
  bool Follow(const Node& node, const Node& twin, const std::vector<const Follower*>& varying, Follower& out) const {
    const Inputs inputs = InputsOf(graph_, node);
    const bool only_data_varies =
        varying.size() == 1 && node.inputs[0] != kNoValue && varying[0] == &followers_[node.inputs[0]];
    if (only_data_varies) {
      const Follower& in = *varying[0];
      if (const std::optional<Window> window = WindowOf(node, inputs)) {
        if (in.axis < 2) return in.axis == 0;
        const WindowAxis& axis = (*window)[in.axis - 2];
        return As<ConvTransposeOp>(node) != nullptr ? Spread(axis, in, out) : Slide(axis, in, out);
      }
      if (const auto* pad = As<PadOp>(node)) {
        const PadAxis axis = pad->Axes(inputs)[in.axis];
        out.begin = axis.before + std::max<int64_t>(0, in.begin - axis.first);
        out.end = axis.after + std::max<int64_t>(0, in.end - (in.size - axis.first - axis.kept));
        return in.growth == out.growth && (pad->mode() != PadMode::kWrap || axis.size() == axis.kept);
      }
      if (const auto* resize = As<ResamplingOp>(node)) {
        return Resample(resize->Axes(inputs)[in.axis], As<ResamplingOp>(twin)->Axes(InputsOf(grown_, twin))[in.axis],
                        in, out);
      }
      if (As<SliceOp>(node) != nullptr) return out.growth * SliceOp::Axes(inputs)[in.axis].step == in.growth;
      if (As<ReshapingOp>(node) != nullptr) {
        return ElementCount(inputs[0].shape(), 0, in.axis) ==
               ElementCount(graph_.values[node.outputs[0]].tensor.shape(), 0, out.axis);
      }
      if (const auto* norm = As<StandardizeOp>(node)) return std::ranges::count(norm->axes(), in.axis) == 0;
      if (const auto* softmax = As<SoftmaxOp>(node)) return softmax->axis() != in.axis;
      if (As<CumulativeOp>(node) != nullptr) return CumulativeOp::Axis(inputs) != in.axis;
    }
    if (std::ranges::any_of(varying,
                            [&](const Follower* in) { return in->growth != out.growth || in->size != out.size; }))
      return false;
    if (As<GatheringOp>(node) != nullptr) return varying.size() == 1;
    const auto is_plain = [&](std::string_view name) { return node.op_type == name; };
    return As<ElementwiseOp>(node) != nullptr || As<CastOp>(node) != nullptr || As<TransposeOp>(node) != nullptr ||
           As<ConcatOp>(node) != nullptr || As<ReduceOp>(node) != nullptr || As<MatMulOp>(node) != nullptr ||
           std::ranges::any_of(kPlainOperators, is_plain);
  }

  static bool Slide(const WindowAxis& axis, const Follower& in, Follower& out) {
    const int64_t last_clean = FloorDiv(in.size - in.end + axis.pad_begin - Extent(axis), axis.stride);
    out.begin = CeilDiv(std::max<int64_t>(0, in.begin + axis.pad_begin), axis.stride);
    out.end = std::max<int64_t>(0, out.size - 1 - last_clean);
    return out.growth * axis.stride == in.growth;
  }

  // The inputs beyond a tile's ends would have added to it too.
  static bool Spread(const WindowAxis& axis, const Follower& in, Follower& out) {
    out.begin = std::max<int64_t>(0, (in.begin - 1) * axis.stride + Extent(axis) - axis.pad_begin);
    out.end = std::max<int64_t>(0, out.size - ((in.size - in.end) * axis.stride - axis.pad_begin));
    return out.growth == in.growth * axis.stride;
  }

  // A tap on an end may have been clamped to there. With align_corners, positions depend on the size.
  static bool Resample(const ResizeAxis& table, const ResizeAxis& other, const Follower& in, Follower& out) {
    constexpr double kSamePosition = 1e-4;
    if (table.taps == 1 && in.size == out.size) return in.growth == out.growth;
    for (int64_t at = 0; at < out.size * table.taps; ++at) {
      if (table.sources[at] < std::max<int64_t>(in.begin, 1)) out.begin = std::max(out.begin, at / table.taps + 1);
      if (table.sources[at] >= in.size - std::max<int64_t>(in.end, 1))
        out.end = std::max(out.end, out.size - at / table.taps);
    }
    for (int64_t index = 0; index < out.size - out.end; ++index) {
      if (std::abs(SourcePosition(table, index) - SourcePosition(other, index)) > kSamePosition) return false;
    }
    return true;
  }

  const Graph& graph_;
  const Graph& grown_;
  std::vector<Follower> followers_;
};

bool AreTwins(const Trace& trace, const Trace& other) {
  const auto same = [](const Node& a, const Node& b) {
    return a.inputs == b.inputs && a.outputs == b.outputs && a.name == b.name;
  };
  return IsComplete(trace) && IsComplete(other) && trace.graph.values.size() == other.graph.values.size() &&
         std::ranges::equal(trace.graph.nodes, other.graph.nodes, same);
}

int64_t GrowthFor(const Graph& graph) {
  int64_t growth = kUsualStrides;
  for (const Node& node : graph.nodes) {
    for (const WindowAxis& axis : WindowOf(node, InputsOf(graph, node)).value_or(Window())) {
      if (axis.stride <= kLargestStride && std::lcm(growth, axis.stride) <= kMostGrowth)
        growth = std::lcm(growth, axis.stride);
    }
  }
  return growth;
}

// `length` is that of the input in the walk's first trace, which has grown by `growth` in the second.
void AddOutput(const Follower& out, int64_t length, int64_t growth, AxisReach& reach) {
  OutputReach& output = reach.outputs.emplace_back();
  if (out.varying_axes != 1 || out.growth <= 0) return;
  const int64_t common = std::gcd(out.growth, growth);
  output = {out.axis, out.growth / common, growth / common, out.begin, out.end};
  // In units of 1 / denominator of an output element.
  const int64_t shrinkage = length * output.numerator - out.size * output.denominator;
  const auto on_each_side = [&](int64_t amount) { return CeilDiv(std::max<int64_t>(amount, 0), 2 * output.numerator); };
  reach.least_overlap = std::max(reach.least_overlap, on_each_side(shrinkage));
  reach.needed_overlap =
      std::max(reach.needed_overlap, on_each_side(shrinkage + (out.begin + out.end) * output.denominator));
}

}  // namespace

bool IsComplete(const Trace& trace) { return std::ranges::count(trace.graph.outputs, kNoValue) == 0; }

std::optional<Reach> FindReach(TraceAt trace_at, const Shape& base) {
  const int64_t growth = GrowthFor(trace_at(base).graph);
  Reach reach;
  bool names_statistic = false;
  for (size_t axis = 0; axis < base.size(); ++axis) {
    // Both are long, so that no margin fills an axis and nothing is folded for being small.
    Shape sizes = base;
    const int64_t length = sizes[axis] = base[axis] % growth + growth;
    const Trace trace = trace_at(sizes);
    sizes[axis] += growth;
    const Trace grown = trace_at(sizes);
    if (!AreTwins(trace, grown)) return std::nullopt;

    AxisReach& along = reach.axes.emplace_back();
    AxisWalk walk(trace.graph, grown.graph);
    for (size_t index = 0; index < trace.graph.nodes.size(); ++index) {
      const Node& node = trace.graph.nodes[index];
      const bool local = walk.Visit(node, grown.graph.nodes[index]);
      along.stride = std::lcm(along.stride, growth / std::gcd(growth, walk[node.outputs[0]].growth));
      // A norm says more than the Reshape before it.
      const bool statistic =
          As<StandardizeOp>(node) != nullptr || As<ReduceOp>(node) != nullptr || As<SoftmaxOp>(node) != nullptr;
      if (local || names_statistic || (reach.global_node && !statistic)) continue;
      reach.global_node = Describe(node);
      names_statistic = statistic;
    }
    if (along.stride > kLargestStride) return std::nullopt;
    for (const ValueId output : trace.graph.outputs) AddOutput(walk[output], length, growth, along);
  }
  return reach;
}

}  // namespace ortlite::cli
