#include "bindings/onnxruntime/logger.h"

#include <array>
#include <cstdio>

#include "core/error.h"

namespace ortlite::onnxruntime {
namespace {

constexpr std::array kSeverityNames = {"detail", "note", "warning", "error", "fatal error"};

}  // namespace

void OrtLogger::Log(Severity severity, Text message, Text place) const {
  if (severity < level) return;
  const std::string text(message);
  if (function != nullptr) {
    function(argument, severity, "ortlite", id.c_str(), std::string(place).c_str(), text.c_str());
  } else {
    std::fprintf(stderr, "ortlite: %s: %s\n", kSeverityNames[static_cast<size_t>(severity)], text.c_str());
  }
}

Severity SeverityOf(int level) {
  if (level < 0 || level >= std::ssize(kSeverityNames)) Invalid("the log level is {}, but must be from 0 to 4", level);
  return static_cast<Severity>(level);
}

void Logger_LogMessage(const OrtLogger& logger, Severity level, Text message, const Path& file, int line,
                       Text function) {
  logger.Log(SeverityOf(static_cast<int>(level)), message, fmt::format("{}:{} {}", file.text, line, function));
}

void Logger_GetLoggingSeverityLevel(const OrtLogger& logger, Severity& level) { level = logger.level; }

}  // namespace ortlite::onnxruntime
