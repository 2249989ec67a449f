// Reductions, norms, softmax and running sums.
#include <algorithm>
#include <bit>

#include "backends/cuda/kernels/groups.h"
#include "backends/cuda/offers.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"

namespace ortlite::cuda {
namespace {

// The arrays of a Grouping over one shape.
struct Arrays {
  Arrays(const Operand& input, const Strides& output)
      : shape(input.shape()), strides(Grouping::kArrays, Strides(input.rank(), 0)) {
    strides[Grouping::kInput] = input.strides;
    strides[Grouping::kOutput] = output;
  }

  Shape shape;
  std::vector<Strides> strides;
};

int PowerOfTwoUpTo(int64_t wanted, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(wanted, most)));
}

Grouping PlanGrouping(const Gpu& gpu, const Arrays& arrays, const std::vector<int>& member_axes, bool may_share) {
  constexpr int kThreads = Grouping::kThreads;
  constexpr int64_t kMembersPerLane = 4;
  const AxisOrder order = ortlite::OrderOf(arrays.shape, arrays.strides[Grouping::kInput]);
  Shape groups = arrays.shape;
  Shape members(groups.size(), 1);
  for (const int axis : member_axes) members[axis] = std::exchange(groups[axis], 1);
  Grouping grouping{MakeNest<Grouping::kArrays>(groups, order, arrays.strides),
                    MakeNest<Grouping::kArrays>(members, order, arrays.strides)};
  const int64_t group_count = grouping.groups.count;
  const int64_t member_count = grouping.members.count;
  const auto step = [](const auto& nest) { return std::abs(nest.strides[0][Grouping::kInput]); };
  grouping.lanes_adjacent = group_count == 1 || (member_count > 1 && step(grouping.members) <= step(grouping.groups));

  // A warp's loads should cover whole lines of memory, or at least whole sectors.
  const int64_t enough_threads = int64_t{gpu.multiprocessors()} * 4 * kThreads;
  const bool plenty = group_count * 32 >= enough_threads;
  const int most_lanes = grouping.lanes_adjacent
                             ? (plenty ? 32 : kThreads)
                             : kThreads / PowerOfTwoUpTo(group_count, member_count <= 1024 && !plenty ? 8 : 32);
  grouping.lanes = PowerOfTwoUpTo(CeilDiv(member_count, kMembersPerLane), most_lanes);

  // Sharing costs a launch, and each block then reads all the shares.
  const int64_t rounds = CeilDiv(member_count, kMembersPerLane * grouping.lanes);
  int64_t shares = 1;
  if (may_share && rounds > 8) {
    shares =
        std::min({CeilDiv(enough_threads, group_count * grouping.lanes), rounds / 2, int64_t{32} * grouping.lanes});
  }
  grouping.members_per_share = RoundUp(CeilDiv(member_count, shares), grouping.lanes);
  grouping.shares = static_cast<int>(CeilDiv(member_count, grouping.members_per_share));
  return grouping;
}

KernelInfo InfoOf(const std::string& name, const Grouping& grouping) {
  if (grouping.shares == 1) return {name};
  return {name + " in shares", grouping.shares * grouping.groups.count * 16};
}

// For arguments that need no other addresses than these.
template <typename Arguments>
std::unique_ptr<Kernel> MakeGroupKernel(const std::string& name, const Arguments& prepared) {
  return MakeKernel(InfoOf(name, prepared.grouping), [prepared](const KernelContext& context, Queue& queue) {
    Arguments arguments = prepared;
    arguments.input = static_cast<decltype(arguments.input)>(context.inputs[0]);
    arguments.output = static_cast<decltype(arguments.output)>(context.outputs[0]);
    arguments.grouping.partial = context.scratch;
    return Enqueue(arguments, queue.stream());
  });
}

// The output has the input's shape and order.
Offer OfferLikeInput(const Operands& operands) {
  const LayoutNeed any = LayoutNeed::AnyStrides(OrderOf(operands.inputs[0]));
  return {{any}, {any}};
}

std::optional<ReduceArguments> ArgumentsOf(Reduction reduction, DType type) {
  using enum Reduction;
  using Arguments = ReduceArguments;
  const bool exact = reduction != kL2 && reduction != kLogSum;
  if (reduction == kLogSumExp || (type != DType::kFloat32 && !(exact && (kWholeTypes | kBoolType).Has(type)))) {
    return std::nullopt;
  }
  Arguments arguments{.type = type};
  if (reduction == kL1) arguments.term = Arguments::Term::kMagnitude;
  if (reduction == kL2 || reduction == kSumSquare) arguments.term = Arguments::Term::kSquare;
  if (reduction == kProduct) arguments.combination = Arguments::Combination::kProduct;
  if (reduction == kMax) arguments.combination = Arguments::Combination::kMax;
  if (reduction == kMin) arguments.combination = Arguments::Combination::kMin;
  if (reduction == kMean) arguments.result = Arguments::Result::kMean;
  if (reduction == kL2) arguments.result = Arguments::Result::kRoot;
  if (reduction == kLogSum) arguments.result = Arguments::Result::kLogarithm;
  return arguments;
}

