// What `run` prints.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/outputs/ranking.h"
#include "tools/outputs/save.h"

namespace ortlite::cli {

struct RunReport {
  std::optional<std::string> file;  // The input, where there are many.
  std::vector<NamedValue> results;
  std::vector<std::string> printed;  // Those whose values are shown.
  std::map<std::string, Ranking> rankings;
  std::vector<SavedTensor> saved;
};

std::string ReportText(const RunReport& report);

// One line.
std::string ReportJson(const RunReport& report);

}  // namespace ortlite::cli
