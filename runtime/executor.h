// Runs programs. It holds all that a run writes to: threads, arenas and scratch.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/threads.h"
#include "ortlite/session.h"
#include "runtime/frame.h"
#include "runtime/plan/description.h"
#include "runtime/program.h"
#include "runtime/random_streams.h"
#include "runtime/result_pool.h"

namespace ortlite {

// What one run is given. All of it outlives the run.
struct Request {
  std::span<const Value* const> inputs;       // Tensors are in host memory, and aligned to their elements.
  std::span<const Destination> destinations;  // None, or a host tensor for each output. They overlap nothing.
  const RunOptions* options = nullptr;        // For `cancelled` and `deadline`.
  std::vector<StepProfile>* profile = nullptr;
};

// Throws ErrorKind::kCancelled if the options say so.
void CheckCancelled(const RunOptions& options);

class Executor final : public OpContext {
 public:
  Executor(std::unique_ptr<Threads> threads, std::optional<uint64_t> seed);
  Executor(int threads, std::optional<uint64_t> seed) : Executor(Threads::Create(threads), seed) {}

  // Returns the outputs, unless they have destinations. They may share elements with the inputs and with constants.
  std::vector<Value> Serve(const Program& program, const Request& request);

  // The same for plain lists.
  std::vector<Value> Run(const Program& program, const std::vector<Value>& inputs,
                         std::vector<StepProfile>* profile = nullptr);

  // The plans that a run would follow. Only what lies before the last segment is run, since later plans depend on it.
  // The inputs need no elements until `before_running` has been called.
  PlanDescription Describe(const Program& program, std::span<const Value* const> inputs,
                           FunctionRef<void()> before_running);

  // Any thread may ask, during a run too.
  int64_t arena_bytes() const { return arena_bytes_ + results_.bytes(); }
  void ReleaseMemory();

  Threads& threads() override { return *threads_; }
  uint64_t NextSeed() override { return random_->NextSeed(); }
  uint64_t NextDraw(const void* stream) override { return random_->NextDraw(stream); }

 private:
  using Clock = std::chrono::steady_clock;
  class NodeContext;
  class OpenFrame;

  struct Memory {
    std::shared_ptr<void> owner;
    int64_t bytes = 0;

    std::byte* data() const { return static_cast<std::byte*>(owner.get()); }
  };

  void CheckCancelled() const;
  void RunNodes(const Program& program, Frame& frame);
  void RunDynamicNode(const Program& program, int index, Frame& frame);
  void RunSegment(const std::shared_ptr<const Plan>& shared_plan, const PlanningContext& context, Frame& frame);
  void Reserve(Memory& memory, int64_t bytes, const Backend& backend);
  void BindBuffers(const Plan& plan, const PlanningContext& context, const Frame& frame);
  void StoreResult(const Plan& plan, const Result& result, Frame& frame);
  void RunStep(const Step& step, int64_t guard_bytes);
  void RunStepsChecked(const Plan& plan, const PlanningContext& context);
  void RunStepsQueued(const std::shared_ptr<const Plan>& plan, const PlanningContext& context);
  void RunStepsReplayed(const std::shared_ptr<const Plan>& plan);
  void Record(StepProfile step, const std::vector<const Node*>& nodes, Clock::time_point start);

  std::unique_ptr<Threads> threads_;
  std::shared_ptr<RandomStreams> random_;
  std::deque<Frame> frames_;  // By the depth of nesting.
  size_t depth_ = 0;

  // Of the run.
  const RunOptions* stop_ = nullptr;  // Null if nothing can stop it.
  std::vector<StepProfile>* profile_ = nullptr;
  Clock::time_point run_start_;

  // No arena holds anything between segments, so nested graphs use the same ones.
  std::vector<Memory> arenas_;  // By backend.
  Memory worker_scratch_;
  int64_t worker_scratch_pitch_ = 0;
  std::atomic<int64_t> arena_bytes_ = 0;
  ResultPool results_;

  // A device's work. For each plan that has run in the present arenas, its stretches of device steps by their first.
  std::unique_ptr<DeviceQueue> queue_;
  std::map<std::weak_ptr<const Plan>, std::map<size_t, std::function<void()>>, std::owner_less<>> recordings_;
  bool waits_for_steps_ = false;

  // Of the segment that is running.
  std::vector<std::byte*> addresses_;          // By buffer.
  std::vector<std::shared_ptr<void>> owners_;  // By buffer, of the fresh ones.
  std::vector<void*> operands_;
};

}  // namespace ortlite
