// How a model's outputs follow its inputs along spatial axes: what tiles must respect to equal the whole.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "tools/graph/tracer.h"

namespace ortlite::cli {

// One output along one spatial axis of the input.
struct OutputReach {
  // Exact for a length that is a multiple of the stride.
  int64_t Scaled(int64_t length) const { return length * numerator / denominator; }

  int axis = -1;  // Negative if the output has no counterpart of the axis.
  int64_t numerator = 1;
  int64_t denominator = 1;

  // The elements at a tile's ends that have seen its border, and so differ from the whole's.
  int64_t margin_begin = 0;
  int64_t margin_end = 0;
};

struct AxisReach {
  int64_t stride = 1;          // Tiles must start at its multiples.
  int64_t least_overlap = 0;   // On each side, below which a model that shrinks its input leaves gaps.
  int64_t needed_overlap = 0;  // From which on no margin is used.
  std::vector<OutputReach> outputs;
};

struct Reach {
  std::vector<AxisReach> axes;
  std::optional<std::string> global_node;  // One that makes tiles differ from the whole at any overlap.
};

// Traces the model with its tiled inputs at the given spatial sizes.
using TraceAt = FunctionRef<Trace(const Shape& sizes)>;

bool IsComplete(const Trace& trace);

// For sizes that equal `base` modulo the strides; the trace at `base` must be complete. It grows one axis at a time
// and sees which tensors follow. Nothing if the model takes no other sizes.
std::optional<Reach> FindReach(TraceAt trace_at, const Shape& base);

}  // namespace ortlite::cli
