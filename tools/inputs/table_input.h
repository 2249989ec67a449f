#pragma once

#include "core/system/platform.h"
#include "ortlite/value.h"

namespace ortlite::cli {

// A CSV file of numbers in the input's type, and in its shape if the rows and columns allow that.
Tensor ReadTableInput(const InputFile& file, const ValueInfo& declared);

}  // namespace ortlite::cli
