#include "bindings/onnxruntime/status.h"

#include <memory>
#include <new>

#include "bindings/onnxruntime/guard.h"

namespace ortlite::onnxruntime {

struct OrtStatus {
  ErrorCode code;
  std::string message;
};

namespace {

// For when there is no memory for another. It is never released.
OrtStatus* OutOfMemory() {
  static OrtStatus status{ErrorCode::kFail, "out of memory"};
  return &status;
}

ErrorCode CodeOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalid:
      return ErrorCode::kInvalidArgument;
    case ErrorKind::kUnsupported:
      return ErrorCode::kNotImplemented;
    case ErrorKind::kIo:
      return ErrorCode::kNoSuchFile;
    default:
      return ErrorCode::kFail;
  }
}

}  // namespace

OrtStatus* CurrentStatus() noexcept {
  try {
    throw;
  } catch (const CodedError& error) {
    return CreateStatus(error.code(), error.what());
  } catch (const Error& error) {
    return CreateStatus(CodeOf(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::exception& error) {
    return CreateStatus(ErrorCode::kRuntimeException, error.what());
  } catch (...) {
    return CreateStatus(ErrorCode::kFail, "an unknown exception was thrown");
  }
}

void ThrowIfFailed(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, ReleaseStatus);
  const ErrorCode code = GetErrorCode(status);
  if (code == ErrorCode::kOk) return;
  const ErrorKind kind = code == ErrorCode::kNotImplemented ? ErrorKind::kUnsupported : ErrorKind::kInvalid;
  throw CodedError(code, Error(kind, Printable(status->message)));
}

OrtStatus* CreateStatus(ErrorCode code, const char* message) noexcept {
  try {
    return new OrtStatus{code, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

ErrorCode GetErrorCode(const OrtStatus* status) noexcept { return status != nullptr ? status->code : ErrorCode::kOk; }

const char* GetErrorMessage(const OrtStatus* status) noexcept {
  return status != nullptr ? status->message.c_str() : "";
}

void ReleaseStatus(OrtStatus* status) noexcept {
  if (status != OutOfMemory()) delete status;
}

}  // namespace ortlite::onnxruntime
