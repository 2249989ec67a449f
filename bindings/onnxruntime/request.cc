#include "bindings/onnxruntime/request.h"

#include <utility>

#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/run_options.h"
#include "bindings/onnxruntime/session.h"
#include "ortlite/device.h"
#include "runtime/open_scalars.h"

namespace ortlite::onnxruntime {
namespace {

// To the library, a value without a name goes by its position.
std::string Named(Text name, Text role) {
  if (name.empty()) Invalid("the name of an {} is empty", role);
  return std::string(name);
}

Tensor OnHost(const Tensor& tensor) {
  if (tensor.device() == Device::kCpu) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  CopyTensor(tensor, copy);
  return copy;
}

}  // namespace

Request::Request(OrtSession& session, size_t input_count) : session_(session) {
  inputs_.reserve(input_count);
  if (session.cuda) options_.stream = session.cuda->stream;
}

void Request::Feed(Text name, const OrtValue& value) { inputs_.emplace_back(Named(name, "input"), value.Feedable()); }

void Request::WriteInto(Text name, const Tensor& tensor) { written_.emplace_back(Named(name, "output"), tensor); }

void Request::Return(Text name, Device device) {
  options_.outputs.push_back(Named(name, "output"));
  devices_.push_back(device);
  if (device != Device::kCpu) options_.results = device;
}

std::vector<OrtValue> Request::Execute(const OrtRunOptions* options) {
  if (written_.empty() && devices_.empty()) Invalid("the run is asked for no output");
  bool shrinks = false;
  if (options != nullptr) {
    if (*options->terminates) Fail(ErrorKind::kCancelled, "the run was cancelled: the terminate flag is set");
    options_.cancelled = [flag = options->terminates.get()] { return flag->load(); };
    const char* arenas = FindEntry(options->entries, "memory.enable_memory_arena_shrinkage");
    shrinks = arenas != nullptr && *arenas != '\0';
  }
  std::vector<StepProfile> steps;
  Profile::Clock::time_point start;
  if (session_.profile.is_on()) {
    options_.profile = &steps;
    start = Profile::Clock::now();
  }
  std::vector<Value> values;
  const OpenScalarsScope open_scalars;
  session_.sessions.Use([&](Session& session) {
    values = written_.empty() ? session.Run(inputs_, options_) : session.RunIntoAndReturn(inputs_, written_, options_);
    if (shrinks) session.ReleaseMemory();
  });
  if (std::exchange(options_.profile, nullptr) != nullptr) session_.profile.Add(start, steps);

  std::vector<OrtValue> results(devices_.size());
  for (size_t index = 0; index < results.size(); ++index) {
    Value& value = results[index].value = std::move(values[index]);
    if (options_.results == Device::kCpu) continue;
    // The library leaves all results on the device, or none. Those that are no tensors always go to the host.
    if (value.kind() == ValueKind::kSequence) {
      std::vector<Tensor> tensors;
      for (const Tensor& tensor : value.sequence()) tensors.push_back(OnHost(tensor));
      value = {value.dtype(), std::move(tensors)};
    } else if (value.kind() == ValueKind::kTensor) {
      if (devices_[index] == Device::kCpu) value = OnHost(value.tensor());
      if (value.tensor().device() != Device::kCpu) results[index].memory = session_.memory;
    }
  }
  return results;
}

}  // namespace ortlite::onnxruntime
