// Runs whose values come as lists.
#include <memory>
#include <optional>
#include <utility>

#include "bindings/onnxruntime/guard.h"
#include "bindings/onnxruntime/request.h"
#include "bindings/onnxruntime/run_options.h"
#include "bindings/onnxruntime/session.h"

namespace ortlite::onnxruntime {
namespace {

bool IsWrittenInPlace(const OrtValue* output) {
  return output != nullptr && output->value.kind() == ValueKind::kTensor;
}

Request RequestOf(OrtSession& session, const char* const* input_names, const OrtValue* const* inputs,
                  size_t input_count, const char* const* output_names, std::span<OrtValue*> outputs) {
  PointersOf(input_names, input_count, "the input names");
  PointersOf(inputs, input_count, "the inputs");
  PointersOf(output_names, outputs.size(), "the output names");
  Request request(session, input_count);
  for (size_t index = 0; index < input_count; ++index) request.Feed(input_names[index], *inputs[index]);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (IsWrittenInPlace(outputs[index])) {
      request.WriteInto(output_names[index], outputs[index]->value.tensor());
    } else {
      request.Return(output_names[index], Device::kCpu);
    }
  }
  return request;
}

// The list changes only if all goes well.
void RunInto(std::span<OrtValue*> outputs, Request& request, const OrtRunOptions* options) {
  std::vector<std::unique_ptr<OrtValue>> results;
  results.reserve(outputs.size());
  for (OrtValue& result : request.Execute(options)) results.push_back(std::make_unique<OrtValue>(std::move(result)));
  auto next = results.begin();
  for (OrtValue*& output : outputs) {
    if (output == nullptr) {
      output = next++->release();
    } else if (!IsWrittenInPlace(output)) {
      *output = std::move(**next++);
    }
  }
}

}  // namespace

void Run(OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* inputs, size_t input_count, const char* const* output_names, size_t output_count,
         OrtValue** outputs) {
  const std::span places = ListOf(outputs, output_count, "the outputs");
  Request request = RequestOf(session, input_names, inputs, input_count, output_names, places);
  RunInto(places, request, options);
}

void RunAsync(OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
              const OrtValue* const* inputs, size_t input_count, const char* const* output_names, size_t output_count,
              OrtValue** outputs, RunAsyncCallback callback, void* argument) {
  if (callback == nullptr) Invalid("the callback is NULL");
  const std::span places = ListOf(outputs, output_count, "the outputs");
  auto request = std::make_shared<Request>(RequestOf(session, input_names, inputs, input_count, output_names, places));
  session.background.Add([request = std::move(request), own = options != nullptr ? *options : OrtRunOptions(), places,
                          callback, argument]() mutable {
    OrtStatus* status = nullptr;
    try {
      RunInto(places, *request, &own);
    } catch (...) {
      status = CurrentStatus();
    }
    // Once it is called back, the client may release the allocators of these tensors.
    request.reset();
    callback(argument, status == nullptr ? places.data() : nullptr, status == nullptr ? places.size() : 0, status);
  });
}

}  // namespace ortlite::onnxruntime
