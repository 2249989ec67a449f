#include "runtime/program.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "ops/control/flow.h"
#include "runtime/devices.h"
#include "runtime/passes/counts.h"
#include "runtime/passes/exactness.h"
#include "runtime/passes/moving_slices.h"
#include "runtime/passes/optimize.h"
#include "runtime/passes/sequence_order.h"
#include "runtime/passes/sequences.h"
#include "runtime/passes/simplify.h"
#include "runtime/passes/token_counts.h"
#include "runtime/passes/total_lengths.h"
#include "runtime/plan/memory.h"
#include "runtime/plan/placement.h"

namespace ortlite {
namespace {

constexpr size_t kPlansPerSegment = 16;
constexpr size_t kStructuresTried = 4;

std::string Describe(const Plan& plan, std::chrono::duration<double, std::milli> time, bool reused) {
  constexpr size_t kMostShown = 3;
  const std::vector<Guard>& guards = plan.structure->guards;
  std::string inputs = guards.empty() ? "constants" : "";
  for (size_t index = 0; index < std::min(guards.size(), kMostShown); ++index) {
    inputs += (index > 0 ? ", " : "") + ToString(TypeOf(plan.terms[TensorTerm{guards[index].type.id}]));
  }
  if (guards.size() > kMostShown) inputs += ", ...";
  return fmt::format(
      "planned {} steps for {} in {:.3f} ms; the arena has {} bytes, and at most {} are in use at once{}",
      plan.structure->steps.size(), inputs, time.count(), plan.ArenaBytes(&Packing::bytes),
      plan.ArenaBytes(&Packing::least_bytes), reused ? "; an earlier plan's structure served" : "");
}

// Nothing if planning would decide otherwise for these values.
std::optional<Terms> TermsFor(const PlanStructure& structure, const KnownValues& values) {
  Replay replay(structure.derivation);
  for (const Guard& guard : structure.guards) {
    guard.Set(values, replay);
    if (replay.diverged()) return std::nullopt;
  }
  return std::move(replay).Finish();
}

// The least recently used, but for the newest plan of each structure that would be tried. Otherwise the tokens of one
// answer would push out the structure that serves the next prompt.
std::ptrdiff_t PlanToEvict(const std::vector<std::shared_ptr<const Plan>>& plans) {
  std::vector<const PlanStructure*> kept;
  std::ptrdiff_t chosen = 0;
  for (std::ptrdiff_t index = 0; index < std::ssize(plans); ++index) {
    const PlanStructure* structure = plans[index]->structure.get();
    if (kept.size() < kStructuresTried && structure->derivation.serves_other_inputs() &&
        std::ranges::count(kept, structure) == 0) {
      kept.push_back(structure);
    } else {
      chosen = index;
    }
  }
  return chosen;
}

bool HasDevice(const PlanningContext& context) { return context.backends.front()->device() != Device::kCpu; }

Graph Simplified(Graph graph, PlanningContext& context) {
  // On the host, a count needs no list.
  if (HasDevice(context)) graph = WithCountsApart(std::move(graph));
  graph = Simplify(std::move(graph), context);
  if (context.optimize && DissolveSequences(graph)) graph = Simplify(std::move(graph), context);
  if (context.optimize) graph = WithTokensCountedAtOnce(std::move(graph));
  return WithSequencesReadFirst(std::move(graph));
}

}  // namespace

Program::Program(Graph graph, PlanningContext& context, bool exact_outputs, const std::vector<bool>& moving_inputs,
                 const std::vector<bool>& shape_inputs)
    : context_(context),
      source_(
          WithSteadyTotalLengths(WithMovingSlices(MarkExactNodes(Simplified(std::move(graph), context), exact_outputs),
                                                  moving_inputs, context),
                                 context),
          shape_inputs) {
  std::vector<const Node*> on_host;
  for (const Node& node : source_.graph.nodes) {
    // Control flow computes nothing itself.
    if (As<DynamicOp>(*node.op) != nullptr && As<FlowOp>(*node.op) == nullptr) on_host.push_back(&node);
  }
  ReportFallback(on_host, context);
  const std::vector<bool> moving = MovingValues(source_.graph, moving_inputs);
  for (int index = 0; index < std::ssize(source_.graph.nodes); ++index) {
    const Node& node = source_.graph.nodes[index];
    for (const auto& subgraph : node.subgraphs) {
      Graph body = *subgraph;
      for (const ValueId input : body.inputs) body.values[input].tensor = {};
      std::vector<bool> moving_inside(body.inputs.size() - node.capture_count, true);
      std::vector<bool> shapes_inside(moving_inside.size(), false);
      for (const ValueId capture : std::span(node.inputs).last(node.capture_count)) {
        moving_inside.push_back(moving[capture]);
        // A device would upload it in every run, unless it is a constant of the body's plans.
        shapes_inside.push_back(source_.shape_derived[capture] && HasDevice(context));
      }
      subprograms_[index].push_back(
          std::make_unique<Program>(std::move(body), context, node.exact, moving_inside, shapes_inside));
    }
  }
}

std::shared_ptr<const Plan> Program::PlanAt(int begin, const KnownValues& values, OutputPlace output_place) const {
  const auto fits = [&](const std::shared_ptr<const Plan>& plan) {
    const auto holds = [&](const Guard& guard) { return guard.HoldsFor(values, plan->terms); };
    return plan->structure->output_place == output_place && std::ranges::all_of(plan->structure->guards, holds);
  };
  Plans earlier;
  {
    const std::lock_guard lock(mutex_);
    auto& plans = plans_[begin];
    if (const auto found = std::find_if(plans.begin(), plans.end(), fits); found != plans.end()) {
      std::rotate(plans.begin(), found, found + 1);
      return plans.front();
    }
    for (const std::shared_ptr<const Plan>& plan : plans) {
      const PlanStructure& structure = *plan->structure;
      if (structure.derivation.serves_other_inputs() && structure.output_place == output_place &&
          earlier.size() < kStructuresTried && std::ranges::count(earlier, plan->structure, &Plan::structure) == 0) {
        earlier.push_back(plan);
      }
    }
  }
  std::shared_ptr<const Plan> plan = MakePlan(begin, values, output_place, std::exchange(earlier, {}));
  std::shared_ptr<const Plan> evicted;
  {
    const std::lock_guard lock(mutex_);
    auto& plans = plans_[begin];
    plans.insert(plans.begin(), plan);
    if (plans.size() > kPlansPerSegment) {
      const auto place = plans.begin() + PlanToEvict(plans);
      evicted = std::move(*place);
      plans.erase(place);
    }
  }
  const bool evicts = std::exchange(evicted, nullptr) != nullptr;
  context_.constants.Trim();
  if (evicts) context_.weights.Age();
  return plan;
}

std::shared_ptr<const Plan> Program::MakePlan(int begin, const KnownValues& values, OutputPlace output_place,
                                              const Plans& earlier) const {
  const auto start = std::chrono::steady_clock::now();
  auto plan = std::make_shared<Plan>();
  const Plan* like = nullptr;
  for (size_t index = 0; index < earlier.size() && like == nullptr; ++index) {
    if (std::optional<Terms> terms = TermsFor(*earlier[index]->structure, values)) {
      like = earlier[index].get();
      *plan = {like->structure, std::move(*terms)};
    }
  }
  if (like == nullptr) {
    plan->structure = MakeStructure(begin, values, output_place);
    plan->terms = plan->structure->derivation.terms();
  }
  PlanMemory(*plan, context_.guard_bytes, like);
  if (context_.on_note) context_.on_note(Describe(*plan, std::chrono::steady_clock::now() - start, like != nullptr));
  return plan;
}

std::shared_ptr<const PlanStructure> Program::MakeStructure(int begin, const KnownValues& values,
                                                            OutputPlace output_place) const {
  Segment segment(context_);
  Specialize(source_, begin, values, context_, segment);
  if (context_.optimize) Optimize(segment.builder, segment.absorbed, *context_.backends.front());
  auto structure = std::make_shared<PlanStructure>(PlaceSegment(source_, segment, output_place, context_));
  PlanLifetimes(*structure, static_cast<int>(context_.backends.size()));
  for (const Guard& guard : structure->guards) {
    if (source_.last_use[guard.value] < structure->end) structure->released.push_back(guard.value);
  }
  structure->derivation = std::move(segment.graph.deriver()).Finish();
  return structure;
}

}  // namespace ortlite
