#include "bindings/onnxruntime/environment.h"

#include <algorithm>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/arguments.h"
#include "bindings/onnxruntime/providers.h"

namespace ortlite::onnxruntime {

struct OrtThreadingOptions {
  int threads = 0;
  bool flushes_denormals = false;
};

namespace {

// Every call that creates an environment gets the same, and releases it once.
std::mutex instance_mutex;
OrtEnv* instance = nullptr;
int64_t instance_users = 0;

OrtEnv* ShareEnv(OrtLoggingFunction function, void* argument, Severity level, Text id,
                 const OrtThreadingOptions* threading) {
  const OrtLogger logger{SeverityOf(static_cast<int>(level)), std::string(id), function, argument};
  if (threading != nullptr && threading->flushes_denormals) {
    logger.Log(Severity::kWarning, fmt::format("SetGlobalDenormalAsZero has no effect: {}", kOnDenormals));
  }
  const std::lock_guard lock(instance_mutex);
  if (instance == nullptr) {
    instance = new OrtEnv{.shared_threads = threading != nullptr ? std::optional(threading->threads) : std::nullopt,
                          .logger = logger};
  }
  ++instance_users;
  return instance;
}

auto FindAllocator(OrtEnv& env, const OrtMemoryInfo& memory) {
  return std::ranges::find_if(env.allocators, [&](const auto& known) { return MemoryOf(*known).IsSameMemory(memory); });
}

void AddAllocator(OrtEnv& env, std::shared_ptr<OrtAllocator> allocator) {
  const OrtMemoryInfo& memory = MemoryOf(*allocator);
  const std::lock_guard lock(env.mutex);
  if (FindAllocator(env, memory) != env.allocators.end()) {
    Invalid("an allocator for the memory {} is registered already", Quoted(memory.name));
  }
  env.allocators.push_back(std::move(allocator));
}

}  // namespace

OrtLogger OrtEnv::Logger() const {
  const std::lock_guard lock(mutex);
  return logger;
}

void CreateEnv(Severity level, Text id, OrtEnv*& env) { env = ShareEnv(nullptr, nullptr, level, id, nullptr); }

void CreateEnvWithCustomLogger(OrtLoggingFunction function, void* argument, Severity level, Text id, OrtEnv*& env) {
  env = ShareEnv(function, argument, level, id, nullptr);
}

void CreateEnvWithGlobalThreadPools(Severity level, Text id, const OrtThreadingOptions& threading, OrtEnv*& env) {
  env = ShareEnv(nullptr, nullptr, level, id, &threading);
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void* argument, Severity level, Text id,
                                                   const OrtThreadingOptions& threading, OrtEnv*& env) {
  env = ShareEnv(function, argument, level, id, &threading);
}

// Its entries are for the libraries of other providers.
void CreateEnvWithOptions(const OrtEnvCreationOptions& options, OrtEnv*& env) {
  if (options.id == nullptr) Invalid("the log's id is NULL");
  env = ShareEnv(options.function, options.argument, SeverityOf(options.level), options.id, options.threading);
}

void ReleaseEnv(OrtEnv* env) noexcept {
  const std::lock_guard lock(instance_mutex);
  if (env == nullptr || env != instance || --instance_users > 0) return;
  delete instance;
  instance = nullptr;
}

void UpdateEnvWithCustomLogLevel(OrtEnv& env, Severity level) {
  const std::lock_guard lock(env.mutex);
  env.logger.level = SeverityOf(static_cast<int>(level));
}

// ortlite has no telemetry.
void EnableTelemetryEvents(const OrtEnv& /*env*/) {}
void DisableTelemetryEvents(const OrtEnv& /*env*/) {}
void SetLanguageProjection(const OrtEnv& /*env*/, Language /*language*/) {}

void CreateThreadingOptions(OrtThreadingOptions*& options) { options = new OrtThreadingOptions; }
void ReleaseThreadingOptions(OrtThreadingOptions* options) noexcept { delete options; }
void SetGlobalIntraOpNumThreads(OrtThreadingOptions& options, int threads) { options.threads = threads; }
void SetGlobalDenormalAsZero(OrtThreadingOptions& options) { options.flushes_denormals = true; }

// These only tune onnxruntime's threads.
void SetGlobalCustomCreateThreadFn(OrtThreadingOptions& /*options*/, CreateThreadFunction /*function*/) {}
void SetGlobalCustomThreadCreationOptions(OrtThreadingOptions& /*options*/, void* /*argument*/) {}
void SetGlobalCustomJoinThreadFn(OrtThreadingOptions& /*options*/, JoinThreadFunction /*function*/) {}
void SetGlobalInterOpNumThreads(OrtThreadingOptions& /*options*/, int /*threads*/) {}
void SetGlobalIntraOpThreadAffinity(OrtThreadingOptions& /*options*/, Text /*affinity*/) {}
void SetGlobalSpinControl(OrtThreadingOptions& /*options*/, int spins) {
  if (spins != 0 && spins != 1) Invalid("spinning is {}, but must be 0 or 1", spins);
}

void RegisterAllocator(OrtEnv& env, OrtAllocator& allocator) {
  AddAllocator(env, {std::shared_ptr<void>(), &allocator});
}

void CreateAndRegisterAllocator(OrtEnv& env, const OrtMemoryInfo& memory, const OrtArenaCfg* /*arena*/) {
  AddAllocator(env, {NewAllocator(memory), ReleaseAllocator});
}

void CreateAndRegisterAllocatorV2(OrtEnv& env, Text provider, const OrtMemoryInfo& memory, const OrtArenaCfg* arena,
                                  const char* const* keys, const char* const* values, size_t count) {
  EntriesOf(keys, values, count);
  if (provider != kCpuProvider && provider != kCudaProvider) {
    Unsupported("ortlite has no provider {}", Quoted(provider));
  }
  CreateAndRegisterAllocator(env, memory, arena);
}

void UnregisterAllocator(OrtEnv& env, const OrtMemoryInfo& memory) {
  const std::lock_guard lock(env.mutex);
  const auto found = FindAllocator(env, memory);
  if (found == env.allocators.end()) Invalid("no allocator is registered for the memory {}", Quoted(memory.name));
  env.allocators.erase(found);
}

void GetSharedAllocator(OrtEnv& env, const OrtMemoryInfo& memory, OrtAllocator*& allocator) {
  const std::lock_guard lock(env.mutex);
  const auto found = FindAllocator(env, memory);
  if (found != env.allocators.end()) {
    allocator = found->get();
  } else {
    allocator = memory.IsSameMemory({}) ? &DefaultAllocator() : nullptr;
  }
}

}  // namespace ortlite::onnxruntime
