#include "runtime/plan/placement.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/tensor/elements.h"
#include "ops/fused/fused_ops.h"
#include "ops/nn/resize.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/transpose.h"
#include "runtime/devices.h"
#include "runtime/passes/programs.h"
#include "runtime/plan/router.h"
#include "runtime/plan/storage.h"
#include "runtime/plan/updates.h"

namespace ortlite {
namespace {

// The first of the model's nodes within a fused one that reads `value`.
const TypedNode& ReaderOf(const TypedNode& node, ValueId value) {
  for (const TypedNode* part : node.parts) {
    if (std::ranges::find(part->inputs, value) != part->inputs.end()) return ReaderOf(*part, value);
  }
  return node;
}

// The types in which a node's kernel sees its inputs and then its outputs.
std::vector<DType> KernelTypes(const TypedNode& node, const TypedGraph& graph) {
  if (!node.native_types.empty()) return {node.native_types.begin(), node.native_types.end()};
  std::vector<DType> types;
  for (const ValueId input : node.inputs) types.push_back(input == kNoValue ? DType::kUndefined : graph.DTypeOf(input));
  for (const ValueId output : node.outputs) types.push_back(graph.DTypeOf(output));
  return types;
}

// The order in which to copy a value that cannot be reshaped as it lies. The axes that change must be row-major, but
// the others may stay where they are, which keeps a picture's channels last.
AxisOrder OrderForReshape(const Shape& from, const Strides& strides, const Shape& to) {
  const auto first = std::ranges::mismatch(from, to).in1 - from.begin();
  const auto end =
      from.rend() - std::mismatch(from.rbegin(), from.rend() - first, to.rbegin(), to.rend() - first).first;
  AxisOrder order = OrderOf(from, strides);
  if (first == end || order.back() >= end || std::ranges::count(strides, 0) > 0)
    return RowMajorOrder(static_cast<int>(from.size()));
  const auto stays = [&](int axis) { return axis < first || axis >= end; };
  const auto last = std::find_if_not(order.rbegin(), order.rend(), stays).base();
  std::sort(std::stable_partition(order.begin(), last, stays), last);
  return order;
}

// Parts that are stacked say nothing about the place of the new axis. Between its neighbours, a Reshape can join it to
// either.
AxisOrder OrderForConcat(const Shape& part, const Strides& strides, int axis) {
  AxisOrder order = OrderOf(part, strides);
  if (part[axis] > 1 || axis == 0) return order;
  AxisOrder others = order;
  std::erase(others, axis);
  const auto before = std::ranges::find(others, axis - 1);
  if (before + 1 == others.end() || before[1] != axis + 1) return order;
  others.insert(before + 1, axis);
  return others;
}

class Placer {
 public:
  Placer(const AnalyzedGraph& source, Segment& segment, OutputPlace output_place, PlanningContext& context)
      : source_(source),
        output_place_(output_place),
        segment_(segment),
        graph_(segment.graph),
        deriver_(graph_.deriver()),
        context_(context),
        slots_(graph_),
        router_(graph_, context, slots_, pending_),
        storage_(graph_, *context.backends.front()),
        slot_of_(graph_.value_count(), -1),
        producers_(graph_.value_count()) {
    pending_.reserve(graph_.nodes.size());
  }

  PlanStructure Run() {
    for (size_t index = 0; index < graph_.inputs.size(); ++index) {
      if (graph_.HasElements(graph_.inputs[index])) continue;
      const Guard& guard = segment_.guards[index];
      const int home = guard.place == Device::kCpu ? router_.host() : router_.preferred();
      slot_of_[graph_.inputs[index]] = slots_.AddBuffer({Buffer::Kind::kInput, home, guard.value, {guard.type.id}});
    }
    for (const TypedNode* node : graph_.nodes) Lower(*node);
    ReportFallback(on_host_, context_);

    PlanStructure structure{.end = segment_.end, .output_place = output_place_, .guards = segment_.guards};
    for (size_t index = 0; index < graph_.outputs.size(); ++index) structure.results.push_back(ResultAt(index));
    FindUpdates(source_, pending_, slots_, deriver_, structure.results);
    PrepareSteps(pending_, slots_, segment_, router_.host(), context_.weights, structure);
    return structure;
  }

 private:
  // The place of a value. It is made on the device of the backend that takes its node, and stays there until a reader
  // elsewhere needs it. Within a segment, the Router adds that transfer. A result is downloaded by its segment only if
  // all that is left to read it needs it on the host; else the executor downloads a copy for each such reader.
  bool StaysWhereMade(ValueId result) const {
    const bool is_output = source_.last_use[result] == std::ssize(source_.graph.nodes);
    return source_.last_use_anywhere[result] >= segment_.end || (is_output && output_place_ == OutputPlace::kWhereMade);
  }

