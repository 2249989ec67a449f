#include "backends/cpu/conv/padded_input.h"

#include <algorithm>

namespace ortlite::cpu {

bool PaddedInput::Fits(const ConvProblem& problem, int64_t floats) {
  for (const TapAxis& axis : problem.axes) floats /= axis.extent();
  return floats >= problem.inputs;
}

PaddedInput::PaddedInput(const ConvProblem& problem)
    : axes_(problem.axes),
      unit_(problem.channel_pitch == 1 && problem.pixel_pitch == problem.inputs ? problem.inputs : 1),
      planes_(problem.inputs / unit_),
      plane_pitch_(problem.channel_pitch),
      fill_(problem.fill),
      line_floats_(axes_.back().extent() * problem.inputs),
      origins_(axes_) {
  for (int64_t channel = 0; channel < problem.inputs; ++channel)
    offsets_.push_back(channel * (planes_ > 1 ? axes_.back().extent() : 1));
  for (size_t index = axes_.size(); index-- > 0;) {
    const TapAxis& axis = axes_[index];
    const bool along_line = index + 1 == axes_.size();
    const int64_t pitch = along_line ? unit_ : floats();
    if (!along_line) lines_ *= axis.extent();
    origins_[index].kernel = 1;
    origins_[index].MapInput(0, IndexList::Identity(axis.extent()), pitch);
    const size_t inner = offsets_.size();
    offsets_.resize(inner * axis.kernel);
    for (size_t at = inner; at < offsets_.size(); ++at) offsets_[at] = offsets_[at - inner] + axis.dilation * pitch;
  }
}

void PaddedInput::Copy(Threads& threads, const float* input, float* copy) const {
  threads.ParallelFor(lines_, line_floats_ / 4, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t line = begin; line < end; ++line) {
      int64_t offset = 0;
      int64_t outer = line;
      for (size_t index = axes_.size() - 1; index-- > 0; outer /= axes_[index].extent())
        offset += axes_[index].Offset(outer % axes_[index].extent());
      float* to = copy + line * line_floats_;
      if (IsFill(offset)) {
        std::fill_n(to, line_floats_, fill_);
        continue;
      }
      for (int64_t plane = 0; plane < planes_; ++plane)
        CopyLine(input + offset + plane * plane_pitch_, to + plane * axes_.back().extent());
    }
  });
}

void PaddedInput::CopyLine(const float* from, float* to) const {
  const TapAxis& line = axes_.back();
  const bool has_run = line.inputs.step() * line.input_pitch == unit_;
  for (int64_t position = 0, count = 0; position < line.extent(); position += count) {
    const bool in_run = has_run && position >= line.inputs.even_begin() && position < line.inputs.even_end();
    count = in_run ? std::min(line.inputs.even_end(), line.extent()) - position : 1;
    const int64_t offset = line.Offset(position);
    if (in_run) {
      std::copy_n(from + offset, count * unit_, to + position * unit_);
      continue;
    }
    for (int64_t channel = 0; channel < unit_; ++channel)
      to[position * unit_ + channel] = IsFill(offset) ? fill_ : from[offset + channel];
  }
}

}  // namespace ortlite::cpu
