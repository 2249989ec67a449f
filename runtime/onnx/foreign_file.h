// Files that are not what they are named after.
#pragma once

#include "core/system/platform.h"

namespace ortlite {

// Throws, with the remedy, if the file is empty or starts like a format that people mistake for an ONNX model.
// Call it once parsing has failed: these signatures are too short to overrule a successful parse.
void RefuseForeignModel(const InputFile& file);

// Throws if the file is what a failed download leaves: a Git LFS pointer or a web page.
void RefuseFailedDownload(const InputFile& file);

}  // namespace ortlite