std::optional<Offer> OfferReduce(const Gpu& gpu, const ReduceOp& op, const Operands& operands) {
  const std::optional<ReduceArguments> form = ArgumentsOf(op.reduction(), operands.inputs[0].dtype());
  if (!form) return std::nullopt;
  const std::vector<int> axes = op.Axes(operands.Tensors());
  Offer offer = OfferLikeInput(operands);
  if (!op.keep_dims()) offer.outputs[0].order = RowMajorOrder(operands.outputs[0].rank());
  offer.prepare = [&gpu, &op, form, axes](const Operands& placed, WeightCache&) {
    Strides output = placed.outputs[0].strides;
    if (!op.keep_dims()) {
      for (const int axis : axes) output.insert(output.begin() + axis, 0);
    }
    for (const int axis : axes) output[axis] = 0;
    ReduceArguments arguments = *form;
    arguments.grouping = PlanGrouping(gpu, {placed.inputs[0], output}, axes, true);
    return MakeGroupKernel("reduce", arguments);
  };
  return offer;
}

std::unique_ptr<Kernel> PrepareNorm(const Gpu& gpu, const FusedNormOp& op, const Operands& operands) {
  Arrays arrays(operands.inputs[0], operands.outputs[0].strides);
  const bool residual = op.epilogue.residual;
  if (residual) {
    const Operand& added = operands.inputs[EpilogueOp::kResidual];
    arrays.strides[Grouping::kResidual] = BroadcastStrides(added.shape(), added.strides, arrays.shape);
  }
  int64_t channels = 1;
  for (const int axis : std::vector(op.channel_axes.rbegin(), op.channel_axes.rend())) {
    arrays.strides[Grouping::kChannel][axis] = channels;
    channels *= arrays.shape[axis];
  }
  std::vector<int> member_axes = op.axes;
  if (op.groups > 1) {
    // A new last axis counts the runs of channels, and the channel axis is left with one run.
    const int axis = op.channel_axes[0];
    arrays.shape[axis] /= op.groups;
    arrays.shape.push_back(op.groups);
    for (Strides& strides : arrays.strides) strides.push_back(strides[axis] * arrays.shape[axis]);
    if (std::ranges::count(member_axes, axis) == 0) member_axes.push_back(axis);
  }
  Holdings holdings;
  const NormArguments prepared{.grouping = PlanGrouping(gpu, arrays, member_axes, true),
                               .centred = op.centred,
                               .epsilon = op.epsilon,
                               .epilogue = UploadEpilogue(op.epilogue, gpu, holdings)};
  const auto enqueue = [prepared, residual](const KernelContext& context, Queue& queue) {
    NormArguments arguments = prepared;
    arguments.input = context.input<float>(EpilogueOp::kData);
    arguments.output = context.output<float>();
    arguments.grouping.partial = context.scratch;
    if (residual) arguments.epilogue.residual = context.input<float>(EpilogueOp::kResidual);
    return Enqueue(arguments, queue.stream());
  };
  return MakeKernel(InfoOf("norm", prepared.grouping), enqueue, std::move(holdings));
}

std::optional<Offer> OfferNorm(const Gpu& gpu, const FusedNormOp& op, const Operands& operands) {
  if (!ActivationOf(op.epilogue.activation)) return std::nullopt;
  Offer offer = OfferLikeInput(operands);
  if (op.epilogue.residual) {
    offer.inputs.resize(EpilogueOp::kResidual);
    offer.inputs.push_back(LayoutNeed::AnyStrides(RowMajorOrder(operands.inputs[EpilogueOp::kResidual].rank())));
  }
  offer.prepare = [&gpu, &op](const Operands& placed, WeightCache&) { return PrepareNorm(gpu, op, placed); };
  return offer;
}

std::optional<Offer> OfferSoftmax(const Gpu& gpu, const SoftmaxOp& op, const Operands& operands) {
  if (operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  Offer offer = OfferLikeInput(operands);
  offer.overwritable = {0};
  offer.prepare = [&gpu, &op](const Operands& placed, WeightCache&) {
    const Grouping grouping = PlanGrouping(gpu, {placed.inputs[0], placed.outputs[0].strides}, {op.axis()}, false);
    return MakeGroupKernel("softmax", SoftmaxArguments{.grouping = grouping, .logarithm = op.logarithm()});
  };
  return offer;
}

std::optional<Offer> OfferScan(const Gpu& gpu, const CumulativeOp& op, const Operands& operands) {
  const DType type = operands.inputs[0].dtype();
  if (type != DType::kFloat32 && !kWholeTypes.Has(type)) return std::nullopt;
  Offer offer = OfferLikeInput(operands);
  offer.prepare = [&gpu, &op, type, axis = CumulativeOp::Axis(operands.Tensors())](const Operands& placed,
                                                                                   WeightCache&) {
    const Grouping grouping = PlanGrouping(gpu, {placed.inputs[0], placed.outputs[0].strides}, {axis}, false);
    return MakeGroupKernel("scan",
                           ScanArguments{nullptr, nullptr, type, grouping, op.product(), op.exclusive(), op.reverse()});
  };
  return offer;
}

}  // namespace

std::optional<Offer> OfferGroups(const Target& target, const Op& op, const Operands& operands) {
  if (const auto* norm = dynamic_cast<const FusedNormOp*>(&op)) return OfferNorm(target.gpu, *norm, operands);
  if (const auto* reduce = dynamic_cast<const ReduceOp*>(&op)) return OfferReduce(target.gpu, *reduce, operands);
  if (const auto* softmax = dynamic_cast<const SoftmaxOp*>(&op)) return OfferSoftmax(target.gpu, *softmax, operands);
  if (const auto* scan = dynamic_cast<const CumulativeOp*>(&op)) return OfferScan(target.gpu, *scan, operands);
  return std::nullopt;
}

}  // namespace ortlite::cuda
