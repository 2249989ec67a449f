// Between the levels of a picture and the numbers of a model.
#pragma once

#include <optional>
#include <string>

#include "tools/inputs/options.h"

namespace ortlite::cli {

// "0..1", "-1..1" or another range, "imagenet", "MEAN,STD", or several means and then as many deviations.
std::optional<Normalization> ParseNormalization(const std::string& text);

Normalization UnitRange();

// Whether it has numbers for a picture of that many channels. Three serve RGBA too, whose alpha then runs from 0 to 1.
bool Serves(const Normalization& normalization, int64_t channels);

// The same with one mean and one deviation for each of the model's channels.
Normalization ForChannels(const Normalization& normalization, int64_t channels, bool bgr);

// The channel of a picture that the model has at `channel`, and the other way round.
inline int64_t PictureChannel(int64_t channel, int64_t channels, bool bgr) {
  return bgr && channels >= 3 && channel < 3 ? 2 - channel : channel;
}

// "grey", "grey and alpha", "RGB", "BGRA"
std::string ChannelsText(int64_t channels, bool bgr = false);

}  // namespace ortlite::cli
