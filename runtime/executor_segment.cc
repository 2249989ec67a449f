// The executor's run of one planned segment: its memory, its steps and its results.
#include <algorithm>
#include <cstring>
#include <utility>

#include "core/elements.h"
#include "core/float_mode.h"
#include "core/kernel_fault.h"
#include "runtime/executor.h"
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

// Waits for the work of a run that has failed, so that the next run does not meet its errors.
void Abandon(DeviceQueue& queue) {
  try {
    queue.Finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
  }
}

}  // namespace

void Executor::RunSegment(const std::shared_ptr<const Plan>& shared_plan, const PlanningContext& context,
                          Frame& frame) {
  const Plan& plan = *shared_plan;
  BindBuffers(plan, context, frame);
  if (queue_ == nullptr) queue_ = context.backends.front()->OpenQueue();
  if (queue_ != nullptr) {
    RunStepsQueued(shared_plan, context);
  } else if (context.guard_bytes > 0 || PoisonedRegion::Enabled()) {
    RunStepsChecked(plan, context);
  } else {
    for (const Step& step : plan.steps) {
      CheckCancelled();
      RunStep(step, 0);
    }
  }
  for (const Result& result : plan.results) StoreResult(plan, result, frame);
  owners_.clear();
  for (const ValueId value : plan.released) frame.Release(value);
}

void Executor::Reserve(Memory& memory, int64_t bytes, const Backend& backend) {
  if (bytes <= memory.bytes) return;
  // Shapes that creep upward, as a decoder's do, would otherwise get new pages in every run.
  const int64_t roomy = std::max(bytes, memory.bytes + memory.bytes / 4);
  recordings_.clear();
  arena_bytes_ -= memory.bytes;
  memory = {};
  try {
    memory = {backend.Allocate(roomy), roomy};
  } catch (const Error&) {
    results_.Release();
    memory = {backend.Allocate(bytes), bytes};
  }
  arena_bytes_ += memory.bytes;
}

void Executor::BindBuffers(const Plan& plan, const PlanningContext& context, const Frame& frame) {
  arenas_.resize(context.backends.size());
  for (size_t home = 0; home < arenas_.size(); ++home) {
    Reserve(arenas_[home], plan.arena_bytes[home], *context.backends[home]);
  }
  worker_scratch_pitch_ = plan.worker_scratch_bytes + 2 * context.guard_bytes;
  Reserve(worker_scratch_, CheckedMultiply(worker_scratch_pitch_, threads_->count()), *context.backends.back());
  addresses_.assign(plan.buffers.size(), nullptr);
  for (const Result& result : plan.results) {
    const Destination* destination = frame.destination(result.value);
    if (destination == nullptr) continue;
    destination->CheckFits(result.type.dtype, result.type.shape);
    if (IsPlain(result.type.dtype)) addresses_[result.buffer] = static_cast<std::byte*>(destination->tensor().data());
  }
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const Buffer& buffer = plan.buffers[index];
    const void* address = addresses_[index];
    switch (buffer.kind) {
      case Buffer::Kind::kArena:
        if (buffer.offset >= 0) address = arenas_[buffer.home].data() + buffer.offset;
        break;
      case Buffer::Kind::kConstant:
        address = buffer.data;
        break;
      case Buffer::Kind::kInput:
        address = frame[buffer.input].tensor().data();
        break;
      case Buffer::Kind::kFresh:
        if (address != nullptr) break;
        owners_.resize(plan.buffers.size());
        owners_[index] = buffer.type.dtype == DType::kUndefined
                             ? results_.Allocate(buffer.bytes)
                             : UninitializedTensor(buffer.type.dtype, buffer.type.shape).owner();
        address = owners_[index].get();
        break;
    }
    addresses_[index] = static_cast<std::byte*>(const_cast<void*>(address));
  }
}

void Executor::StoreResult(const Plan& plan, const Result& result, Frame& frame) {
  const std::byte* address = addresses_[result.buffer];
  const Buffer& buffer = plan.buffers[result.buffer];
  if (const Destination* destination = frame.destination(result.value);
      destination != nullptr && IsPlain(result.type.dtype)) {
    void* data = destination->tensor().data();
    if (data != address && buffer.bytes > 0) std::memcpy(data, address, buffer.bytes);
    return frame.Lend(result.value, *destination->value);
  }
  std::shared_ptr<void> owner = buffer.owner;
  if (buffer.kind == Buffer::Kind::kInput) owner = frame[buffer.input].tensor().owner();
  if (buffer.kind == Buffer::Kind::kFresh && !owners_.empty()) owner = owners_[result.buffer];
  frame.Hold(result.value,
             Tensor::Borrow(result.type.dtype, result.type.shape, address, Device::kCpu, std::move(owner)));
}

