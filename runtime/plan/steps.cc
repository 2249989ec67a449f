#include "runtime/plan/steps.h"

#include <algorithm>

#include "core/allocator.h"

namespace ortlite {
namespace {

class TransferKernel final : public Kernel {
 public:
  TransferKernel(const Backend& device, bool upload, int64_t bytes) : device_(device), upload_(upload), bytes_(bytes) {
    info_.name = upload ? "upload" : "download";
  }

  void Run(const KernelContext& context) const override {
    if (DeviceQueue* queue = context.queue) {
      return upload_ ? queue->Upload(context.inputs[0], bytes_, context.outputs[0])
                     : queue->Download(context.inputs[0], bytes_, context.outputs[0]);
    }
    if (upload_) return device_.Upload(context.inputs[0], bytes_, context.outputs[0]);
    device_.Download(context.inputs[0], bytes_, context.outputs[0]);
  }

 private:
  const Backend& device_;
  bool upload_;
  int64_t bytes_;
};

void List(const std::string& name, const std::string& op_type, Step& step) {
  if (std::find(step.nodes.begin(), step.nodes.end(), name) != step.nodes.end()) return;
  step.nodes.push_back(name);
  step.op_types.push_back(op_type);
}

void ListSources(const Node& node, const Absorbed& absorbed, Step& step) {
  for (const Node& part : node.parts) ListSources(part, absorbed, step);
  if (!node.parts.empty()) return;
  if (const auto found = absorbed.find(node.name); found != absorbed.end()) {
    for (const SourceNode& source : found->second) List(source.name, source.op_type, step);
  }
  List(node.name, node.op_type, step);
}

bool SameElements(const Slots& slots, int a, int b) {
  const Shape& shape = slots[b].tensor.shape();
  const AxisOrder order = OrderOf(shape, slots[b].layout.strides);
  return TypeOf(slots[a].tensor) == TypeOf(slots[b].tensor) && slots.Fills(a, order) && slots.Fills(b, order);
}

// Every read of an overwritten buffer must be of the very element that is then written.
std::vector<int> OverwritableBuffers(const PendingStep& step, const Slots& slots) {
  const std::vector<int>& allowed = step.offer.overwritable;
  std::vector<int> buffers;
  for (const int candidate : allowed) {
    if (step.inputs[candidate] < 0) continue;
    const int buffer = slots[step.inputs[candidate]].buffer;
    bool safe = true;
    for (int index = 0; index < std::ssize(step.inputs); ++index) {
      if (step.inputs[index] < 0 || slots[step.inputs[index]].buffer != buffer) continue;
      safe = safe && std::count(allowed.begin(), allowed.end(), index) > 0 &&
             SameElements(slots, step.inputs[index], step.outputs[0]);
    }
    if (safe) buffers.push_back(buffer);
  }
  return buffers;
}

Step PrepareStep(const PendingStep& pending, const Slots& slots, const Absorbed& absorbed, WeightCache& weights) {
  Step step;
  Operands operands;
  for (size_t index = 0; index < pending.inputs.size(); ++index) {
    operands.inputs.push_back(slots.OperandOf(pending.inputs[index]));
    const bool read = pending.offer.inputs[index].kind != LayoutNeed::Kind::kNotRead;
    step.inputs.push_back(slots.PlaceOf(read ? pending.inputs[index] : -1));
    step.bytes += operands.inputs.back().tensor.byte_size();
  }
  for (const int slot : pending.outputs) {
    operands.outputs.push_back(slots.OperandOf(slot));
    step.outputs.push_back(slots.PlaceOf(slot));
    step.bytes += operands.outputs.back().tensor.byte_size();
  }
  step.output_shape = operands.outputs[0].shape();
  step.overwritable = OverwritableBuffers(pending, slots);
  if (pending.node != nullptr && pending.is_copy) List(pending.node->name, pending.node->op_type, step);
  if (pending.node != nullptr && !pending.is_copy) ListSources(*pending.node, absorbed, step);
  try {
    step.kernel = pending.offer.prepare(operands, weights);
  } catch (const Error& error) {
    if (pending.node == nullptr) throw;
    RethrowIn(*pending.node, error);
  }
  return step;
}

}  // namespace

Offer TransferOffer(const Backend& device, bool upload, int rank) {
  const LayoutNeed dense = LayoutNeed::Dense(RowMajorOrder(rank));
  return {{dense}, {dense}, {}, [&device, upload](const Operands& operands, WeightCache&) {
            return std::make_unique<TransferKernel>(device, upload, operands.inputs[0].tensor.byte_size());
          }};
}

void PrepareSteps(const std::vector<PendingStep>& pending, const Slots& slots, const Absorbed& absorbed,
                  WeightCache& weights, Plan& plan) {
  plan.buffers = slots.buffers;
  for (const PendingStep& accepted : pending) {
    Step step = PrepareStep(accepted, slots, absorbed, weights);
    const KernelInfo& info = step.kernel->info();
    if (info.scratch_bytes > 0) {
      step.scratch = static_cast<int>(plan.buffers.size());
      plan.buffers.push_back({.home = accepted.home, .bytes = info.scratch_bytes});
    }
    plan.worker_scratch_bytes = std::max(plan.worker_scratch_bytes, RoundUp(info.worker_scratch_bytes, kAlignment));
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace ortlite
