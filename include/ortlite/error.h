#pragma once

#include <stdexcept>
#include <string>

#include "ortlite/export.h"

namespace ortlite {

enum class ErrorKind {
  kInvalid,      // The model, an input or an option breaks a rule.
  kUnsupported,  // Possibly valid, but beyond this build or this machine.
  kIo,
  kOutOfMemory,
  kCancelled,  // By RunOptions::cancelled or RunOptions::deadline.
};

// Every failure that ortlite reports. The message names the node, the operator and the offending values.
class ORTLITE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace ortlite
