// Files that are not what they are named after.
#pragma once

#include <string_view>

#include "core/system/platform.h"

namespace ortlite {

// Throws, with the remedy, if the file is empty or starts like a format that people mistake for an ONNX model.
// Call it once parsing has failed: these signatures are too short to overrule a successful parse.
void RefuseForeignModel(const InputFile& file);

// Throws if the file is what a failed download leaves: a Git LFS pointer or a web page.
void RefuseFailedDownload(const InputFile& file);

// Whether the message of a load that was refused as invalid blames a file, and not the graph in it. onnxruntime has an
// error for each.
bool BlamesFile(std::string_view message);

}  // namespace ortlite
