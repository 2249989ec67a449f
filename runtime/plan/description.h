// What plans tell about themselves, for `ortlite inspect` and for the stored plans in tests/plans.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"

namespace ortlite {

struct StepDescription {
  std::string kernel;
  std::vector<std::string> nodes;  // The model's nodes that it computes, or for which it copies.
  std::vector<std::string> op_types;
  std::optional<Shape> output_shape;  // Absent where data decides it.
  std::string layout;                 // "row-major", "channels last", or the axes from the outermost in memory on.
  std::optional<Device> place;        // Of its output. Absent where a subgraph decides it.
  int64_t flops = 0;
};

// A part of an arena, and the steps between which it is in use.
struct ArenaBlock {
  int64_t offset = 0;
  int64_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
  bool scratch = false;
};

// The segments and dynamic nodes of one graph, in the order in which a run meets them.
struct PlanDescription {
  void AddSegment(const Plan& plan, const PlanningContext& context);
  void AddDynamicNode(const Node& node);

  std::vector<StepDescription> steps;
  std::vector<ArenaBlock> blocks;  // Of the preferred device.
  int64_t arena_bytes = 0;         // Of all devices, without the scratch of each thread.
  int64_t thread_scratch_bytes = 0;
  bool has_subgraphs = false;  // Their steps and memory are not included.
};

}  // namespace ortlite
