#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/formats/media_files.h"
#include "tools/inputs/media_inputs.h"
#include "tools/inputs/normalization.h"
#include "tools/inputs/resize.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

// Where an input wants the axes of a picture.
struct Placement {
  int rank = 4;
  bool channels_last = false;
  Dimension channels;
  Dimension height;
  Dimension width;

  bool Fits(PictureSize size) const {
    return height.size.value_or(size.height) == size.height && width.size.value_or(size.width) == size.width;
  }
};

bool MayBeChannels(const Dimension& axis) {
  const std::string name = Lowercase(axis.name);
  return axis.size ? *axis.size <= kMostPictureChannels : name == "c" || name.find("channel") != std::string::npos;
}

[[noreturn]] void RefusePicture(const ValueInfo& declared) {
  Invalid("input {} is {}, which no picture fills: that needs numbers with a height, a width and 1 to 4 channels",
          Quoted(declared.name), DescribeType(declared));
}

Placement Place(const ValueInfo& declared, PictureSize size, std::optional<bool> channels_last) {
  std::vector<Dimension> axes = declared.shape.value_or(std::vector<Dimension>(4));
  const int rank = static_cast<int>(axes.size());
  if (rank < 2 || rank > 4 || (rank == 4 && axes[0].size.value_or(1) != 1)) RefusePicture(declared);
  // [batch, height, width] is grey.
  const bool batch_first = Lowercase(axes[0].name) == "n" || Lowercase(axes[0].name).starts_with("batch");
  if (rank == 3 && batch_first && !MayBeChannels(axes[2])) axes[0].size = 1;
  axes.insert(axes.begin(), 4 - rank, Dimension{1});

  const Placement first = {rank, false, axes[1], axes[2], axes[3]};
  const Placement last = {rank, true, axes[3], axes[1], axes[2]};
  const bool seems_last =
      MayBeChannels(last.channels) && (!MayBeChannels(first.channels) || (last.Fits(size) && !first.Fits(size)));
  const Placement& chosen = rank > 2 && channels_last.value_or(seems_last) ? last : first;
  if (chosen.channels.size.value_or(1) > kMostPictureChannels) RefusePicture(declared);
  return chosen;
}

// The picture with the model's channels, in its layout. Returns whether transparency was dropped.
template <typename Level>
bool Arrange(const Tensor& picture, int64_t channels, bool channels_last, bool bgr, Tensor& arranged) {
  constexpr Level kOpaque = std::numeric_limits<Level>::max();
  const int64_t had = picture.shape()[2];
  const int64_t pixels = picture.size() / had;
  const Level* from = picture.values<Level>().data();
  Level* to = arranged.values<Level>().data();
  const int64_t pixel_stride = channels_last ? channels : 1;
  const int64_t channel_stride = channels_last ? 1 : pixels;
  bool dropped = false;
  for (int64_t pixel = 0; pixel < pixels; ++pixel, from += had, to += pixel_stride) {
    if (channels >= 3) {
      for (int64_t channel = 0; channel < 3; ++channel)
        to[channel * channel_stride] = from[had >= 3 ? PictureChannel(channel, 3, bgr) : 0];
    } else {
      // The luma of ITU-R BT.601.
      to[0] = had >= 3 ? static_cast<Level>((299 * from[0] + 587 * from[1] + 114 * from[2] + 500) / 1000) : from[0];
    }
    const Level alpha = had % 2 == 0 ? from[had - 1] : kOpaque;
    if (channels % 2 == 0) to[(channels - 1) * channel_stride] = alpha;
    dropped = dropped || (channels % 2 != 0 && alpha != kOpaque);
  }
  return dropped;
}

// Without a normalization the levels stay as they are.
Tensor LevelTable(const std::optional<Normalization>& normalization, int64_t channels, int64_t levels, DType dtype,
                  const ValueInfo& declared) {
  std::vector<double> values;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t level = 0; level < levels; ++level) {
      auto value = static_cast<double>(level);
      if (normalization) {
        value = (value * 255 / static_cast<double>(levels - 1) - normalization->mean[channel]) /
                normalization->deviation[channel];
      }
      values.push_back(kFloatTypes.Has(dtype) ? value : std::round(value));
    }
  }
  Tensor table(dtype, {channels, levels});
  if (kFloatTypes.Has(dtype)) {
    Narrow(values, table);
    return table;
  }
  Narrow(std::vector<int64_t>(values.begin(), values.end()), table);
  if (Widen<double>(table) != values) {
    const auto [least, most] = std::ranges::minmax(values);
    Invalid("input {} is {}, which cannot hold the picture's values from {} to {}. Pass --normalize {}",
            Quoted(declared.name), Name(dtype), least, most, dtype == DType::kInt8 ? "-128..127" : "0..255");
  }
  return table;
}

