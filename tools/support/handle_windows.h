#pragma once

#include <windows.h>

#include <memory>

namespace ortlite::cli {

// Owns a handle of Windows. It is false after a call that failed, in either of the ways in which those say so.
class Handle {
 public:
  Handle() = default;
  explicit Handle(HANDLE handle) : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}

  explicit operator bool() const { return handle_ != nullptr; }
  HANDLE get() const { return handle_.get(); }
  HANDLE Release() { return handle_.release(); }

 private:
  struct Closer {
    void operator()(HANDLE handle) const { CloseHandle(handle); }
  };

  std::unique_ptr<void, Closer> handle_;
};

}  // namespace ortlite::cli
