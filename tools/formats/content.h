// Telling a file's format from its first bytes.
#pragma once

#include <cstdint>
#include <string>

#include "core/system/platform.h"

namespace ortlite::cli {

enum class Content : uint8_t { kNpy, kZip, kPicture, kSound, kText, kOther };

Content ContentOf(const InputFile& file);

// Throws, with the remedy, if the file is of a format that people try as an input but that is not read.
void RefuseForeignContent(const InputFile& file);

std::string ReadFile(const InputFile& file);
std::string ReadFile(const std::string& path);

}  // namespace ortlite::cli
