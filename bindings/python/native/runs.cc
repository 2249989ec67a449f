#include "bindings/python/native/runs.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings/onnxruntime/profile.h"
#include "bindings/python/native/cuda_tensor.h"
#include "bindings/python/native/interpreter.h"
#include "bindings/python/native/values.h"
#include "core/error.h"
#include "core/function_ref.h"
#include "ortlite/device.h"
#include "runtime/lenient_inputs.h"
#include "runtime/output_places.h"

namespace ortlite::python {
namespace {

using onnxruntime::Profile;
using Streams = std::vector<std::shared_ptr<void>>;

// What all ways to run share.
class Request {
 public:
  // `stream` is None for the session's own choice. `profile` may be null.
  Request(SessionPool& pool, const Flag* terminate, Profile* profile, nb::handle stream, bool on_device)
      : pool_(pool), terminate_(terminate), profile_(profile) {
    if (IsTerminated()) Fail(ErrorKind::kCancelled, "the run was cancelled: RunOptions.terminate is set");
    if (!pool.gpu()) return;
    options.stream = stream.is_none() ? pool.gpu()->stream : ToStream(stream);
    options.results = on_device ? Device::kCuda : Device::kCpu;
    lender.AllowDevice(options.stream.value_or(kLegacyStream));
  }

  void Name(nb::handle outputs) {
    if (nb::isinstance<nb::str>(outputs))
      nb::raise_type_error("the output names must be a list, or None for all outputs");
    if (outputs.is_none()) return;
    for (const nb::handle name : outputs) options.outputs.push_back(ToText(name));
  }

  void Feed(const nb::dict& feed) {
    inputs.reserve(feed.size());
    // Conversion runs Python code, during which another thread could change the dictionary.
    std::vector<std::pair<size_t, nb::object>> unconverted;
    for (const auto [name, object] : feed) {
      // As in onnxruntime, an entry that is None is not fed, whatever its name.
      if (object.is_none()) {
        leniency_.optional_unread = true;
        continue;
      }
      inputs.emplace_back(ToText(name), lender.LendPlain(object));
      if (inputs.back().name.empty()) Invalid("the model has no input \"\"");
      if (inputs.back().value.kind() == ValueKind::kNone)
        unconverted.emplace_back(inputs.size() - 1, nb::borrow(object));
    }
    const std::vector<ValueInfo>& known = pool_.model().inputs();
    for (const auto& [index, object] : unconverted) {
      NamedValue& input = inputs[index];
      const auto declared = std::ranges::find(known, input.name, &ValueInfo::name);
      // The run refuses an unknown name, and lists the known ones.
      if (declared != known.end()) input.value = lender.Lend(object, *declared);
    }
  }

  // `use` gets a session, without the GIL.
  void Execute(FunctionRef<void(Session&)> use) {
    const Streams earlier = OtherStreams(/*only_handed_back=*/false);
    LibraryCall call;
    options.cancelled = [this, &call] { return call.Interrupted() || IsTerminated(); };
    std::vector<StepProfile> steps;
    Profile::Clock::time_point start;
    Profile::Clock::time_point end;
    options.profile = profile_ != nullptr ? &steps : nullptr;
    const auto work = [&](Session& session) {
      const LenientInputsScope lenient(leniency_);
      for (const auto& stream : earlier) OrderStreams(stream.get(), *options.stream, pool_.gpu()->device_id);
      if (profile_ != nullptr) start = Profile::Clock::now();
      use(session);
      if (profile_ != nullptr) end = Profile::Clock::now();
    };
    pool_.Use(call, std::cref(work));
    options.profile = nullptr;
    // With the GIL, so that no fork finds the profile locked.
    if (profile_ != nullptr) profile_->Add(start, end, steps);
  }

  // Those in which the arguments become ready. A run without a stream waits for the whole card anyway, and any run
  // refuses a tensor from another card.
  Streams OtherStreams(bool only_handed_back) const {
    Streams streams;
    if (!options.stream) return streams;
    for (const CudaTensor* tensor : lender.device_tensors()) {
      if (tensor->finished_in == nullptr || tensor->finished_in.get() == *options.stream) continue;
      if (tensor->device_id != pool_.gpu()->device_id || (only_handed_back && !tensor->hands_back)) continue;
      if (std::ranges::count(streams, tensor->finished_in) == 0) streams.push_back(tensor->finished_in);
    }
    return streams;
  }