  // Whether it was folded, and a later segment would upload it in every run. Small shapes are constants there too.
  bool IsForLaterKernels(ValueId result, int slot) const {
    if (router_.preferred() == router_.host() || source_.last_use_anywhere[result] < segment_.end) return false;
    if (slots_.BufferOf(slot).kind != Buffer::Kind::kConstant || !IsPlain(slots_.StorageOf(slot))) return false;
    const auto is_data = [](const Tensor& type, bool shape) { return type.size() > (shape ? kSmallValue : 0); };
    return deriver_.Decide(is_data, slots_.TypeOf(slot), static_cast<bool>(source_.shape_derived[result]));
  }

  Result ResultAt(size_t index) {
    const ValueId value = segment_.results[index];
    int slot = SlotOf(graph_.outputs[index]);
    router_.Serve(producers_[graph_.outputs[index]]);
    slot = router_.Converted(slot, graph_.output_types[index], router_.CopyHome(slot));
    router_.Serve(nullptr);
    if (IsForLaterKernels(value, slot))
      slot = router_.Provide(slot, LayoutNeed::AnyStrides(RowMajorOrder(slots_.RankOf(slot))), router_.preferred());
    slot = router_.Export(slot, StaysWhereMade(value));
    return {value, slots_[slot].buffer, slots_.TypeOf(slot), context_.backends[slots_.BufferOf(slot).home]->device()};
  }

  int SlotOf(ValueId value) {
    if (value == kNoValue) return -1;
    int& slot = slot_of_[value];
    if (slot < 0)
      slot = slots_.AddBuffer({.kind = Buffer::Kind::kConstant, .home = router_.host(), .whole = graph_.TermOf(value)});
    return slot;
  }

  TensorTerm StoredType(ValueId value, DType storage) const { return graph_.TypeOf(graph_.TermOf(value), storage); }

  void Lower(const TypedNode& node) {
    // A part of a fused node may also have stayed in the graph for another user.
    if (slot_of_[node.outputs[0]] >= 0) return;
    router_.Serve(&node);
    for (const ValueId output : node.outputs) producers_[output] = &node;
    storage_.Follow(node);
    if (context_.optimize && (LowerView(node) || LowerConcat(node) || LowerRounding(node))) return;
    if (LowerOnBackend(node)) return;
    if (node.parts.empty()) Unsupported("{}: no backend can run it", Describe(*node.source));
    // A part that has to run by itself should still find a fast kernel.
    for (const TypedNode* part : node.parts) Lower(node.parts.size() > 1 ? WrappedInProgram(*part, graph_) : *part);
  }

  // None if that output cannot be a view of the slot.
  LayoutTerm ViewOf(const TypedNode& node, int index, int slot) const {
    const auto view = [](const OpPointer& op, const Inputs& inputs, const Layout& source, int output,
                         const Tensor& type) {
      std::optional<Layout> layout = static_cast<const ViewOp&>(*op).View(inputs, source.strides, output, type.shape());
      if (layout) layout->offset += source.offset;
      return layout;
    };
    TensorTerms inputs = graph_.TermsOf(node.inputs);
    inputs[0] = graph_.TypeOf(inputs[0]);
    return deriver_.Derive(view, *node.op, inputs, slots_[slot].layout, index, graph_.TermOf(node.outputs[index]));
  }

  bool LowerView(const TypedNode& node) {
    if (node.As<ViewOp>() == nullptr || !IsPlain(graph_.DTypeOf(node.inputs[0]))) return false;
    for (int index = 0; index < std::ssize(node.outputs); ++index) {
      const ValueId output = node.outputs[index];
      if (graph_.IsEmpty(output)) continue;
      int source = SlotOf(node.inputs[0]);
      LayoutTerm layout = ViewOf(node, index, source);
      if (!layout) {
        const auto order_for = [](const Tensor& from, const Layout& lying, const Tensor& to) {
          return OrderForReshape(from.shape(), lying.strides, to.shape());
        };
        // A result leaves row-major, so any other order would take a second copy.
        const AxisOrder order =
            std::ranges::count(graph_.outputs, output) > 0
                ? RowMajorOrder(slots_.RankOf(source))
                : deriver_.Decide(order_for, slots_[source].tensor, slots_[source].layout, graph_.TermOf(output));
        source = router_.Provide(source, LayoutNeed::Dense(order), router_.CopyHome(source));
        layout = ViewOf(node, index, source);
      }
      if (!layout) return false;
      slot_of_[output] = slots_.AddView(slots_[source].buffer, layout, StoredType(output, slots_.StorageOf(source)));
    }
    CopyTransposedResult(node);
    return true;
  }

