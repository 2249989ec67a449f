// The flags that say what becomes of a run's results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ortlite::cli {

// In a path, it stands for the name of the input file.
inline constexpr std::string_view kNamePlaceholder = "{name}";

struct OutputOptions {
  std::vector<std::string> words;  // Each is [NAME=]FILE.
  std::optional<std::string> folder;
  std::optional<int64_t> top;
  std::optional<std::string> labels;
  std::optional<int> sample_rate;
};

}  // namespace ortlite::cli
