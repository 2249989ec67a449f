#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "tools/formats/media_files.h"
#include "tools/inputs/media_inputs.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {

Feed SoundFeed(const InputFile& file, const ValueInfo& declared) {
  constexpr float kPcmScale = 32768;
  const auto [samples, rate] = ReadSound(file);
  const int64_t frames = samples.shape()[0];
  const int64_t had = samples.shape()[1];

  // Samples alone, after a batch or channel axis, or after both.
  const std::vector<Dimension> axes = declared.shape.value_or(std::vector<Dimension>(3));
  const int rank = static_cast<int>(axes.size());
  const auto holds_channels = [&](int axis) {
    return axes[axis].size.value_or(kMostSoundChannels + 1) <= kMostSoundChannels;
  };
  const bool channels_last = rank > 1 && holds_channels(rank - 1) && !holds_channels(rank - 2);
  int64_t channels = 1;
  if (rank > 1) channels = axes[rank - (channels_last ? 1 : 2)].size.value_or(rank == 3 ? had : 1);
  const bool pcm = declared.dtype == DType::kInt16;
  if (rank < 1 || rank > 3 || (channels != had && channels != 1 && (had != 1 || channels > kMostSoundChannels)) ||
      !(pcm || declared.dtype == DType::kUndefined || kFloatTypes.Has(declared.dtype))) {
    Invalid(
        "input {} is {}, which the samples of a sound with {} do not fill. If the model takes a spectrogram or "
        "tokens, compute those and pass a .npy file",
        Quoted(declared.name), DescribeType(declared), Counted(had, "channel"));
  }

  Shape shape = channels_last ? Shape{1, frames, channels} : Shape{1, channels, frames};
  shape.erase(shape.begin(), shape.end() - rank);
  Tensor arranged = UninitializedTensor(DType::kFloat32, shape);
  const std::span<float> to = arranged.values<float>();
  const float* from = samples.values<float>().data();
  for (int64_t frame = 0; frame < frames; ++frame, from += had) {
    const float mixed = std::accumulate(from, from + had, 0.0F) / static_cast<float>(had);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float sample = channels == had ? from[channel] : mixed;
      // A mix, and a file of more than 16 bits, have samples between the levels.
      to[channels_last ? frame * channels + channel : channel * frames + frame] =
          pcm ? std::clamp(std::rint(sample * kPcmScale), -kPcmScale, kPcmScale - 1) : sample;
    }
  }
  std::string change;
  if (channels != had) change = channels == 1 ? ", mixed to one" : fmt::format(", repeated in {}", channels);
  Note(fmt::format("input {}: sound of {} at {} Hz{}, as {}", Quoted(declared.name), Counted(had, "channel"), rate,
                   change, pcm ? "16-bit levels" : "-1..1"));
  return {declared.name, arranged, {rank - (channels_last ? 2 : 1)}, channels_last, {}, rate};
}

}  // namespace ortlite::cli
