#include "bindings/onnxruntime/session_options.h"

#include <utility>

#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/value.h"

namespace ortlite::onnxruntime {
namespace {

void AddOverride(std::map<std::string, int64_t>& sizes, Text key, int64_t size) {
  if (size < 0) Invalid("the size of the dimension {} cannot be {}", Quoted(key), size);
  sizes[std::string(key)] = size;
}

template <typename Item>
void AddOnce(std::map<std::string, Item>& items, Text name, const Item& item) {
  if (!items.emplace(name, item).second) Invalid("{} is added twice", Quoted(name));
}

const Tensor& InitializerOf(Text name, const OrtValue& value) {
  const Tensor& tensor = value.value.tensor();
  if (tensor.device() != Device::kCpu) Unsupported("the initializer {} must be in host memory", Quoted(name));
  return tensor;
}

}  // namespace

void CreateSessionOptions(OrtSessionOptions*& options) { options = new OrtSessionOptions; }
void CloneSessionOptions(const OrtSessionOptions& options, OrtSessionOptions*& copy) {
  copy = new OrtSessionOptions(options);
}
void ReleaseSessionOptions(OrtSessionOptions* options) noexcept { delete options; }

void SetIntraOpNumThreads(OrtSessionOptions& options, int threads) { options.threads = threads; }
void DisablePerSessionThreads(OrtSessionOptions& options) { options.uses_shared_threads = true; }
void SessionOptionsSetLoadCancellationFlag(OrtSessionOptions& options, bool cancels) {
  *options.cancels_load = cancels;
}

void SetSessionLogId(OrtSessionOptions& options, Text id) { options.log_id = id; }

void SetSessionLogSeverityLevel(OrtSessionOptions& options, int level) {
  options.log_level = level == -1 ? std::nullopt : std::optional(SeverityOf(level));
}

void SetUserLoggingFunction(OrtSessionOptions& options, OrtLoggingFunction function, void* argument) {
  options.log_function = function;
  options.log_argument = argument;
}

void EnableProfiling(OrtSessionOptions& options, const Path& prefix) { options.profile_prefix = prefix.text; }
void DisableProfiling(OrtSessionOptions& options) { options.profile_prefix.reset(); }

void SetOptimizedModelFilePath(OrtSessionOptions& options, const Path& path) { options.saved_path = path.text; }

void AddFreeDimensionOverride(OrtSessionOptions& options, Text denotation, int64_t size) {
  AddOverride(options.sizes_by_denotation, denotation, size);
}

void AddFreeDimensionOverrideByName(OrtSessionOptions& options, Text name, int64_t size) {
  AddOverride(options.sizes_by_name, name, size);
}

void AddInitializer(OrtSessionOptions& options, Text name, const OrtValue& value) {
  AddOnce(options.initializers, name, InitializerOf(name, value));
}

void AddExternalInitializers(OrtSessionOptions& options, const char* const* names, const OrtValue* const* values,
                             size_t count) {
  PointersOf(names, count, "the names");
  PointersOf(values, count, "the values");
  auto all = options.initializers;
  for (size_t index = 0; index < count; ++index)
    AddOnce(all, names[index], InitializerOf(names[index], *values[index]));
  options.initializers = std::move(all);
}

void AddExternalInitializersFromFilesInMemory(OrtSessionOptions& options, const PathCharacter* const* names,
                                              char* const* contents, const size_t* sizes, size_t count) {
  PointersOf(names, count, "the names");
  PointersOf(contents, count, "the contents");
  ListOf(sizes, count, "the sizes");
  auto all = options.files;
  for (size_t index = 0; index < count; ++index) {
    AddOnce(all, Path(names[index]).text, std::as_bytes(std::span(contents[index], sizes[index])));
  }
  options.files = std::move(all);
}

void AddSessionConfigEntry(OrtSessionOptions& options, Text key, Text value) {
  if (key.empty()) Invalid("the key is empty");
  options.entries[std::string(key)] = value;
}

void HasSessionConfigEntry(const OrtSessionOptions& options, Text key, int& answer) {
  answer = options.entries.contains(key) ? 1 : 0;
}

void GetSessionConfigEntry(const OrtSessionOptions& options, Text key, char* buffer, size_t& size) {
  const auto found = options.entries.find(key);
  if (found == options.entries.end()) Invalid("there is no configuration entry {}", Quoted(key));
  CopyToBuffer(found->second, buffer, size);
}

void GetSessionOptionsConfigEntries(const OrtSessionOptions& options, OrtKeyValuePairs*& pairs) {
  pairs = new OrtKeyValuePairs(options.entries);
}

// The rest only tunes onnxruntime. Results are always deterministic.
void SetSessionExecutionMode(OrtSessionOptions& /*options*/, ExecutionMode mode) {
  if (mode != ExecutionMode::kSequential && mode != ExecutionMode::kParallel) {
    Invalid("there is no execution mode {}", static_cast<int>(mode));
  }
}

void SetSessionGraphOptimizationLevel(OrtSessionOptions& /*options*/, OptimizationLevel level) {
  if (level != OptimizationLevel::kAll && (level < OptimizationLevel::kNone || level > OptimizationLevel::kLayout)) {
    Invalid("there is no optimization level {}", static_cast<int>(level));
  }
}

void SetInterOpNumThreads(OrtSessionOptions& /*options*/, int /*threads*/) {}
void SessionOptionsSetCustomCreateThreadFn(OrtSessionOptions& /*options*/, CreateThreadFunction /*function*/) {}
void SessionOptionsSetCustomThreadCreationOptions(OrtSessionOptions& /*options*/, void* /*argument*/) {}
void SessionOptionsSetCustomJoinThreadFn(OrtSessionOptions& /*options*/, JoinThreadFunction /*function*/) {}
void SetSessionLogVerbosityLevel(OrtSessionOptions& /*options*/, int /*level*/) {}
void SetDeterministicCompute(OrtSessionOptions& /*options*/, bool /*deterministic*/) {}
void EnableMemPattern(OrtSessionOptions& /*options*/) {}
void DisableMemPattern(OrtSessionOptions& /*options*/) {}
void EnableCpuMemArena(OrtSessionOptions& /*options*/) {}
void DisableCpuMemArena(OrtSessionOptions& /*options*/) {}

}  // namespace ortlite::onnxruntime
