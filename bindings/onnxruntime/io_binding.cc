// Runs whose values are bound by name.
#include <algorithm>
#include <memory>
#include <utility>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/request.h"
#include "bindings/onnxruntime/session.h"
#include "core/tensor/shape.h"
#include "ortlite/device.h"

namespace ortlite::onnxruntime {
namespace {

struct Bound {
  std::string name;
  OrtValue value;
  std::optional<Device> device;  // For an output that a run makes there.
};

}  // namespace

struct OrtIoBinding {
  OrtSession* session;
  std::vector<Bound> inputs;
  mutable std::vector<Bound> outputs;  // A run takes a constant binding, and leaves its results here.
};

namespace {

// A name that is bound again keeps its place.
void Bind(std::vector<Bound>& list, Bound bound) {
  if (bound.name.empty()) Invalid("the name is empty");
  const auto found = std::ranges::find(list, bound.name, &Bound::name);
  (found != list.end() ? *found : list.emplace_back()) = std::move(bound);
}

// As in onnxruntime, the last run's tensor serves again, so a client that has kept it or its address sees each result.
// Only the result can tell whether the shape has stayed.
void Refresh(OrtValue& bound, OrtValue result) {
  const bool are_tensors = bound.value.kind() == ValueKind::kTensor && result.value.kind() == ValueKind::kTensor;
  if (are_tensors && TypeOf(bound.value.tensor()) == TypeOf(result.value.tensor())) {
    CopyTensor(result.value.tensor(), bound.value.tensor());
  } else {
    bound = std::move(result);
  }
}

void WaitForDevice(const OrtIoBinding& binding) {
  if (binding.session->cuda) WaitForGpu(binding.session->cuda->device_id);
}

}  // namespace

void CreateIoBinding(OrtSession& session, OrtIoBinding*& binding) { binding = new OrtIoBinding{&session}; }
void ReleaseIoBinding(OrtIoBinding* binding) noexcept { delete binding; }

void BindInput(OrtIoBinding& binding, Text name, const OrtValue& value) {
  const std::vector<ValueInfo>& known = binding.session->model().inputs();
  if (std::ranges::find(known, name, &ValueInfo::name) == known.end()) {
    Invalid("the model has no input {}", Quoted(name));
  }
  const bool is_host_tensor = value.value.kind() == ValueKind::kTensor && value.value.tensor().device() == Device::kCpu;
  const bool is_copied = is_host_tensor && binding.session->inputs_copied_when_bound.contains(name);
  Bind(binding.inputs, {std::string(name), is_copied ? OrtValue{value.value.tensor().Clone()} : value});
}

void BindOutput(OrtIoBinding& binding, Text name, const OrtValue& value) {
  const bool is_tensor = value.value.kind() == ValueKind::kTensor;
  Bind(binding.outputs, {std::string(name), value, is_tensor ? std::nullopt : std::optional(Device::kCpu)});
}

void BindOutputToDevice(OrtIoBinding& binding, Text name, const OrtMemoryInfo& memory) {
  const Device device = memory.ToDevice();
  if (device != Device::kCpu && !memory.IsSameMemory(binding.session->memory)) {
    Invalid("the session does not run on GPU {}", memory.device_id);
  }
  Bind(binding.outputs, {std::string(name), {}, device});
}

void ClearBoundInputs(OrtIoBinding* binding) noexcept {
  if (binding != nullptr) binding->inputs.clear();
}

void ClearBoundOutputs(OrtIoBinding* binding) noexcept {
  if (binding != nullptr) binding->outputs.clear();
}

void SynchronizeBoundInputs(OrtIoBinding& binding) { WaitForDevice(binding); }
void SynchronizeBoundOutputs(OrtIoBinding& binding) { WaitForDevice(binding); }

void RunWithBinding(OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
  Request request(session, binding.inputs.size());
  for (const Bound& input : binding.inputs) request.Feed(input.name, input.value);
  for (const Bound& output : binding.outputs) {
    if (output.device) {
      request.Return(output.name, *output.device);
    } else {
      request.WriteInto(output.name, output.value.value.tensor());
    }
  }
  std::vector<OrtValue> results = request.Execute(options);
  auto next = results.begin();
  for (Bound& output : binding.outputs) {
    if (output.device) Refresh(output.value, std::move(*next++));
  }
}

void GetBoundOutputNames(const OrtIoBinding& binding, OrtAllocator& allocator, char*& names, size_t*& sizes,
                         size_t& count) {
  std::string joined;
  Allocated<size_t> lengths = AllocateArray<size_t>(allocator, binding.outputs.size());
  for (size_t index = 0; index < binding.outputs.size(); ++index) {
    joined += binding.outputs[index].name;
    lengths.get()[index] = binding.outputs[index].name.size();
  }
  names = joined.empty() ? nullptr : AllocateText(allocator, joined).release();
  sizes = lengths.release();
  count = binding.outputs.size();
}

void GetBoundOutputValues(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  for (const Bound& output : binding.outputs) copies.push_back(std::make_unique<OrtValue>(output.value));
  values = AllocateArray<OrtValue*>(allocator, copies.size()).release();
  count = copies.size();
  for (size_t index = 0; index < count; ++index) values[index] = copies[index].release();
}

}  // namespace ortlite::onnxruntime
