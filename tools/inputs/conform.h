// Fitting an array to the input that it is meant for.
#pragma once

#include "ortlite/value.h"

namespace ortlite::cli {

bool Fits(const Shape& shape, const std::vector<Dimension>& dimensions);

// Converts the element type where that keeps the values, and adds a missing batch axis, each with a note. Any other
// difference is an error that holds the remedy.
Tensor Conform(const Tensor& tensor, const ValueInfo& declared);

// The same for the type alone of a value that was typed on the command line, without a note.
Tensor ConformTypedValue(const Tensor& tensor, const ValueInfo& declared);

}  // namespace ortlite::cli
