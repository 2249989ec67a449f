#include "runtime/segment_runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/system/allocator.h"
#include "core/system/float_mode.h"
#include "core/system/threads.h"
#include "core/tensor/elements.h"
#include "runtime/memory_checks.h"

namespace ortlite {
namespace {

// Flushes denormals for as long as it lives, if asked to.
class Flushing {
 public:
  explicit Flushing(bool flush) : flush_(flush) {
    if (flush_) FlushDenormals(true);
  }
  Flushing(const Flushing&) = delete;
  Flushing& operator=(const Flushing&) = delete;
  ~Flushing() {
    if (flush_) FlushDenormals(false);
  }

 private:
  bool flush_;
};

// Whether the result can be written straight into the caller's tensor. The executor delivers the others at the end.
bool Takes(const Frame& frame, const Result& result, const Tensor& type) {
  const Destination* destination = frame.destination(result.value);
  if (destination == nullptr || !IsPlain(type.dtype()) || destination->tensor().device() != result.place) return false;
  if (destination->shared_inputs == 0) return true;
  return destination->shared_inputs == 1 && result.updates != kNoValue &&
         frame[result.updates].tensor().data() == destination->tensor().data();
}

std::shared_ptr<void> Allocate(const Tensor& type, Device place, Places& places) {
  return IsPlain(type.dtype()) ? places.AllocateBytes(type.byte_size(), place)
                               : UninitializedTensor(type.dtype(), type.shape()).owner();
}

// That it reads and writes. Only a product reads all of a large constant: for any other step that is a table.
int64_t BytesOf(const Plan& plan, const Step& step) {
  const auto size = [&](const Location& location) { return location.type ? plan.terms[location.type].byte_size() : 0; };
  int64_t written = 0;
  for (const Location& output : step.outputs) written += size(output);
  int64_t read = 0;
  for (const Location& input : step.inputs) {
    const bool is_constant = input.buffer < 0 || plan.structure->buffers[input.buffer].kind == Buffer::Kind::kConstant;
    read += is_constant && plan.KernelOf(step).info().flops == 0 ? std::min(size(input), written) : size(input);
  }
  return read + written;
}

}  // namespace

void SegmentRunner::Run(const std::shared_ptr<const Plan>& shared_plan, const PlanningContext& context, Frame& frame) {
  const Plan& plan = *shared_plan;
  BindBuffers(plan, context, frame);
  const BoundPlan bound{shared_plan, addresses_};
  if (places_.queue() != nullptr) {
    RunStepsQueued(bound, context);
  } else if (context.guard_bytes > 0 || PoisonedRegion::Enabled()) {
    RunStepsChecked(bound, context);
  } else {
    for (const Step& step : plan.structure->steps) {
      monitor_.CheckCancelled();
      RunStep(bound, step, 0);
    }
  }
  for (const Result& result : plan.structure->results) StoreResult(plan, result, frame);
  owners_.clear();
  for (const ValueId value : plan.structure->released) frame.Release(value);
}

void SegmentRunner::ReleaseMemory() {
  queued_.ForgetRecordings();
  arenas_.clear();
  small_transit_ = {};
  transit_areas_ = {};
  worker_scratch_ = {};
  arena_bytes_ = 0;
}

void SegmentRunner::Reserve(Memory& memory, int64_t bytes, const Backend& backend) {
  if (bytes <= memory.bytes) return;
  // Shapes that creep upward, as a decoder's do, would otherwise get new pages in every run.
  const int64_t roomy = std::max(bytes, memory.bytes + memory.bytes / 4);
  arena_bytes_ -= memory.bytes;
  memory = {};
  try {
    memory = {backend.Allocate(roomy), roomy};
  } catch (const Error&) {
    places_.ReleaseIdle();
    memory = {backend.Allocate(bytes), bytes};
  }
  arena_bytes_ += memory.bytes;
}

void SegmentRunner::BindBuffers(const Plan& plan, const PlanningContext& context, const Frame& frame) {
  arenas_.resize(context.backends.size());
  for (size_t home = 0; home < arenas_.size(); ++home) {
    Reserve(arenas_[home], plan.arenas[home].bytes, *context.backends[home]);
  }
  worker_scratch_pitch_ = plan.worker_scratch_bytes + 2 * context.guard_bytes;
  Reserve(worker_scratch_, CheckedMultiply(worker_scratch_pitch_, run_.threads().count()), *context.backends.back());
  addresses_.assign(plan.structure->buffers.size(), nullptr);
  if (context.backends.front()->device() != Device::kCpu) BindTransit(plan, *context.backends.front());
  for (const Result& result : plan.structure->results) {
    const Destination* destination = frame.destination(result.value);
    if (destination == nullptr) continue;
    const Tensor& type = plan.terms[result.type];
    destination->CheckFits(type.dtype(), type.shape());
    if (Takes(frame, result, type)) addresses_[result.buffer] = static_cast<std::byte*>(destination->tensor().data());
  }
  for (size_t index = 0; index < plan.structure->buffers.size(); ++index) {
    const Buffer& buffer = plan.structure->buffers[index];
    if (!buffer.used) continue;
    const void* address = addresses_[index];
    switch (buffer.kind) {
      case Buffer::Kind::kArena:
        address = arenas_[buffer.home].data() + plan.offsets[index];
        break;
      case Buffer::Kind::kConstant:
        address = plan.terms[buffer.whole].data();
        break;
      case Buffer::Kind::kInput:
        address = frame[buffer.input].tensor().data();
        break;
      case Buffer::Kind::kTransit:
        break;
      case Buffer::Kind::kFresh:
        if (address != nullptr) break;
        owners_.resize(plan.structure->buffers.size());
        owners_[index] = Allocate(plan.terms[buffer.whole], context.backends[buffer.home]->device(), places_);
        address = owners_[index].get();
        break;
    }
    addresses_[index] = static_cast<std::byte*>(const_cast<void*>(address));
  }
}

void SegmentRunner::BindTransit(const Plan& plan, const Backend& device) {
  const std::vector<Buffer>& buffers = plan.structure->buffers;
  for (const bool aside : {false, true}) {
    // Gives the bytes that they take, and with a start their addresses too.
    const auto lay_out = [&](std::byte* start) {
      int64_t bytes = 0;
      for (size_t index = 0; index < buffers.size(); ++index) {
        if (buffers[index].kind != Buffer::Kind::kTransit || GoesAside(plan, buffers[index]) != aside) continue;
        if (start != nullptr) addresses_[index] = start + bytes;
        bytes = CheckedAdd(bytes, CheckedMultiply(CeilDiv(plan.BytesOf(buffers[index]), kAlignment), kAlignment));
      }
      return bytes;
    };
    const int64_t bytes = lay_out(nullptr);
    if (bytes == 0) continue;
    DeviceQueue* queue = places_.queue();
    Memory& memory = aside ? transit_areas_[queue != nullptr ? queue->ClaimTransitArea() : 0] : small_transit_;
    Reserve(memory, bytes, device);
    lay_out(memory.data());
  }
}

void SegmentRunner::StoreResult(const Plan& plan, const Result& result, Frame& frame) {
  const std::byte* address = addresses_[result.buffer];
  const Buffer& buffer = plan.structure->buffers[result.buffer];
  const Tensor& type = plan.terms[result.type];
  if (const Destination* destination = frame.destination(result.value); Takes(frame, result, type)) {
    Tensor& target = destination->tensor();
    if (target.data() != address && type.size() > 0) {
      if (result.place == Device::kCpu) {
        places_.AwaitHostMemory();
        std::memcpy(target.data(), address, type.byte_size());
      } else {
        places_.Copy(Tensor::Borrow(type.dtype(), type.shape(), address, result.place), target);
      }
    }
    return frame.Lend(result.value, *destination->value);
  }
  std::shared_ptr<void> owner = plan.terms[buffer.whole].owner();
  if (buffer.kind == Buffer::Kind::kInput) owner = frame[buffer.input].tensor().owner();
  if (buffer.kind == Buffer::Kind::kFresh && !owners_.empty()) owner = owners_[result.buffer];
  frame.Hold(result.value, Tensor::Borrow(type.dtype(), type.shape(), address, result.place, std::move(owner)));
}

void SegmentRunner::RunStep(const BoundPlan& bound, const Step& step, int64_t guard_bytes) {
  const Plan& plan = *bound.plan;
  operands_.clear();
  for (const auto* locations : {&step.inputs, &step.outputs}) {
    for (const Location& location : *locations) operands_.push_back(bound.AddressOf(location));
  }
  const KernelContext context{operands_.data(),
                              operands_.data() + step.inputs.size(),
                              step.scratch < 0 ? nullptr : addresses_[step.scratch],
                              worker_scratch_.data() + guard_bytes,
                              worker_scratch_pitch_,
                              run_,
                              places_.queue()};
  const Kernel& kernel = plan.KernelOf(step);
  const KernelInfo& info = kernel.info();
  const auto start = monitor_.StartStep();
  try {
    // Some processors multiply denormals a hundred times slower, which pays only where a sharp reader would notice.
    const Flushing flushing(info.flops > 0 && !step.exact);
    kernel.Run(context);
    if (waits_for_steps_) places_.queue()->Finish();
  } catch (const Error& error) {
    if (step.nodes.empty() || error.kind() == ErrorKind::kCancelled) throw;
    RethrowIn(*step.nodes.back(), error);
  }
  if (!monitor_.profiles()) return;
  monitor_.Record({info.name, {}, {}, plan.terms[step.outputs[0].type].shape(), 0, 0, info.flops, BytesOf(plan, step)},
                  step.nodes, start);
}

void SegmentRunner::RunStepsChecked(const BoundPlan& bound, const PlanningContext& context) {
  const Plan& plan = *bound.plan;
  size_t host = 0;
  while (context.backends[host]->device() != Device::kCpu) ++host;
  const PoisonedRegion arena(arenas_[host].data(), arenas_[host].bytes);
  const PoisonedRegion scratch(worker_scratch_.data(), worker_scratch_.bytes);
  StepMemory memory(context.guard_bytes);
  std::vector<bool> written(plan.structure->buffers.size(), false);
  for (const Step& step : plan.structure->steps) {
    monitor_.CheckCancelled();
    const auto open = [&](int index, bool may_hold_input) {
      if (index < 0) return;
      const Buffer& buffer = plan.structure->buffers[index];
      if (buffer.kind != Buffer::Kind::kArena || buffer.home != static_cast<int>(host)) return;
      memory.Open(addresses_[index], plan.BytesOf(buffer), !written[index] && !may_hold_input);
      written[index] = true;
    };
    for (const Location& location : step.inputs) open(location.buffer, true);
    for (const Location& location : step.outputs) open(location.buffer, !step.overwritable.empty());
    open(step.scratch, false);
    for (int worker = 0; worker < run_.threads().count() && worker_scratch_pitch_ > 0; ++worker) {
      memory.Open(worker_scratch_.data() + worker * worker_scratch_pitch_ + context.guard_bytes,
                  plan.KernelOf(step).info().worker_scratch_bytes, true);
    }
    RunStep(bound, step, context.guard_bytes);
    if (!memory.Close()) Invalid("the kernel {} wrote outside its buffers", Quoted(plan.KernelOf(step).info().name));
  }
}

void SegmentRunner::RunStepsQueued(const BoundPlan& bound, const PlanningContext& context) {
  DeviceQueue& queue = *places_.queue();
  queued_.Retain(bound.plan, queue);
  waits_for_steps_ = monitor_.profiles() || context.guard_bytes > 0;
  if (waits_for_steps_) {
    queue.Finish();
    return RunStepsChecked(bound, context);
  }
  queued_.Send(bound, queue, [&](const Step& step) { RunStep(bound, step, 0); });
  queue.Deliver();  // The memory that it is bound for may be freed from here on.
}

}  // namespace ortlite
