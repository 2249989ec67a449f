#include "backends/cpu/window/window_table.h"

#include <utility>

namespace ortlite::cpu {
namespace {

template <typename T>
void FillEvenly(T* to, int64_t count, T first, int64_t step) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) to[i] = first + i * step;
}

}  // namespace

bool TablesFit(const Window& window) {
  constexpr size_t kMostAxes = 32;  // Keeps sums of kFillOffset from overflowing.
  constexpr int64_t kSlack = 1 << 16;
  return !window.empty() && window.size() <= kMostAxes &&
         std::all_of(window.begin(), window.end(), [](const WindowAxis& axis) {
           const int64_t limit = axis.input + axis.output + kSlack;
           return axis.stride <= limit && axis.dilation <= limit && axis.kernel <= limit / axis.dilation &&
                  std::abs(axis.pad_begin) <= limit && std::abs(axis.pad_end) <= limit;
         });
}

WindowTable::WindowTable(TapAxes axes, int64_t most_rows, int64_t merged_channels, ScratchLayout& worker)
    : axes_(std::move(axes)), most_rows_(most_rows), merged_channels_(merged_channels) {
  for (const TapAxis& axis : axes_) {
    pixels_ *= axis.outputs;
    taps_ = CheckedMultiply(taps_, axis.kernel);
  }
  if (merged_channels > 0) {
    copies_ = worker.Add<float>(CheckedMultiply(taps_, most_rows * merged_channels));
    taps_ /= axes_.back().kernel;
  }
  FindInterior();
  table_ = worker.Add<const float*>(CheckedMultiply(taps_, most_rows));
  offsets_ = worker.Add<int64_t>(2 * most_rows + taps_);
}

void WindowTable::FindInterior() {
  const TapAxis& last = axes_.back();
  const Range even{last.inputs.even_begin(), last.inputs.even_end()};
  const int64_t pitch = last.inputs.step() * last.input_pitch;
  if (merged_channels_ > 0 && pitch * last.dilation != merged_channels_) return;
  interior_.begin = CeilDiv(even.begin, last.stride);
  interior_.end =
      std::max(interior_.begin, FloorDiv(even.end - 1 - (last.kernel - 1) * last.dilation, last.stride) + 1);
  interior_step_ = pitch * last.stride;
}

int64_t WindowTable::OuterOffsets(int64_t line, int64_t* offsets, int64_t& output_offset,
                                  int64_t& residual_offset) const {
  offsets[0] = 0;
  int64_t count = 1;
  for (size_t index = axes_.size() - 1; index-- > 0;) {
    const TapAxis& axis = axes_[index];
    const int64_t output = line % axis.outputs;
    line /= axis.outputs;
    output_offset += output * axis.output_pitch;
    residual_offset += output * axis.residual_pitch;
    for (int64_t tap = axis.kernel; tap-- > 0;) {
      const int64_t offset = axis.Offset(output * axis.stride + tap * axis.dilation);
      for (int64_t inner = 0; inner < count; ++inner) offsets[tap * count + inner] = offsets[inner] + offset;
    }
    count *= axis.kernel;
  }
  return count;
}

WindowTable::Block WindowTable::Build(const float* input, const float* fill, Range pixels,
                                      std::byte* worker_scratch) const {
  int64_t* offsets = offsets_.In(worker_scratch);
  const Block block{table_.In(worker_scratch), pixels.size(), offsets, offsets + most_rows_};
  int64_t* outer = offsets + 2 * most_rows_;
  float* copies = copies_.In(worker_scratch);
  const TapAxis& last = axes_.back();
  const int64_t line_taps = merged_channels_ > 0 ? 1 : last.kernel;
  const auto address = [&](int64_t offset) { return IsFill(offset) ? fill : input + offset; };
  // The entries of outputs near a border. Windows that overlap share one copy.
  const bool overlap = last.dilation == 1 && last.stride <= last.kernel;
  const auto add_border = [&](const float** entries, Range outputs, int64_t base, int64_t windows) {
    for (int64_t i = outputs.begin; i < outputs.end; ++i) {
      const int64_t window = windows + i * last.stride;
      if (merged_channels_ == 0) {
        entries[i] = address(base + last.Offset(window));
        continue;
      }
      for (int64_t tap = overlap && i > outputs.begin ? last.kernel - last.stride : 0; tap < last.kernel; ++tap) {
        const float* pixel = address(base + last.Offset(window + tap * last.dilation));
        for (int64_t channel = 0; channel < merged_channels_; ++channel) *copies++ = pixel[channel];
      }
      entries[i] = copies - last.kernel * merged_channels_;
    }
  };
  for (int64_t row = 0; row < pixels.size();) {
    const int64_t first = (pixels.begin + row) % last.outputs;
    const int64_t count = std::min(last.outputs - first, pixels.size() - row);
    int64_t output_offset = first * last.output_pitch;
    int64_t residual_offset = first * last.residual_pitch;
    const int64_t outer_taps = OuterOffsets((pixels.begin + row) / last.outputs, outer, output_offset, residual_offset);
    FillEvenly(block.output_offsets + row, count, output_offset, last.output_pitch);
    FillEvenly(block.residual_offsets + row, count, residual_offset, last.residual_pitch);
    const Range inside{std::clamp<int64_t>(interior_.begin - first, 0, count),
                       std::clamp<int64_t>(interior_.end - first, 0, count)};
    const float** entries = block.table + row;
    for (int64_t outer_tap = 0; outer_tap < outer_taps; ++outer_tap) {
      const int64_t base = outer[outer_tap];
      for (int64_t tap = 0; tap < line_taps; ++tap, entries += block.pitch) {
        if (IsFill(base)) {
          std::fill_n(entries, count, fill);
          continue;
        }
        const int64_t windows = first * last.stride + tap * last.dilation;
        add_border(entries, {0, inside.begin}, base, windows);
        if (inside.size() > 0) {
          FillEvenly(entries + inside.begin, inside.size(),
                     input + base + last.Offset(windows + inside.begin * last.stride), interior_step_);
        }
        add_border(entries, {inside.end, count}, base, windows);
      }
    }
    row += count;
  }
  return block;
}

}  // namespace ortlite::cpu