  nb::object ToResult(const Value& value) const { return ToPython(value, pool_.gpu() ? pool_.gpu()->device_id : 0); }

  Lender lender;
  std::vector<NamedValue> inputs;
  RunOptions options;

 private:
  bool IsTerminated() const { return terminate_ != nullptr && terminate_->is_set; }

  SessionPool& pool_;
  const Flag* terminate_;
  Profile* profile_;
  Leniency leniency_{.open_scalars = true};
};

nb::list Run(SessionPool& pool, nb::handle names, const nb::dict& feed, const Flag* terminate, Profile* profile,
             nb::handle stream, bool on_device) {
  Request request(pool, terminate, profile, stream, on_device);
  request.Name(names);
  request.Feed(feed);
  std::vector<Value> outputs;
  request.Execute([&](Session& session) { outputs = session.Run(request.inputs, request.options); });
  nb::list results;
  for (const Value& output : outputs) results.append(request.ToResult(output));
  return results;
}

nb::list RunInto(SessionPool& pool, const nb::dict& places, const nb::dict& feed, const Flag* terminate,
                 Profile* profile, bool on_device) {
  Request request(pool, terminate, profile, nb::none(), on_device);
  request.Feed(feed);
  const nb::list names = places.keys();
  nb::list results = places.values();
  std::vector<NamedValue> written;
  std::vector<size_t> returned;
  OutputPlaces free_places(request.inputs);
  for (size_t index = 0; index < results.size(); ++index) {
    std::string name = ToText(names[index]);
    Tensor place = request.lender.LendPlace(name, results[index]);
    if (place.dtype() == DType::kUndefined || !free_places.Take(place)) {
      request.options.outputs.push_back(std::move(name));
      returned.push_back(index);
    } else {
      written.emplace_back(std::move(name), std::move(place));
    }
  }
  std::vector<Value> values;
  request.Execute([&](Session& session) {
    values = written.empty() ? session.Run(request.inputs, request.options)
                             : session.RunIntoAndReturn(request.inputs, written, request.options);
  });
  for (size_t index = 0; index < returned.size(); ++index) results[returned[index]] = request.ToResult(values[index]);
  return results;
}

void Enqueue(SessionPool& pool, const nb::dict& places, const nb::dict& feed, const Flag* terminate, Profile* profile,
             nb::handle stream) {
  Request request(pool, terminate, profile, stream, /*on_device=*/false);
  if (pool.gpu() && !request.options.stream) request.options.stream = kLegacyStream;
  request.Feed(feed);
  std::vector<NamedValue> outputs;
  for (const nb::handle item : places.items()) {
    const std::string name = ToText(item[0]);
    outputs.emplace_back(name, request.lender.LendPlace(name, item[1]));
    if (outputs.back().value.dtype() == DType::kUndefined) {
      Invalid("the output {} needs a dense tensor of whole bytes, on the host or on the model's device", Quoted(name));
    }
  }
  if (!pool.gpu())
    return request.Execute([&](Session& session) { session.RunInto(request.inputs, outputs, request.options); });

  const int device_id = pool.gpu()->device_id;
  void* const queue = *request.options.stream;
  const Streams producers = request.OtherStreams(/*only_handed_back=*/true);
  std::shared_ptr<void> marker = pool.MakeRoomToEnqueue();
  request.Execute([&](Session& session) {
    if (marker == nullptr) marker = MakeStream(device_id);
    session.Enqueue(request.inputs, outputs, request.options);
    OrderStreams(queue, marker.get(), device_id);
    for (const auto& producer : producers) OrderStreams(queue, producer.get(), device_id);
  });
  for (CudaTensor* tensor : request.lender.device_tensors()) tensor->finished_in = marker;
  pool.Remember({std::move(request.lender), std::move(marker)});
}

}  // namespace

void DefineRuns(nb::class_<SessionPool>& pool) {
  pool.def("run", Run, nb::arg("names").none(), nb::arg("feed"), nb::arg("terminate").none(), nb::arg("profile").none(),
           nb::arg("stream") = nb::none(), nb::arg("on_device") = false)
      .def("run_into", RunInto, nb::arg("places"), nb::arg("feed"), nb::arg("terminate").none(),
           nb::arg("profile").none(), nb::arg("on_device"))
      .def("enqueue", Enqueue, nb::arg("places"), nb::arg("feed"), nb::arg("terminate").none(),
           nb::arg("profile").none(), nb::arg("stream").none());
}

}  // namespace ortlite::python
