#include "runtime/program.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "runtime/devices.h"
#include "runtime/passes/exactness.h"
#include "runtime/passes/optimize.h"
#include "runtime/passes/sequence_order.h"
#include "runtime/passes/simplify.h"
#include "runtime/plan/memory.h"
#include "runtime/plan/placement.h"

namespace ortlite {
namespace {

constexpr size_t kPlansPerSegment = 16;

std::string Describe(const Plan& plan, std::chrono::duration<double, std::milli> time) {
  constexpr size_t kMostShown = 3;
  std::string inputs = plan.guards.empty() ? "constants" : "";
  for (size_t index = 0; index < std::min(plan.guards.size(), kMostShown); ++index) {
    inputs += (index > 0 ? ", " : "") + ToString(TypeOf(plan.guards[index].expected));
  }
  if (plan.guards.size() > kMostShown) inputs += ", ...";
  return fmt::format("planned {} steps for {} in {:.3f} ms; the arena has {} bytes, and at most {} are in use at once",
                     plan.steps.size(), inputs, time.count(),
                     std::reduce(plan.arena_bytes.begin(), plan.arena_bytes.end()),
                     std::reduce(plan.least_arena_bytes.begin(), plan.least_arena_bytes.end()));
}

}  // namespace

Program::Program(Graph graph, PlanningContext& context, bool exact_outputs)
    : context_(context),
      source_(MarkExactNodes(WithSequencesReadFirst(Simplify(std::move(graph), context)), exact_outputs)) {
  std::vector<const Node*> on_host;
  for (const Node& node : source_.graph.nodes) {
    // Control flow computes nothing itself.
    if (As<DynamicOp>(*node.op) != nullptr && node.subgraphs.empty()) on_host.push_back(&node);
  }
  ReportFallback(on_host, context);
  for (int index = 0; index < std::ssize(source_.graph.nodes); ++index) {
    for (const auto& subgraph : source_.graph.nodes[index].subgraphs) {
      Graph body = *subgraph;
      for (const ValueId input : body.inputs) body.values[input].tensor = {};
      subprograms_[index].push_back(
          std::make_unique<Program>(std::move(body), context, source_.graph.nodes[index].exact));
    }
  }
}

std::shared_ptr<const Plan> Program::PlanAt(int begin, const KnownValues& values, OutputPlace output_place) const {
  const auto fits = [&](const std::shared_ptr<const Plan>& plan) {
    return plan->output_place == output_place &&
           std::ranges::all_of(plan->guards, [&](const Guard& guard) { return guard.HoldsFor(values); });
  };
  {
    const std::lock_guard lock(mutex_);
    auto& plans = plans_[begin];
    if (const auto found = std::find_if(plans.begin(), plans.end(), fits); found != plans.end()) {
      std::rotate(plans.begin(), found, found + 1);
      return plans.front();
    }
  }
  std::shared_ptr<const Plan> plan = MakePlan(begin, values, output_place);
  std::shared_ptr<const Plan> evicted;
  {
    const std::lock_guard lock(mutex_);
    auto& plans = plans_[begin];
    plans.insert(plans.begin(), plan);
    if (plans.size() > kPlansPerSegment) {
      evicted = std::move(plans.back());
      plans.pop_back();
    }
  }
  const bool evicts = std::exchange(evicted, nullptr) != nullptr;
  context_.constants.Trim();
  if (evicts) context_.weights.Age();
  return plan;
}

std::shared_ptr<const Plan> Program::MakePlan(int begin, const KnownValues& values, OutputPlace output_place) const {
  const auto start = std::chrono::steady_clock::now();
  Segment segment(context_);
  Specialize(source_, begin, values, context_, segment);
  if (context_.optimize) Optimize(segment.builder, segment.absorbed, *context_.backends.front());
  auto plan = std::make_shared<Plan>(PlaceSegment(source_, segment, output_place, context_));
  PlanMemory(*plan, static_cast<int>(context_.backends.size()), context_.guard_bytes);
  for (const Guard& guard : plan->guards) {
    if (source_.last_use[guard.value] < plan->end) plan->released.push_back(guard.value);
  }
  if (context_.on_note) context_.on_note(Describe(*plan, std::chrono::steady_clock::now() - start));
  return plan;
}

}  // namespace ortlite
