// Failures, on their way to a client and from one.
#pragma once

#include <stdexcept>
#include <string>

#include "bindings/onnxruntime/entries.h"
#include "core/error.h"

namespace ortlite::onnxruntime {

// For a code that no ErrorKind stands for.
class CodedError : public Error {
 public:
  CodedError(ErrorCode code, const Error& error) : Error(error), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Releases a status that a client's function has returned, and throws what it says.
void ThrowIfFailed(OrtStatus* status);

}  // namespace ortlite::onnxruntime