  // A result whose rows only change places, as the heads of a cache do, is copied at once and not at the segment's end.
  // Its source is then still in the cache and soon free again, and the other readers find their rows together.
  void CopyTransposedResult(const TypedNode& node) {
    const ValueId output = node.outputs[0];
    if (node.As<TransposeOp>() == nullptr || router_.preferred() != router_.host()) return;
    if (std::ranges::count(graph_.outputs, output) == 0) return;
    int& slot = slot_of_[output];
    const int rank = graph_.RankOf(output);
    if (slot < 0 || rank < 3 || slots_.BufferOf(slot).kind != Buffer::Kind::kArena) return;
    if (slots_.Meets(slot, LayoutNeed::UnitStride(RowMajorOrder(rank))))
      slot = router_.Provide(slot, LayoutNeed::Dense(RowMajorOrder(rank)), router_.host());
  }

  // A value that is stored in 16 bits has been rounded already.
  bool LowerRounding(const TypedNode& node) {
    const auto* cast = node.As<CastOp>();
    if (cast == nullptr || node.native_types.empty() || slots_.StorageOf(SlotOf(node.inputs[0])) != cast->to())
      return false;
    slot_of_[node.outputs[0]] = SlotOf(node.inputs[0]);
    return true;
  }

  // The result follows the order and device of the largest part. Producers write into it where they can.
  bool LowerConcat(const TypedNode& node) {
    const auto* concat = node.As<ConcatOp>();
    const ValueId output = node.outputs[0];
    if (concat == nullptr || !IsPlain(graph_.DTypeOf(output))) return false;
    std::vector<int> parts;
    std::vector<DType> stored;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && !graph_.IsEmpty(input))
        stored.push_back(slots_.StorageOf(parts.emplace_back(SlotOf(input))));
    }
    const auto computed = [&](int slot) { return slots_.BufferOf(slot).kind == Buffer::Kind::kArena; };
    const auto smaller = [](const Tensor& a, const Tensor& b) { return a.size() < b.size(); };
    const int lead = *std::ranges::max_element(parts, [&](int a, int b) {
      return computed(a) != computed(b) ? computed(b) : deriver_.Decide(smaller, slots_[a].tensor, slots_[b].tensor);
    });
    const int axis = concat->Axis(graph_.RankOf(output));
    const auto order_for = [](const Tensor& part, const Layout& lying, int along) {
      return OrderForConcat(part.shape(), lying.strides, along);
    };
    const AxisOrder order = deriver_.Decide(order_for, slots_[lead].tensor, slots_[lead].layout, axis);
    const int home = computed(lead) ? slots_.BufferOf(lead).home : router_.preferred();
    const DType storage = storage_.OfConcat(output, stored);
    const int whole = slot_of_[output] = router_.NewSlot(StoredType(output, storage), order, home);
    const auto behind = [](const Layout& layout, const Tensor& part, int along) {
      return Layout{layout.offset + part.shape()[along] * layout.strides[along], layout.strides};
    };
    LayoutTerm layout = slots_[whole].layout;
    for (size_t index = 0; index < parts.size(); ++index) {
      if (index > 0) layout = deriver_.Derive(behind, layout, slots_.TypeOf(parts[index - 1]), axis);
      const int part = router_.Converted(parts[index], storage, home);
      router_.PutInto(part, slots_.AddView(slots_[whole].buffer, layout, slots_.TypeOf(part)), order);
    }
    return true;
  }

  // A convolution that can write any strides writes those that spare a transposed result its copy.
  AxisOrder OrderOfOutput(const TypedNode& node, const LayoutNeed& need) const {
    if (need.kind != LayoutNeed::Kind::kAnyStrides || node.As<FusedConvOp>() == nullptr) return need.order;
    for (const TypedNode* reader : graph_.nodes) {
      const auto* transpose = reader->As<TransposeOp>();
      if (transpose == nullptr || reader->inputs[0] != node.outputs[0]) continue;
      if (std::ranges::count(graph_.outputs, reader->outputs[0]) > 0)
        return transpose->Permutation(static_cast<int>(need.order.size()));
    }
    return need.order;
  }

