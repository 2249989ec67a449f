// The plan that a run would follow. This is where the command looks inside the runtime's planning.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/layout.h"
#include "ortlite/session.h"

namespace ortlite::cli {

struct PlannedStep {
  std::string kernel;
  std::vector<std::string> nodes;
  std::vector<std::string> op_types;
  std::optional<Shape> output_shape;  // Absent where data decides it.
  AxisOrder output_order;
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

struct PlanSummary {
  std::vector<PlannedStep> steps;
  std::vector<ArenaBlock> blocks;  // Of the device that was asked for.
  int64_t arena_bytes = 0;         // Of all devices, without the scratch of each thread.
  int64_t thread_scratch_bytes = 0;
  bool has_subgraphs = false;  // Their steps and memory are not included.
};

// Nothing is run, unless shapes depend on data. An input without elements is then seeded.
PlanSummary SummarizePlan(const std::string& path, const ModelOptions& options, const std::vector<NamedValue>& inputs);

}  // namespace ortlite::cli