void Executor::RunStep(const Step& step, int64_t guard_bytes) {
  operands_.clear();
  for (const auto* places : {&step.inputs, &step.outputs}) {
    for (const Place& place : *places) {
      operands_.push_back(place.buffer < 0 ? nullptr : addresses_[place.buffer] + place.byte_offset);
    }
  }
  const KernelContext context{operands_.data(),
                              operands_.data() + step.inputs.size(),
                              step.scratch < 0 ? nullptr : addresses_[step.scratch],
                              worker_scratch_.data() + guard_bytes,
                              worker_scratch_pitch_,
                              *this,
                              queue_.get()};
  const Clock::time_point start = profile_ != nullptr ? Clock::now() : Clock::time_point();
  try {
    const Flushing flushing(step.flushes_denormals);
    step.kernel->Run(context);
    if (waits_for_steps_) queue_->Finish();
  } catch (const KernelFault&) {
    throw;  // It may be that of an earlier step.
  } catch (const Error& error) {
    if (step.nodes.empty() || error.kind() == ErrorKind::kCancelled) throw;
    RethrowIn(*step.nodes.back(), error);
  }
  if (profile_ == nullptr) return;
  const KernelInfo& info = step.kernel->info();
  Record({info.name, {}, {}, step.output_shape, 0, 0, info.flops, step.bytes}, step.nodes, start);
}

void Executor::RunStepsChecked(const Plan& plan, const PlanningContext& context) {
  size_t host = 0;
  while (context.backends[host]->device() != Device::kCpu) ++host;
  const PoisonedRegion arena(arenas_[host].data(), arenas_[host].bytes);
  const PoisonedRegion scratch(worker_scratch_.data(), worker_scratch_.bytes);
  StepMemory memory(context.guard_bytes);
  std::vector<bool> written(plan.buffers.size(), false);
  for (const Step& step : plan.steps) {
    CheckCancelled();
    const auto open = [&](int index, bool may_hold_input) {
      if (index < 0) return;
      const Buffer& buffer = plan.buffers[index];
      if (buffer.kind != Buffer::Kind::kArena || buffer.home != static_cast<int>(host)) return;
      memory.Open(addresses_[index], buffer.bytes, !written[index] && !may_hold_input);
      written[index] = true;
    };
    for (const Place& place : step.inputs) open(place.buffer, true);
    for (const Place& place : step.outputs) open(place.buffer, !step.overwritable.empty());
    open(step.scratch, false);
    for (int worker = 0; worker < threads_->count() && worker_scratch_pitch_ > 0; ++worker) {
      memory.Open(worker_scratch_.data() + worker * worker_scratch_pitch_ + context.guard_bytes,
                  step.kernel->info().worker_scratch_bytes, true);
    }
    RunStep(step, context.guard_bytes);
    if (!memory.Close()) Invalid("the kernel {} wrote outside its buffers", Quoted(step.kernel->info().name));
  }
}

void Executor::RunStepsQueued(const std::shared_ptr<const Plan>& plan, const PlanningContext& context) {
  waits_for_steps_ = profile_ != nullptr || context.guard_bytes > 0;
  try {
    waits_for_steps_ ? RunStepsChecked(*plan, context) : RunStepsReplayed(plan);
    queue_->Finish();
  } catch (const KernelFault& fault) {
    Abandon(*queue_);
    for (const Step& step : plan->steps) {
      if (step.kernel.get() == fault.kernel() && !step.nodes.empty()) RethrowIn(*step.nodes.back(), fault);
    }
    throw;
  } catch (...) {
    Abandon(*queue_);
    throw;
  }
}

void Executor::RunStepsReplayed(const std::shared_ptr<const Plan>& plan) {
  // A recording pays only for a shape that comes again.
  const bool repeated = recordings_.contains(plan);
  if (!repeated) std::erase_if(recordings_, [](const auto& entry) { return entry.first.expired(); });
  auto& recordings = recordings_[plan];
  const std::vector<Step>& steps = plan->steps;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    CheckCancelled();
    ++end;
    while (end < steps.size() && steps[begin].on_device && steps[end].on_device) ++end;
    const auto run = [&] {
      for (size_t index = begin; index < end; ++index) RunStep(steps[index], 0);
    };
    if (repeated && steps[begin].on_device) {
      std::function<void()>& recording = recordings[begin];
      if (!recording) recording = queue_->Record(run);
      recording ? recording() : run();
    } else {
      run();
    }
  }
}

}  // namespace ortlite
