// The values of flags. Each function throws UsageError, with a text that follows the flag's name.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite::cli {

uint64_t ParseWhole(const std::string& text, uint64_t least, uint64_t most);
double ParseReal(const std::string& text, double least);

// "512M", "1.5GiB": every suffix is a power of 1024.
int64_t ParseBytes(const std::string& text);

// "256" or "32x128x128".
Shape ParseSizes(const std::string& text, int64_t least);

// The index of `text` among `choices`.
size_t ParseChoice(const std::string& text, const std::vector<std::string>& choices);

std::string ParsePath(const std::string& text);

}  // namespace ortlite::cli
