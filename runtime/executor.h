// Runs programs. It holds all that a run writes to: threads, arenas and scratch.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/threads.h"
#include "ortlite/session.h"
#include "runtime/program.h"

namespace ortlite {

class Executor final : public OpContext {
 public:
  Executor(int threads, std::optional<uint64_t> seed);

  // Results may share elements with the inputs and with constants. Each step is timed into `profile`, if given.
  std::vector<Value> Run(const Program& program, std::vector<Value> inputs,
                         std::vector<StepProfile>* profile = nullptr);

  int64_t arena_bytes() const;

  Threads& threads() override { return *threads_; }
  uint64_t NextSeed() override;

 private:
  using Clock = std::chrono::steady_clock;
  class NodeContext;

  struct Memory {
    std::shared_ptr<void> owner;
    int64_t bytes = 0;

    std::byte* data() const { return static_cast<std::byte*>(owner.get()); }
    void Reserve(int64_t wanted, const Backend& backend);
  };

  std::vector<Value> RunGraph(const Program& program, std::vector<Value> inputs);
  void RunDynamicNode(const Program& program, int index, std::vector<Value>& values);
  void RunSegment(const std::shared_ptr<const Plan>& shared_plan, const PlanningContext& context,
                  std::vector<Value>& values);
  void BindBuffers(const Plan& plan, const PlanningContext& context, const std::vector<Value>& values);
  void RunStep(const Step& step, int64_t guard_bytes);
  void RunStepsChecked(const Plan& plan, const PlanningContext& context);
  void RunStepsQueued(const std::shared_ptr<const Plan>& plan, const PlanningContext& context);
  void RunStepsReplayed(const std::shared_ptr<const Plan>& plan);
  void Record(StepProfile step, Clock::time_point start);

  std::unique_ptr<Threads> threads_;
  std::optional<uint64_t> random_state_;
  std::vector<StepProfile>* profile_ = nullptr;
  Clock::time_point run_start_;

  // No arena holds anything between segments, so nested graphs use the same ones.
  std::vector<Memory> arenas_;  // By backend.
  Memory worker_scratch_;
  int64_t worker_scratch_pitch_ = 0;

  // A device's work. For each plan that has run in the present arenas, its stretches of device steps by their first.
  std::unique_ptr<DeviceQueue> queue_;
  std::map<std::weak_ptr<const Plan>, std::map<size_t, std::function<void()>>, std::owner_less<>> recordings_;
  bool waits_for_steps_ = false;

  // Of the segment that is running.
  std::vector<std::byte*> addresses_;  // By buffer.
  std::vector<std::shared_ptr<void>> owners_;
  std::vector<void*> operands_;
};

}  // namespace ortlite
