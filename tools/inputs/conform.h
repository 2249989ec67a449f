// Fitting an array to the input that it is meant for.
#pragma once

#include <cstdint>
#include <optional>

#include "ortlite/value.h"

namespace ortlite::cli {

bool Fits(const Shape& shape, const std::vector<Dimension>& dimensions);

// Converts the element type where that keeps the values, and adds a missing batch axis, each with a note. Any other
// difference is an error that holds the remedy.
Tensor Conform(const Tensor& tensor, const ValueInfo& declared);

// The same for the type alone of a value that was typed on the command line, without a note.
Tensor ConformTypedValue(const Tensor& tensor, const ValueInfo& declared);

// The position of the first element that a conversion has changed by more than a float's rounding.
std::optional<int64_t> FirstLostValue(const Tensor& tensor, const Tensor& converted);

}  // namespace ortlite::cli
