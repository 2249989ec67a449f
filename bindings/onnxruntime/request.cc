#include "bindings/onnxruntime/request.h"

#include <span>
#include <utility>

#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/run_options.h"
#include "bindings/onnxruntime/session.h"
#include "core/tensor/shape.h"
#include "ortlite/device.h"
#include "runtime/lenient_inputs.h"
#include "runtime/output_places.h"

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

// All are filled, or none.
void CopyResults(std::span<const Value> results, std::span<const NamedValue> places) {
  for (size_t index = 0; index < places.size(); ++index) {
    const std::string name = Quoted(places[index].name);
    if (results[index].kind() != ValueKind::kTensor) Invalid("the output {} is no tensor, but is given one", name);
    const Tensor& result = results[index].tensor();
    const Tensor& place = places[index].value.tensor();
    if (result.dtype() != place.dtype() ||
        (result.shape() != place.shape() && !(IsSingle(result) && IsSingle(place)))) {
      Invalid("the output {} is {}, but the tensor given for it is {}", name, ToString(TypeOf(result)),
              ToString(TypeOf(place)));
    }
  }
  for (size_t index = 0; index < places.size(); ++index) {
    const Tensor& place = places[index].value.tensor();
    CopyTensor(results[index].tensor().Reshaped(place.shape()), place);
  }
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

std::vector<NamedValue> Request::TakeCopiedOutputs() {
  std::vector<NamedValue> copied;
  if (written_.empty()) return copied;
  OutputPlaces places(inputs_);
  std::vector<NamedValue> direct;
  direct.reserve(written_.size());
  for (NamedValue& output : written_)
    (places.Take(output.value.tensor()) ? direct : copied).push_back(std::move(output));
  written_ = std::move(direct);
  for (const NamedValue& output : copied) options_.outputs.push_back(output.name);
  return copied;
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
  const std::vector<NamedValue> copied = TakeCopiedOutputs();
  const LenientInputsScope lenient({.open_scalars = true, .optional_unread = true});
  session_.sessions.Use([&](Session& session) {
    values = written_.empty() ? session.Run(inputs_, options_) : session.RunIntoAndReturn(inputs_, written_, options_);
    if (shrinks) session.ReleaseMemory();
  });
  if (std::exchange(options_.profile, nullptr) != nullptr) session_.profile.Add(start, Profile::Clock::now(), steps);
  CopyResults(std::span(values).subspan(devices_.size()), copied);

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
