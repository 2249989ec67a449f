// libsndfile passes off what is left of a truncated sound as the whole, and believes a length of zero.
#pragma once

#include <string>

namespace ortlite::media {

// Throws if a WAV or Ogg file holds less than it should. Where the writer of a WAV never came back to fill in its
// length, as when it wrote to a pipe, this fills in all that the file holds.
void SettleSoundLength(std::string& file);

}  // namespace ortlite::media
