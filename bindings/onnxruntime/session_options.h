// What a session is made from, besides its model.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings/onnxruntime/arguments.h"
#include "bindings/onnxruntime/logger.h"
#include "ortlite/model.h"

namespace ortlite::onnxruntime {

// The CUDA provider's options that have an effect.
struct CudaChoice {
  int device_id = 0;
  int64_t memory_limit = 0;
  std::optional<void*> stream;
};

struct CustomDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

struct OrtSessionOptions {
  int threads = 0;
  bool uses_shared_threads = false;

  bool has_provider = false;  // The first that is appended takes the model. Until then, a policy may choose.
  std::optional<CudaChoice> cuda;

  // Each in place of the environment's.
  std::optional<Severity> log_level;
  std::string log_id;
  OrtLoggingFunction log_function = nullptr;
  void* log_argument = nullptr;

  std::optional<std::string> profile_prefix;
  std::string saved_path;  // For the model, if it is not empty.
  Entries entries;
  std::map<std::string, int64_t> sizes_by_name;
  std::map<std::string, int64_t> sizes_by_denotation;

  // These may refer to the client's memory.
  std::map<std::string, Tensor> initializers;
  std::map<std::string, std::span<const std::byte>> files;

  // A client may still add to a domain that it has given to the options.
  std::vector<std::shared_ptr<const CustomDomain>> domains;

  // Copies share it.
  std::shared_ptr<std::atomic<bool>> cancels_load = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace ortlite::onnxruntime
