#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ortlite/model.h"
#include "ortlite/value.h"

namespace ortlite {

struct SessionOptions {
  int threads = 0;               // 0 takes as many as the process may use.
  std::optional<uint64_t> seed;  // For random operators without a seed of their own; unpredictable by default.
};

struct NamedValue {
  std::string name;
  Value value;
};

// One executed step of a plan.
struct StepProfile {
  std::string kernel;              // "conv winograd F(4x4,3x3)"
  std::vector<std::string> nodes;  // Names of the model's nodes that it computes.
  std::vector<std::string> op_types;
  Shape output_shape;
  double start_seconds = 0;  // Since the run began.
  double seconds = 0;
  int64_t flops = 0;  // Of the direct algorithm, where the step is a convolution or a product; else 0.
  int64_t bytes = 0;  // Of its inputs and outputs.
};

// A run context: threads and working memory. Use each from one thread at a time.
class Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // The outputs in the order of Model::outputs(). They own their memory and outlive later runs.
  std::vector<Value> Run(const std::vector<NamedValue>& inputs);

  // Runs once and times each step.
  std::vector<StepProfile> Profile(const std::vector<NamedValue>& inputs);

  int threads() const;

  // Bytes of working memory that the session holds between runs.
  int64_t arena_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ortlite
