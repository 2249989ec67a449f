// What passes and backends may know about Pad.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

// Stands for the fill value where an index is expected.
inline constexpr int64_t kFillIndex = -1;

// One axis after cropping: `before` new elements, the input's [first, first + kept), and `after` new ones.
struct PadAxis {
  int64_t before = 0;
  int64_t first = 0;
  int64_t kept = 0;
  int64_t after = 0;

  constexpr int64_t size() const { return before + kept + after; }

  // The index in the input that the output shows at `position`, or kFillIndex.
  constexpr int64_t Source(PadMode mode, int64_t position) const {
    const int64_t at = position - before;
    if (at >= 0 && at < kept) return first + at;
    if (mode == PadMode::kConstant) return kFillIndex;
    if (mode == PadMode::kEdge || kept == 1) return first + std::clamp<int64_t>(at, 0, kept - 1);
    if (mode == PadMode::kWrap) return first + FloorMod(at, kept);
    const int64_t phase = FloorMod(at, 2 * kept - 2);
    return first + std::min(phase, 2 * kept - 2 - phase);
  }
};

// Inputs: data, pads, the optional fill value, the optional axes.
class PadOp final : public TensorOp {
 public:
  explicit PadOp(NodeDef& node);

  PadMode mode() const { return mode_; }
  std::vector<PadAxis> Axes(const Inputs& inputs) const;

  // Whether input 2 gives the fill value: one element, though perhaps of another type than the data.
  static bool HasFill(const Inputs& inputs) { return inputs.has(2) && inputs[2].size() > 0; }

  bool ReadsValue(int input) const override { return input == 1 || input == 3; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  PadMode mode_;
};

}  // namespace ortlite
