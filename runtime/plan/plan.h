// A segment made ready to run: a flat list of kernels, and the location of every operand.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/backend/backend.h"
#include "runtime/plan/specialize.h"

namespace ortlite {

struct Buffer {
  enum class Kind : uint8_t {
    kArena,
    kConstant,
    kInput,  // The elements of a value that was computed before the segment.
    kFresh,  // Allocated by each run, because it outlives the segment or holds strings.
  };

  Kind kind = Kind::kArena;
  int home = 0;     // The first of the backends that are on its device.
  TensorType type;  // kFresh, unless it IsPlain.
  int64_t bytes = 0;
  int64_t offset = -1;                   // kArena; negative if no step uses it.
  const void* data = nullptr;            // kConstant
  std::shared_ptr<void> owner;           // kConstant
  ValueId input = kNoValue;              // kInput
  std::shared_ptr<const Weight> weight;  // kConstant, in place of data.
};

struct Location {
  int buffer = -1;  // None, for an operand that is absent or not read.
  int64_t byte_offset = 0;
};

struct Step {
  std::unique_ptr<Kernel> kernel;
  std::vector<Location> inputs;
  std::vector<Location> outputs;
  int scratch = -1;               // A buffer.
  std::vector<int> overwritable;  // Buffers that output 0 may replace, if this is their last use.
  bool replayable = false;        // Whether it touches only a device's arena and constants, whose addresses stay.
  bool flushes_denormals = false;

  std::vector<const Node*> nodes;  // The model's nodes that it computes.
  Shape output_shape;
  Strides output_strides;
  int64_t bytes = 0;
};

// A value that is needed after the segment: row-major, and all of its buffer.
struct Result {
  ValueId value = kNoValue;
  int buffer = -1;
  TensorType type;
  Device place = Device::kCpu;
};

// Where the outputs of a graph are wanted.
enum class OutputPlace : uint8_t {
  kHost,
  kWhereMade,  // Those of a subgraph, and of a run that is given device tensors to write to.
};

struct Plan {
  int end = 0;
  OutputPlace output_place = OutputPlace::kHost;
  std::vector<Guard> guards;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Result> results;
  std::vector<ValueId> released;           // Values that nothing reads after the segment.
  std::vector<int64_t> arena_bytes;        // By backend.
  std::vector<int64_t> least_arena_bytes;  // The largest sum of an arena's buffers that are alive at one step.
  int64_t worker_scratch_bytes = 0;
};

}  // namespace ortlite
