#include "tools/outputs/media_outputs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/inputs/normalization.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

// A tensor as `places` pixels or frames in each of `channels`.
struct Planes {
  int64_t channels = 1;
  int64_t places = 0;
  bool channels_last = false;
};

// A level is value * scale + offset, and goes to the channel `to`.
struct ChannelMap {
  double scale = 1;
  double offset = 0;
  int64_t to = 0;
};

// Interleaves the channels, rounds and clips.
template <typename Level>
void Quantize(const std::string& name, const Tensor& tensor, Planes planes, const std::vector<ChannelMap>& maps,
              std::string_view advice, Tensor& result) {
  constexpr double kLeast = std::numeric_limits<Level>::min();
  constexpr double kMost = std::numeric_limits<Level>::max();
  constexpr double kSlack = (kMost - kLeast) / 50;  // Models often overshoot a little.
  Level* levels = result.values<Level>().data();
  int64_t clipped = 0;
  bool has_nan = false;
  int64_t channel = 0;
  int64_t place = 0;
  std::vector<double> block;
  for (int64_t first = 0; first < tensor.size(); first += kBlockSize) {
    block.resize(std::min(kBlockSize, tensor.size() - first));
    Widen<double>(tensor, first, block);
    for (const double value : block) {
      const ChannelMap& map = maps[channel];
      const double level = value * map.scale + map.offset;
      has_nan = has_nan || std::isnan(level);
      clipped += level < kLeast - kSlack || level > kMost + kSlack ? 1 : 0;
      levels[place * planes.channels + map.to] =
          std::isnan(level) ? 0 : static_cast<Level>(std::rint(std::clamp(level, kLeast, kMost)));
      if (planes.channels_last ? ++channel == planes.channels : ++place == planes.places) {
        std::tie(channel, place) = planes.channels_last ? std::pair<int64_t, int64_t>(0, place + 1)
                                                        : std::pair<int64_t, int64_t>(channel + 1, 0);
      }
    }
  }
  if (has_nan)
    Warn(
        fmt::format("output {} holds NaN, which is saved as 0. `ortlite compare` finds where it arises", Quoted(name)));
  if (clipped > tensor.size() / 100) {
    const Range range = RangeOf(tensor);
    Warn(fmt::format("output {} runs from {} to {}, so {:.0f}% of it is clipped. {}", Quoted(name),
                     ElementText(tensor, range.least), ElementText(tensor, range.most),
                     100 * static_cast<double>(clipped) / static_cast<double>(tensor.size()), advice));
  }
}

Shape WithoutLeadingOnes(Shape shape, size_t rank) {
  while (shape.size() > rank && shape[0] == 1) shape.erase(shape.begin());
  return shape;
}

// Nothing for integers that are levels already.
std::optional<Normalization> RangeFor(const Tensor& tensor, const PictureOptions& options, int64_t channels) {
  if (options.denormalize) return options.denormalize;
  if (tensor.dtype() == DType::kBool) return UnitRange();
  if (kWholeTypes.Has(tensor.dtype())) return std::nullopt;
  return options.normalize && Serves(*options.normalize, channels) ? *options.normalize : UnitRange();
}

// Integers such as the classes of a segmentation must stay as they are.
bool NeedsSixteenBits(const std::string& name, const Tensor& tensor, bool for_jpeg) {
  const Range range = RangeOf(tensor);
  const Exact most = ExactBlock(tensor, range.most)[0];
  if (ExactBlock(tensor, range.least)[0] < 0 || most > (for_jpeg ? 0xff : 0xffff)) {
    Invalid("output {} is {}, which {} cannot hold. Pass its range as --denormalize BLACK..WHITE, or save it as .npy",
            Quoted(name), SummaryText(tensor), for_jpeg ? "a JPEG" : "a PNG");
  }
  return !for_jpeg && (most > 0xff || tensor.dtype() == DType::kUint16);
}

}  // namespace

MediaStyle MediaStyle::Following(const std::vector<Feed>& feeds) const {
  MediaStyle style = *this;
  const auto picture_feed = std::ranges::find_if(feeds, &Feed::is_picture);
  const auto leader = picture_feed != feeds.end() ? picture_feed : feeds.begin();
  style.input_channels_last = picture.channels_last.value_or(leader != feeds.end() && leader->channels_last);
  style.deep = picture_feed != feeds.end() && picture_feed->value.dtype() == DType::kUint16;
  for (const Feed& feed : feeds) {
    if (!style.sample_rate && feed.sample_rate > 0) style.sample_rate = feed.sample_rate;
  }
  return style;
}

