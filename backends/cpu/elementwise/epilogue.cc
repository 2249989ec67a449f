#include "backends/cpu/elementwise/epilogue.h"

#include "core/system/scratch.h"

namespace ortlite::cpu {

std::vector<float> Padded(std::vector<float> values) {
  if (!values.empty()) values.resize(values.size() + kMostLanes, 0);
  return values;
}

PreparedEpilogue::PreparedEpilogue(const Routines& simd, const Epilogue& epilogue, int64_t channels)
    : scale_(Padded(epilogue.scale)), bias_(Padded(epilogue.bias)), slopes_(Padded(epilogue.slopes)) {
  if (epilogue.activation.instructions.empty()) return;
  clamp_ = epilogue.activation.AsClamp();
  if (const std::optional<float> slope = epilogue.activation.AsLeakySlope()) {
    slopes_ = Padded(ScratchVector<float>(channels, *slope));
  } else if (!clamp_) {
    second_pass_.emplace(simd, epilogue.activation);
  }
}

RegisterEpilogue PreparedEpilogue::InRegisters() const {
  if (clamp_) return {DataOrNull(bias_), RegisterEpilogue::Activation::kClamp, clamp_->low, clamp_->high};
  return {DataOrNull(bias_),
          slopes_.empty() ? RegisterEpilogue::Activation::kNone : RegisterEpilogue::Activation::kLeaky, 0, 0,
          DataOrNull(slopes_)};
}

RegisterEpilogue PreparedEpilogue::ScaledInRegisters() const {
  RegisterEpilogue scaled = InRegisters();
  scaled.scale = DataOrNull(scale_);
  return scaled;
}

void PreparedEpilogue::SecondPass(const Rows& output, int64_t rows, int64_t columns) const {
  if (!second_pass_) return;
  if (output.offsets == nullptr && output.pitch == columns)
    return second_pass_->RunInPlace(output.data, rows * columns);
  for (int64_t row = 0; row < rows;) {
    float* first = output.Row(row);
    int64_t count = 1;
    while (row + count < rows && output.Row(row + count) == first + count * columns) ++count;
    second_pass_->RunInPlace(first, count * columns);
    row += count;
  }
}

}  // namespace ortlite::cpu
