#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ortlite/model.h"
#include "ortlite/value.h"

namespace ortlite {

struct SessionOptions {
  int threads = 0;               // 0 takes one for each physical core that the process may use.
  std::optional<uint64_t> seed;  // For random operators without a seed of their own; unpredictable by default.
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

struct RunOptions {
  // The tensors to return, in this order: any that the main graph names. By default, the model's outputs.
  std::vector<std::string> outputs;

  // Either ends a run with ErrorKind::kCancelled. The calling thread checks them between and within steps.
  std::function<bool()> cancelled;
  std::optional<std::chrono::steady_clock::time_point> deadline;

  // The caller's cudaStream_t. The run then follows the work that is queued there, and not all work on the card.
  std::optional<void*> stream;

  Device results = Device::kCpu;  // Where Run leaves the tensors that it returns.

  std::vector<StepProfile>* profile = nullptr;  // The run times its steps, and appends them here.
};

// A value without a name goes by its position: among the inputs that have no default, or among the outputs.
struct NamedValue {
  NamedValue() = default;
  NamedValue(std::string name, Value value) : name(std::move(name)), value(std::move(value)) {}
  // NOLINTBEGIN(google-explicit-constructor): inputs are written as {x, y}.
  NamedValue(Value value) : value(std::move(value)) {}
  NamedValue(Tensor tensor) : value(std::move(tensor)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;
  Value value;
};

// A run context: threads and working memory. Use each from one thread at a time.
class ORTLITE_API Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // The outputs in the order of Model::outputs(). They own their memory and outlive later runs.
  std::vector<Value> Run(const std::vector<NamedValue>& inputs, const RunOptions& options = {});

  // Writes into the caller's tensors, which must have the results' types and shapes. One may be the very memory of an
  // input, as a cache is both past and present; no other overlap is allowed. `outputs` takes the place of
  // RunOptions::outputs. Repeating such a run at one shape allocates nothing.
  void RunInto(const std::vector<NamedValue>& inputs, const std::vector<NamedValue>& outputs,
               const RunOptions& options = {});

  // One run that writes `outputs` as RunInto does, and returns those that RunOptions::outputs names.
  std::vector<Value> RunIntoAndReturn(const std::vector<NamedValue>& inputs, const std::vector<NamedValue>& outputs,
                                      const RunOptions& options);

  // RunInto that returns once the work is queued: what the caller adds to RunOptions::stream afterwards follows it. The
  // tensors must stay alive until the run is done. It waits where data decides a size, and for an output in pageable
  // memory. Otherwise bad data is reported by a later call on this session.
  void Enqueue(const std::vector<NamedValue>& inputs, const std::vector<NamedValue>& outputs,
               const RunOptions& options = {});

  // Waits for the runs that were enqueued, and throws the first error that they met.
  void Synchronize();

  // Runs once and times each step.
  std::vector<StepProfile> Profile(const std::vector<NamedValue>& inputs, const RunOptions& options = {});

  int threads() const;

  // Bytes of working memory that the session holds between runs.
  int64_t arena_bytes() const;

  // Gives that memory back to the system. The next run takes what it needs.
  void ReleaseMemory();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ortlite
