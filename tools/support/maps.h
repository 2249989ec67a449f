// What the command does with maps, and with sequences of them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/value_parts.h"
#include "ortlite/value.h"

namespace ortlite::cli {

// Where maps are saved as arrays, their values have the output's name, and their keys that name with this after it.
inline constexpr std::string_view kKeysSuffix = ".keys";

// Strings as they are, and integers in digits.
std::vector<std::string> KeyTexts(const Tensor& keys);

// The values, with their last axis in the order of `keys`. Nothing unless the maps have just those keys.
std::optional<Tensor> ValuesInOrder(const Value& maps, const Tensor& keys);

// A map for values of one axis, and else a sequence of maps.
Value MapsFrom(const Tensor& keys, const Tensor& values);

// The tensors that hold a value's elements: itself, those of a sequence, or the values of maps.
std::vector<Tensor> ElementTensors(const Value& value);

// "a tensor", "a sequence of length 3", "a map", "a sequence of 3 maps" or "an empty optional"
std::string KindText(const Value& value);

}  // namespace ortlite::cli