  // A result leaves row-major, and Resize follows the order that arrives. Its input may be far cheaper to rearrange.
  int DataSlotOf(const TypedNode& node) {
    const int slot = SlotOf(node.inputs[0]);
    if (node.As<ResamplingOp>() == nullptr || router_.preferred() != router_.host()) return slot;
    const auto grows_much = [](const Tensor& data, const Tensor& output) { return data.size() <= output.size() / 8; };
    const bool pays = std::ranges::count(graph_.outputs, node.outputs[0]) > 0 &&
                      deriver_.Decide(grows_much, slots_[slot].tensor, graph_.TermOf(node.outputs[0]));
    return pays ? router_.Provide(slot, LayoutNeed::Dense(RowMajorOrder(slots_.RankOf(slot))), router_.host()) : slot;
  }

  bool LowerOnBackend(const TypedNode& node) {
    PendingStep step{.node = &node, .types = KernelTypes(node, graph_)};
    const std::span<const DType> output_types = std::span(step.types).subspan(node.inputs.size());
    operands_.inputs.clear();
    operands_.outputs.clear();
    step.inputs.reserve(node.inputs.size());
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      step.inputs.push_back(index == 0 ? DataSlotOf(node) : SlotOf(node.inputs[index]));
      operands_.inputs.push_back(slots_.Describe(step.inputs[index], step.types[index]));
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const ValueId output = node.outputs[index];
      operands_.outputs.push_back(
          {.tensor = StoredType(output, storage_.Wish(output, output_types[index])), .seen_as = output_types[index]});
    }
    // The preferred device may still take some of the parts.
    const uint32_t backends = node.parts.size() > 1 ? router_.BackendsAt(router_.preferred()) : ~0U;
    step.choice = Choose(deriver_, context_, backends, *node.op, operands_);
    const Choice& chosen = deriver_.Sample(step.choice);
    if (chosen.backend < 0) return false;
    AddToSignature(operands_, graph_, step.considered);
    step.home = router_.HomeOf(chosen.backend);
    if (step.home != router_.preferred()) on_host_.push_back(node.source);

    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const LayoutNeed& need = chosen.offer.inputs[index];
      int& slot = step.inputs[index];
      if (slot < 0 || need.kind == LayoutNeed::Kind::kNotRead) continue;
      router_.Serve(&ReaderOf(node, node.inputs[index]));
      const bool readable = step.types[index] == DType::kFloat32 && need.storage.Has(slots_.StorageOf(slot));
      slot = router_.Provide(readable ? slot : router_.Converted(slot, step.types[index], step.home), need, step.home);
      slots_.AddNeed(slot, need);
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const LayoutNeed& need = chosen.offer.outputs[index];
      const ValueId output = node.outputs[index];
      const DType wish = storage_.Wish(output, output_types[index]);
      const TensorTerm type = StoredType(output, need.storage.Has(wish) ? wish : output_types[index]);
      slot_of_[output] = router_.NewSlot(type, OrderOfOutput(node, need), step.home);
      slots_.AddNeed(step.outputs.emplace_back(slot_of_[output]), need);
    }
    if (chosen.offer.reads_summary) AttachSummary(step, chosen.backend);
    if (chosen.offer.summary) summarizers_[{step.outputs[0], chosen.backend}] = pending_.size();
    pending_.push_back(std::move(step));
    return true;
  }

  void AttachSummary(PendingStep& reader, int backend) {
    const auto found = summarizers_.find({reader.inputs[0], backend});
    if (found == summarizers_.end()) return;
    PendingStep& producer = pending_[found->second];
    if (producer.outputs.size() == producer.node->outputs.size()) {
      const auto summary_type = [](const Choice& chosen) {
        const TensorType type = chosen.offer.summary.value_or(TensorType());
        return Placeholder(type.dtype, type.shape);
      };
      const TensorTerm type = deriver_.Derive(summary_type, producer.choice);
      producer.outputs.push_back(router_.NewSlot(type, {}, producer.home));
    }
    reader.inputs.push_back(producer.outputs.back());
  }

  const AnalyzedGraph& source_;
  OutputPlace output_place_;
  Segment& segment_;
  TypedGraph& graph_;
  Deriver& deriver_;
  PlanningContext& context_;
  Slots slots_;
  std::vector<PendingStep> pending_;
  Router router_;
  StoragePolicy storage_;
  std::vector<int> slot_of_;                 // By value.
  std::vector<const TypedNode*> producers_;  // By value.
  StepOperands operands_;
  std::map<std::pair<int, int>, size_t> summarizers_;  // Steps, by the slot that they can sum up and their backend.
  std::vector<const Node*> on_host_;                   // Those that the preferred device declined.
};

}  // namespace

PlanStructure PlaceSegment(const AnalyzedGraph& source, Segment& segment, OutputPlace output_place,
                           PlanningContext& context) {
  return Placer(source, segment, output_place, context).Run();
}

}  // namespace ortlite
