// One run: what it is fed, what it writes into the client's tensors, and what it returns.
#pragma once

#include <vector>

#include "bindings/onnxruntime/value.h"
#include "ortlite/session.h"

namespace ortlite::onnxruntime {

class Request {
 public:
  Request(OrtSession& session, size_t input_count);

  void Feed(Text name, const OrtValue& value);

  // `tensor` may share memory with an input, as a cache is both past and present, or with another output.
  void WriteInto(Text name, const Tensor& tensor);

  // Of the host's memory, or else of the session's device.
  void Return(Text name, Device device);

  // The values that were to be returned, in that order. It is called once.
  std::vector<OrtValue> Execute(const OrtRunOptions* options);

 private:
  // Takes those out of written_ that the run cannot write itself, and has it return them after the others.
  std::vector<NamedValue> TakeCopiedOutputs();

  OrtSession& session_;
  std::vector<NamedValue> inputs_;
  std::vector<NamedValue> written_;
  RunOptions options_;
  std::vector<Device> devices_;  // For each output that the client is to get.
};

}  // namespace ortlite::onnxruntime
