#include "backends/cpu/conv/tile_axis.h"

namespace ortlite::cpu {

TileAxis::TileAxis(const AxisTiling& tiling, const TapAxis& axis)
    : AxisTiling(tiling),
      size(axis.outputs),
      tiles(Tiles(axis)),
      interleave(Interleave(axis)),
      output_pitch(axis.output_pitch),
      residual_pitch(axis.residual_pitch),
      inner_{0, tiles},
      inner_pitch_(axis.stride * axis.inputs.step() * axis.input_pitch) {
  const auto start = [&](int64_t tile) { return SpanOf(tile).first * axis.stride; };
  const int64_t reach = TapOf(axis, splits - 1, points() - 1) * axis.dilation;
  while (inner_.size() > 0 && start(inner_.begin) < axis.inputs.even_begin()) ++inner_.begin;
  while (inner_.size() > 0 && start(inner_.end - 1) + reach >= axis.inputs.even_end()) --inner_.end;

  const auto add_row = [&](int64_t tile, int64_t shift) {
    for (int64_t split = 0; split < splits; ++split) {
      for (int point = 0; point < points(); ++point) {
        offsets_.push_back(axis.Offset(start(tile) + TapOf(axis, split, point) * axis.dilation) - shift);
      }
    }
  };
  offsets_.reserve((1 + tiles - inner_.size()) * splits * points());
  const int64_t model = std::min(inner_.begin, tiles - 1);
  add_row(model, SpanOf(model).first * inner_pitch_);
  for (int64_t tile = 0; tile < inner_.begin; ++tile) add_row(tile, 0);
  for (int64_t tile = inner_.end; tile < tiles; ++tile) add_row(tile, 0);
}

void TileAxis::ShiftsFrom(int64_t tile, std::span<int64_t> shifts) const {
  int64_t phase = tile % interleave;
  int64_t first = 0;
  for (int64_t& shift : shifts) {
    shift = first++ * inner_pitch_;
    if (++phase < interleave) continue;
    phase = 0;
    first += interleave * (outputs - 1);
  }
}

}  // namespace ortlite::cpu
