#include "bindings/onnxruntime/run_options.h"

#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/logger.h"

namespace ortlite::onnxruntime {

void CreateRunOptions(OrtRunOptions*& options) { options = new OrtRunOptions; }
void ReleaseRunOptions(OrtRunOptions* options) noexcept { delete options; }

void RunOptionsSetTerminate(OrtRunOptions& options) { *options.terminates = true; }
void RunOptionsUnsetTerminate(OrtRunOptions& options) { *options.terminates = false; }

void RunOptionsSetRunLogSeverityLevel(OrtRunOptions& options, int level) {
  if (level != -1) SeverityOf(level);
  options.log_level = level;
}

void RunOptionsSetRunLogVerbosityLevel(OrtRunOptions& options, int level) { options.log_verbosity = level; }
void RunOptionsSetRunTag(OrtRunOptions& options, const char* tag) { options.tag = tag != nullptr ? tag : ""; }
void RunOptionsGetRunLogSeverityLevel(const OrtRunOptions& options, int& level) { level = options.log_level; }
void RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions& options, int& level) { level = options.log_verbosity; }
void RunOptionsGetRunTag(const OrtRunOptions& options, const char*& tag) { tag = options.tag.c_str(); }

void AddRunConfigEntry(OrtRunOptions& options, Text key, Text value) {
  if (key.empty()) Invalid("the key is empty");
  options.entries[std::string(key)] = value;
}

const char* GetRunConfigEntry(const OrtRunOptions* options, const char* key) noexcept {
  return options != nullptr && key != nullptr ? FindEntry(options->entries, key) : nullptr;
}

}  // namespace ortlite::onnxruntime
