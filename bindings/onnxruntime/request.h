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

  // `tensor` may be an input too, as a cache is both past and present.
  void WriteInto(Text name, const Tensor& tensor);

  // Of the host's memory, or else of the session's device.
  void Return(Text name, Device device);

  // The values that were to be returned, in that order.
  std::vector<OrtValue> Execute(const OrtRunOptions* options);

 private:
  OrtSession& session_;
  std::vector<NamedValue> inputs_;
  std::vector<NamedValue> written_;
  RunOptions options_;
  std::vector<Device> devices_;  // For each of options_.outputs.
};

}  // namespace ortlite::onnxruntime
