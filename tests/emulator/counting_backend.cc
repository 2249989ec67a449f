#include "tests/emulator/counting_backend.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/backend/device_queue.h"
#include "ops/tensor/gather.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/step_watch.h"

namespace ortlite::emulator {
namespace {

using Role = StepWatch::Role;

// The memory of an operand, by the plan.
struct View {
  View(const Operand& operand, int64_t most_elements) {
    if (!operand.present()) return;
    const DType storage = operand.storage == DType::kUndefined ? operand.dtype() : operand.storage;
    const int64_t element_bytes = CeilDiv(BitWidth(storage), 8);
    int64_t elements = 1;
    after = element_bytes;
    for (size_t axis = 0; axis < operand.strides.size(); ++axis) {
      const int64_t size = operand.shape()[axis], stride = operand.strides[axis];
      (stride < 0 ? before : after) += std::max<int64_t>(size - 1, 0) * std::abs(stride) * element_bytes;
      if (stride != 0) elements *= size;
    }
    bytes = std::min(std::min(elements, most_elements) * element_bytes, before + after);
    name = fmt::format("{}{}", Name(storage), ToString(operand.shape()));
    steers = !kFloatTypes.Has(operand.dtype());
  }

  bool operator==(const View&) const = default;

  int64_t before = 0, after = 0;  // Bytes that it spans, from its first element.
  int64_t bytes = 0;
  std::string name;
  bool steers = false;  // Indices, lengths and masks decide what a kernel does, so their stand-in is a copy.
};

void* StandIn(StepWatch& watch, Role role, const View& view, const void* address) {
  if (address == nullptr) return nullptr;
  const std::byte* lowest = static_cast<const std::byte*>(address) - view.before;
  const auto lead = static_cast<int64_t>(reinterpret_cast<uintptr_t>(lowest) % kAllocationAlignment);
  const int64_t span = view.before + view.after;
  std::byte* copy = watch.StandIn(role, lead + span, view.bytes) + lead;
  if (role == Role::kInput && view.steers) {
    DeviceMemory& memory = DeviceMemory::Instance();
    memory.Open(lowest, span);
    memory.Open(copy, span);
    std::copy_n(lowest, span, copy);
    memory.Close();
  }
  return copy + view.before;
}

class CountingKernel final : public Kernel {
 public:
  CountingKernel(std::unique_ptr<Kernel> kernel, const Operands& operands, bool gathers) : kernel_(std::move(kernel)) {
    info_ = kernel_->info();
    for (const Operand& input : operands.inputs) {
      // Of a table, only what is looked up counts.
      inputs_.emplace_back(input, gathers ? ElementCount(operands.outputs[0].shape()) : INT64_MAX);
    }
    for (const Operand& output : operands.outputs) outputs_.emplace_back(output, INT64_MAX);
  }

  void Run(const KernelContext& context) const override {
    context.queue->Finish();
    StepWatch watch(settings().counted_blocks);
    std::vector<const void*> inputs(inputs_.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      size_t first = 0;
      while (context.inputs[first] != context.inputs[index] || inputs_[first] != inputs_[index]) ++first;
      inputs[index] =
          first < index ? inputs[first] : StandIn(watch, Role::kInput, inputs_[index], context.inputs[index]);
    }
    std::vector<void*> outputs(outputs_.size());
    for (size_t index = 0; index < outputs.size(); ++index) {
      outputs[index] = StandIn(watch, Role::kOutput, outputs_[index], context.outputs[index]);
    }
    KernelContext watched = context;
    watched.inputs = inputs.data();
    watched.outputs = outputs.data();
    if (const int64_t bytes = info_.scratch_bytes; bytes > 0)
      watched.scratch = watch.StandIn(Role::kScratch, bytes, bytes);
    kernel_->Run(watched);
    context.queue->Finish();
    Write(watch.Counts());
  }

 private:
  void Write(const std::vector<LaunchCounts>& launches) const {
    nlohmann::ordered_json step = {{"kernel", info_.name}, {"flops", info_.flops}};
    for (const auto& [key, views] : {std::pair("inputs", &inputs_), std::pair("outputs", &outputs_)}) {
      for (const View& view : *views) {
        if (!view.name.empty()) step[key].push_back(view.name);
      }
    }
    step["launches"] = nlohmann::ordered_json::array();
    for (const LaunchCounts& launch : launches) {
      step["launches"].push_back({{"blocks", launch.blocks},
                                  {"read_bytes", launch.read_bytes},
                                  {"written_bytes", launch.written_bytes},
                                  {"paged_bytes", launch.paged_bytes},
                                  {"tensor_instructions", launch.tensor_instructions},
                                  {"shared_instructions", launch.shared_instructions},
                                  {"bank_conflicts", launch.bank_conflicts}});
    }
    if (const std::string conflict = std::exchange(counters().first_conflict, {}); !conflict.empty()) {
      step["first_conflict"] = conflict;
    }
    static std::ofstream file(settings().counts);
    if (!(file << step << '\n' << std::flush)) Fault("cannot write the counts to %s", settings().counts.c_str());
  }

  std::unique_ptr<Kernel> kernel_;
  std::vector<View> inputs_, outputs_;
};

class CountingBackend final : public SharedDeviceBackend {
 public:
  explicit CountingBackend(std::shared_ptr<const SharedDeviceBackend> backend) : backend_(std::move(backend)) {}

  std::optional<Offer> Consider(const OpPointer& op, const Operands& operands) const override {
    std::optional<Offer> offer = backend_->Consider(op, operands);
    if (!offer) return offer;
    offer->prepare = [gathers = dynamic_cast<const GatheringOp*>(op.get()) != nullptr,
                      prepare = std::move(offer->prepare)](const Operands& placed, WeightCache& cache) {
      return std::make_unique<CountingKernel>(prepare(placed, cache), placed, gathers);
    };
    return offer;
  }

  DType StorageFor(DType declared) const override { return backend_->StorageFor(declared); }
  Device device() const override { return backend_->device(); }
  std::shared_ptr<void> Allocate(int64_t bytes) const override { return backend_->Allocate(bytes); }
  void Upload(const void* host, int64_t bytes, void* device) const override { backend_->Upload(host, bytes, device); }
  void Download(const void* device, int64_t bytes, void* host) const override {
    backend_->Download(device, bytes, host);
  }
  std::unique_ptr<DeviceQueue> OpenQueue() const override { return backend_->OpenQueue(); }
  int device_id() const override { return backend_->device_id(); }
  MemoryPlace PlaceOf(const void* address) const override { return backend_->PlaceOf(address); }
  uint64_t IdOf(void* stream) const override { return backend_->IdOf(stream); }

 private:
  std::shared_ptr<const SharedDeviceBackend> backend_;
};

}  // namespace

std::shared_ptr<const SharedDeviceBackend> Counting(std::shared_ptr<const SharedDeviceBackend> backend) {
  return std::make_shared<CountingBackend>(std::move(backend));
}

}  // namespace ortlite::emulator