// Each index stands for itself.
Tensor IndexTable(const Tensor& indices, const ValueInfo& declared) {
  const int most = std::ranges::max(indices.values<uint8_t>());
  if (declared.dtype == DType::kInt8 && most > std::numeric_limits<int8_t>::max())
    Invalid("input {} is int8, which cannot hold the picture's palette index {}", Quoted(declared.name), most);
  return LevelTable(std::nullopt, 1, most + 1, declared.dtype, declared);
}

}  // namespace

Feed PictureFeed(const InputFile& file, const ValueInfo& declared, const PictureOptions& options, bool any_size) {
  const DType dtype = declared.dtype == DType::kUndefined ? DType::kFloat32 : declared.dtype;
  if (!kNumericTypes.Has(dtype)) RefusePicture(declared);
  auto [picture, indexed] = ReadPicture(file, /*keep_indices=*/kIntegerTypes.Has(dtype));
  const PictureSize size = options.resize.value_or(PictureSize{picture.shape()[1], picture.shape()[0]});
  const Placement place = Place(declared, size, options.channels_last);
  if (!any_size && !place.Fits(size)) {
    Invalid(
        "the picture is {}x{}, but input {} is {}. Pass --resize {}x{}, or --tile auto if the model makes a picture",
        size.width, size.height, Quoted(declared.name), DescribeType(declared), place.width.size.value_or(size.width),
        place.height.size.value_or(size.height));
  }
  // An input that insists on several channels wants colours, whatever its type.
  if (indexed && place.channels.size.value_or(1) != 1) {
    picture = ReadPicture(file, /*keep_indices=*/false).pixels;
    indexed = false;
  }
  picture = indexed ? ResizeIndices(picture, size) : ResizePicture(picture, size);

  const int64_t had = picture.shape()[2];
  const int64_t channels = place.channels.size.value_or(had % 2 == 0 ? had - 1 : had);
  Shape shape =
      place.channels_last ? Shape{1, size.height, size.width, channels} : Shape{1, channels, size.height, size.width};
  shape.erase(shape.begin(), shape.end() - place.rank);
  Tensor arranged = UninitializedTensor(picture.dtype(), shape);
  const bool deep = picture.dtype() == DType::kUint16;
  if ((deep ? Arrange<uint16_t> : Arrange<uint8_t>)(picture, channels, place.channels_last, options.bgr, arranged)) {
    Note(fmt::format("input {} takes no alpha, so the picture's transparency is ignored", Quoted(declared.name)));
  }

  const std::string resized = options.resize ? fmt::format(" resized to {}x{}", size.width, size.height) : "";
  const std::string layout = std::string(place.channels_last ? "NHWC" : "NCHW").substr(4 - place.rank);
  const int height_axis = place.rank - (place.channels_last ? 3 : 2);
  Feed feed = {declared.name, arranged, {height_axis, height_axis + 1}, place.channels_last};
  if (indexed) {
    feed.levels = IndexTable(arranged, declared);
    Note(fmt::format("input {}: palette picture{} as {} {}, its indices", Quoted(declared.name), resized, Name(dtype),
                     layout));
    return feed;
  }

  std::optional<Normalization> normalization = options.normalize;
  if (!normalization && kFloatTypes.Has(dtype)) normalization = UnitRange();
  if (normalization) normalization = ForChannels(*normalization, channels, options.bgr);
  feed.levels = LevelTable(normalization, channels, deep ? 1 << 16 : 1 << 8, dtype, declared);
  Note(fmt::format("input {}: {}{} picture{} as {} {}, {}, {}{}", Quoted(declared.name), deep ? "16-bit " : "",
                   ChannelsText(had), resized, Name(dtype), layout, ChannelsText(channels, options.bgr),
                   normalization ? normalization->name : "levels as they are",
                   options.normalize ? "" : " (see --normalize)"));
  return feed;
}

}  // namespace ortlite::cli
