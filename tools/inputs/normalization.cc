#include "tools/inputs/normalization.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr double kWhite = 255;

std::optional<std::vector<double>> ParseNumbers(const std::vector<std::string>& words) {
  std::vector<double> numbers;
  for (const std::string& word : words) {
    const std::optional<double> number =
        ParseNumber<double>(word.substr(std::min(word.size(), word.find_first_not_of(' '))));
    if (!number || !std::isfinite(*number)) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

Normalization RangeFrom(double black, double white) {
  const double deviation = kWhite / (white - black);
  return {fmt::format("{}..{}", black, white), {-black * deviation}, {deviation}};
}

// Both 0.5,0.5 and 127.5,127.5 are usual, and mean the same.
Normalization FromStatistics(const std::string& name, std::vector<double> numbers) {
  const bool in_levels = std::ranges::max(numbers) > 1;
  for (double& number : numbers) number *= in_levels ? 1 : kWhite;
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  return {name + (in_levels ? " of 0..255" : ""), {numbers.begin(), middle}, {middle, numbers.end()}};
}

}  // namespace

std::optional<Normalization> ParseNormalization(const std::string& text) {
  if (Lowercase(text) == "imagenet") {
    Normalization imagenet = FromStatistics("imagenet", {0.485, 0.456, 0.406, 0.229, 0.224, 0.225});
    imagenet.by_colour = true;
    return imagenet;
  }
  if (const size_t dots = text.find(".."); dots != std::string::npos) {
    const auto ends = ParseNumbers({text.substr(0, dots), text.substr(dots + 2)});
    if (!ends || !std::isnormal(ends->back() - ends->front())) return std::nullopt;
    return RangeFrom(ends->front(), ends->back());
  }
  const auto numbers = ParseNumbers(Split(text, ","));
  if (!numbers || numbers->size() % 2 != 0 || numbers->size() > 8) return std::nullopt;
  Normalization parsed = FromStatistics("mean and deviation " + text, *numbers);
  return std::ranges::min(parsed.deviation) > 0 ? std::optional(parsed) : std::nullopt;
}

Normalization UnitRange() { return RangeFrom(0, 1); }

bool Serves(const Normalization& normalization, int64_t channels) {
  const int64_t count = std::ssize(normalization.mean);
  return count == 1 || count == channels || (count == 3 && channels == 4);
}

Normalization ForChannels(const Normalization& normalization, int64_t channels, bool bgr) {
  const int64_t count = std::ssize(normalization.mean);
  if (!Serves(normalization, channels)) {
    Invalid("the normalization {} is for {} channels, but the picture has {}", normalization.name, count, channels);
  }
  Normalization each = {normalization.name};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t index = count == 1 ? 0 : PictureChannel(channel, channels, bgr && normalization.by_colour);
    each.mean.push_back(index < count ? normalization.mean[index] : 0);
    each.deviation.push_back(index < count ? normalization.deviation[index] : kWhite);
  }
  return each;
}

std::string ChannelsText(int64_t channels, bool bgr) {
  if (channels <= 2) return channels == 1 ? "grey" : "grey and alpha";
  return std::string(bgr ? "BGR" : "RGB") + (channels == 4 ? "A" : "");
}

}  // namespace ortlite::cli
