// Pictures and sounds in the form that an input declares. Each choice that is made gets a note.
#pragma once

#include "core/system/platform.h"
#include "tools/inputs/feed.h"
#include "tools/inputs/options.h"

namespace ortlite::cli {

Feed PictureFeed(const InputFile& file, const ValueInfo& declared, const PictureOptions& options, bool any_size);

// The samples in the model's layout and range. Their type and length are left to Conform.
Feed SoundFeed(const InputFile& file, const ValueInfo& declared);

}  // namespace ortlite::cli
