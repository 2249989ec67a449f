// Making a session, and ending it.
#include <algorithm>
#include <array>
#include <utility>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/custom_operators.h"
#include "bindings/onnxruntime/environment.h"
#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/saving.h"
#include "bindings/onnxruntime/session.h"
#include "bindings/onnxruntime/status.h"
#include "core/system/files.h"
#include "core/system/interruption.h"
#include "core/system/platform.h"
#include "runtime/onnx/foreign_file.h"

namespace ortlite::onnxruntime {

// Sessions do not share their packed weights.
struct OrtPrepackedWeightsContainer {};

namespace {

constexpr int kMostThreads = 1024;
constexpr Text kNoFallback = "session.disable_cpu_ep_fallback";

struct RefusedEntry {
  Text key;
  Text value;
  Text reason;
};

// Any entry that this file does not name only tunes onnxruntime, or is for a custom operator to read.
constexpr auto kRefusedEntries = std::to_array<RefusedEntry>({
    {"optimization.enable_gelu_approximation", "1", "ortlite computes the GELU that the model states"},
    {"optimization.enable_cast_chain_elimination", "1", "ortlite keeps the rounding of every Cast"},
    {"session.load_model_format", "ORT", "ortlite reads only ONNX files"},
    {"ep.context_enable", "1", "ortlite saves no compiled model"},
});

bool HasEntry(const OrtSessionOptions& options, Text key, Text value) {
  const char* found = FindEntry(options.entries, key);
  return found != nullptr && found == value;
}

OrtLogger LoggerOf(const OrtEnv& env, const OrtSessionOptions& options) {
  OrtLogger logger = env.Logger();
  logger.level = options.log_level.value_or(logger.level);
  if (!options.log_id.empty()) logger.id = options.log_id;
  if (options.log_function != nullptr) {
    logger.function = options.log_function;
    logger.argument = options.log_argument;
  }
  return logger;
}

int ThreadsOf(const OrtEnv& env, const OrtSessionOptions& options) {
  if (options.uses_shared_threads && !env.shared_threads) {
    Invalid("the session has no threads of its own, and the environment was not created with global ones");
  }
  return std::clamp(options.uses_shared_threads ? *env.shared_threads : options.threads, 0, kMostThreads);
}

ModelOptions ModelOptionsOf(const OrtSessionOptions& options, const OrtLogger& logger, int threads) {
  for (const RefusedEntry& entry : kRefusedEntries) {
    if (HasEntry(options, entry.key, entry.value))
      Unsupported("{} is {}, but {}", entry.key, entry.value, entry.reason);
  }
  // It only saves time on some processors, and no program can count on its effect.
  if (HasEntry(options, "session.set_denormal_as_zero", "1"))
    logger.Log(Severity::kWarning, fmt::format("session.set_denormal_as_zero has no effect: {}", kOnDenormals));
  ModelOptions model;
  model.fallback = !HasEntry(options, kNoFallback, "1");
  if (!model.fallback && !options.cuda) {
    throw CodedError(ErrorCode::kFail, {ErrorKind::kInvalid,
                                        fmt::format("the model would run on the CPU, which {} forbids", kNoFallback)});
  }
  if (options.cuda) {
    model.device = Device::kCuda;
    model.device_id = options.cuda->device_id;
    model.gpu_memory_limit = options.cuda->memory_limit;
  }
#ifdef __aarch64__
  if (!options.cuda && HasEntry(options, "mlas.enable_gemm_fastmath_arm64_bfloat16", "1"))
    model.precision = Precision::kBfloat16;
#endif
  model.load_threads = threads;
  model.initializers = options.initializers;
  model.operators = OperatorsOf(options, logger);
  model.on_warning = [logger](Text text) { logger.Log(Severity::kWarning, text); };
  if (logger.level <= Severity::kInfo) model.on_note = [logger](Text text) { logger.Log(Severity::kInfo, text); };
  return model;
}

Model Load(const ModelSource& source, const OrtSessionOptions& options, const ModelOptions& model) {
  if (!source.path) {
    // As in onnxruntime, external data is otherwise sought in the current folder.
    const char* folder = FindEntry(options.entries, "session.model_external_initializers_file_folder_path");
    return Model::FromBytes(source.bytes, model, {options.files, folder != nullptr && *folder != '\0' ? folder : "."});
  }
  if (options.files.empty()) return Model::Load(*source.path, model);
  // Only a model that comes as bytes can take its external data from memory.
  const InputFile file(*source.path);
  std::vector<std::byte> bytes(file.size());
  file.Read(0, file.size(), bytes.data());
  return Model::FromBytes(bytes, model, {options.files, ToPath(AbsolutePath(*source.path)).parent_path().string()});
}

OrtSession* NewSession(const OrtEnv& env, const OrtSessionOptions* given, const ModelSource& source) {
  const Profile::Clock::time_point start = Profile::Clock::now();
  const OrtSessionOptions defaults;
  const OrtSessionOptions& options = given != nullptr ? *given : defaults;
  const OrtLogger logger = LoggerOf(env, options);
  const int threads = ThreadsOf(env, options);
  const ModelOptions model_options = ModelOptionsOf(options, logger, threads);
  const auto check = [&] {
    if (*options.cancels_load) Fail(ErrorKind::kCancelled, "loading was cancelled");
  };
  const FunctionRef<void()> interruption(check);
  const InterruptionScope interruptible(&interruption);
  try {
    check();
    const Model model = Load(source, options, model_options);
    check();
    if (!options.saved_path.empty()) SaveOrWarn(source, model, options, logger);
    return new OrtSession(model, threads, options, logger, Profile::Clock::now() - start);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw CodedError(ErrorCode::kLoadCancelled, error);
    if (error.kind() == ErrorKind::kInvalid)
      throw CodedError(BlamesFile(error.what()) ? ErrorCode::kInvalidProtobuf : ErrorCode::kInvalidGraph, error);
    throw;
  }
}

}  // namespace

void CreateSession(const OrtEnv& env, const Path& path, const OrtSessionOptions* options, OrtSession*& session) {
  session = NewSession(env, options, {.path = path.text});
}

void CreateSessionFromArray(const OrtEnv& env, const void* bytes, size_t size, const OrtSessionOptions* options,
                            OrtSession*& session) {
  session = NewSession(env, options, {.bytes = ListOf(static_cast<const std::byte*>(bytes), size, "the model")});
}

void CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer*& container) {
  container = new OrtPrepackedWeightsContainer;
}

void ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer* container) noexcept { delete container; }

void CreateSessionWithPrepackedWeightsContainer(const OrtEnv& env, const Path& path, const OrtSessionOptions* options,
                                                OrtPrepackedWeightsContainer* /*container*/, OrtSession*& session) {
  CreateSession(env, path, options, session);
}

void CreateSessionFromArrayWithPrepackedWeightsContainer(const OrtEnv& env, const void* bytes, size_t size,
                                                         const OrtSessionOptions* options,
                                                         OrtPrepackedWeightsContainer* /*container*/,
                                                         OrtSession*& session) {
  CreateSessionFromArray(env, bytes, size, options, session);
}

void ReleaseSession(OrtSession* session) noexcept {
  if (session == nullptr) return;
  session->background.Finish();
  try {
    session->EndProfile();
  } catch (const std::exception& error) {
    session->logger.Log(Severity::kError, error.what());
  }
  delete session;
}

}  // namespace ortlite::onnxruntime