Tensor ToPicture(const std::string& name, const Tensor& tensor, const MediaStyle& style, bool for_jpeg) {
  Shape shape = WithoutLeadingOnes(tensor.shape(), 3);
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  if (!kRealTypes.Has(tensor.dtype()) || tensor.size() == 0 || shape.size() != 3 ||
      std::min(shape[0], shape[2]) > kMostPictureChannels) {
    Invalid("output {} is {}, which is not one picture of 1 to 4 channels. Save it as .npy", Quoted(name),
            ToString(TypeOf(tensor)));
  }
  if (tensor.rank() == 2 && tensor.shape()[0] == 1) {
    Invalid("output {} is {}, a list and no picture. --top 5 prints its best classes", Quoted(name),
            ToString(TypeOf(tensor)));
  }
  const bool channels_last = tensor.rank() > 2 && shape[2] <= kMostPictureChannels &&
                             (shape[0] > kMostPictureChannels || style.input_channels_last);
  if (!channels_last) std::rotate(shape.begin(), shape.begin() + 1, shape.end());
  const int64_t channels = shape[2];
  if (for_jpeg && channels % 2 == 0)
    Invalid("output {} has {} channels, and a JPEG has no alpha. Save it as .png", Quoted(name), channels);

  std::optional<Normalization> range = RangeFor(tensor, style.picture, channels);
  if (range) range = ForChannels(*range, channels, style.picture.bgr);
  const bool deep = range ? style.deep && !for_jpeg : NeedsSixteenBits(name, tensor, for_jpeg);
  const double unit = deep ? 257 : 1;
  std::vector<ChannelMap> maps;
  for (int64_t channel = 0; channel < channels; ++channel) {
    maps.push_back({range ? range->deviation[channel] * unit : 1, range ? range->mean[channel] * unit : 0,
                    PictureChannel(channel, channels, style.picture.bgr)});
  }
  Note(fmt::format("output {}: {}, {}, {} as {} picture", Quoted(name), channels_last ? "NHWC" : "NCHW",
                   ChannelsText(channels, style.picture.bgr), range ? range->name : "levels as they are",
                   deep ? "a 16-bit" : "an 8-bit"));
  Tensor picture = UninitializedTensor(deep ? DType::kUint16 : DType::kUint8, shape);
  (deep ? Quantize<uint16_t> : Quantize<uint8_t>)(name, tensor, {channels, shape[0] * shape[1], channels_last}, maps,
                                                  "Pass its range as --denormalize BLACK..WHITE", picture);
  return picture;
}

Sound ToSound(const std::string& name, const Tensor& tensor, const MediaStyle& style) {
  Shape shape = WithoutLeadingOnes(tensor.shape(), 1);
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const bool pcm = tensor.dtype() == DType::kInt16;
  if (!(pcm || kFloatTypes.Has(tensor.dtype())) || tensor.size() == 0 || shape.size() != 2 ||
      std::ranges::min(shape) > kMostSoundChannels) {
    Invalid("output {} is {}, which is not one sound of float or int16 samples. Save it as .npy", Quoted(name),
            ToString(TypeOf(tensor)));
  }
  if (!style.sample_rate)
    Invalid("nothing says how fast output {} plays. Pass --sample-rate, such as 22050", Quoted(name));
  const Planes planes = {std::ranges::min(shape), std::ranges::max(shape), shape[1] < shape[0]};
  std::vector<ChannelMap> maps;
  for (int64_t channel = 0; channel < planes.channels; ++channel) maps.push_back({pcm ? 1.0 : 32768.0, 0, channel});
  Note(fmt::format("output {}: 16-bit sound of {} at {} Hz", Quoted(name), Counted(planes.channels, "channel"),
                   *style.sample_rate));
  Tensor samples = UninitializedTensor(DType::kInt16, {planes.places, planes.channels});
  Quantize<int16_t>(name, tensor, planes, maps, "A .npy file keeps all of it", samples);
  return {samples, *style.sample_rate};
}

}  // namespace ortlite::cli
