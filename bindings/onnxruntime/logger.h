// Where messages go.
#pragma once

#include <string>

#include "bindings/onnxruntime/entries.h"

namespace ortlite::onnxruntime {

struct OrtLogger {
  void Log(Severity severity, Text message, Text place = "") const;

  Severity level = Severity::kWarning;  // The least that is logged.
  std::string id;
  OrtLoggingFunction function = nullptr;  // Standard error by default.
  void* argument = nullptr;
};

// Throws if it is none.
Severity SeverityOf(int level);

}  // namespace ortlite::onnxruntime
