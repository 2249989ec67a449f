// From the --input arguments to a run's inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/inputs/feed.h"
#include "tools/inputs/options.h"
#include "tools/inputs/sources.h"

namespace ortlite::cli {

// An input that is needed and not given is an error.
std::vector<Feed> ReadFeeds(const std::vector<InputWord>& words, const std::vector<ValueInfo>& declared,
                            const InputOptions& options);

enum class Making : uint8_t { kSeeded, kShapesOnly };

// Such an input is made up instead. For kShapesOnly, a large one gets no elements.
std::vector<NamedValue> ReadOrMakeInputs(const std::vector<ValueInfo>& declared, const InputOptions& options,
                                         std::optional<uint64_t> seed, Making making = Making::kSeeded);

// A .npy or .pb file, or an array of an .npz, as it is stored.
Value ReadStoredValue(const Source& source, const ValueInfo& declared);

}  // namespace ortlite::cli
