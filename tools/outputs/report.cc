#include "tools/outputs/report.h"

#include <algorithm>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/support/json.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr int64_t kValuesShown = 8;
constexpr size_t kTensorsShown = 8;
constexpr size_t kRowsShown = 64;
constexpr size_t kMaxValueWidth = 200;

std::string ShortText(const Tensor& tensor, int64_t position) {
  const std::string text = ElementText(tensor, position);
  return text.size() > kMaxValueWidth ? Truncated(text, kMaxValueWidth) + "..." : text;
}

std::string TensorText(const std::string& label, const Tensor& tensor) {
  std::vector<std::string> values;
  for (int64_t position = 0; position < std::min(tensor.size(), kValuesShown); ++position)
    values.push_back(ShortText(tensor, position));
  if (tensor.size() > kValuesShown) values.emplace_back("...");
  return fmt::format("{}: {}\n  [{}]\n", label, SummaryText(tensor), Join(values, ", "));
}

std::string MapsText(const std::string& label, const Value& maps) {
  const Tensor& keys = maps.map_keys();
  const Tensor& values = maps.map_values();
  const int64_t rows = maps.kind() == ValueKind::kMap ? 1 : values.shape()[0];
  std::string text =
      fmt::format("{}: {} from {} to {}\n", label, KindText(maps), Name(keys.dtype()), SummaryText(values));
  for (int64_t row = 0; row < std::min(rows, kValuesShown); ++row) {
    std::vector<std::string> entries;
    for (int64_t key = 0; key < std::min(keys.size(), kValuesShown); ++key)
      entries.push_back(fmt::format("{}: {}", ShortText(keys, key), ShortText(values, row * keys.size() + key)));
    if (keys.size() > kValuesShown) entries.emplace_back("...");
    text += fmt::format("  {{{}}}\n", Join(entries, ", "));
  }
  return rows > kValuesShown ? text + "  ...\n" : text;
}

std::string ValueText(const std::string& label, const Value& value) {
  if (value.kind() == ValueKind::kTensor) return TensorText(label, value.tensor());
  if (value.kind() == ValueKind::kNone) return label + ": an empty optional\n";
  if (HoldsMaps(value.kind())) return MapsText(label, value);
  const std::vector<Tensor>& tensors = value.sequence();
  std::string text = fmt::format("{}: a sequence of length {}\n", label, tensors.size());
  for (size_t index = 0; index < std::min(tensors.size(), kTensorsShown); ++index) {
    text += TensorText(fmt::format("{}[{}]", label, index), tensors[index]);
  }
  return tensors.size() > kTensorsShown ? text + "...\n" : text;
}

std::string RankingText(const std::string& label, const Ranking& ranking, const Tensor& scores) {
  std::string text;
  for (size_t row = 0; row < std::min(ranking.size(), kRowsShown); ++row) {
    text += ranking.size() == 1 ? label + ":\n" : fmt::format("{}, row {}:\n", label, row);
    for (const RankedClass& best : ranking[row]) {
      text += fmt::format("  {:5.1f}%  {} ({}score {})\n", 100 * best.probability,
                          best.label ? Printable(*best.label) : fmt::format("class {}", best.index),
                          best.label ? fmt::format("class {}, ", best.index) : "", ElementText(scores, best.position));
    }
  }
  return ranking.size() > kRowsShown ? fmt::format("{}... --json prints all {} rows\n", text, ranking.size()) : text;
}

Json::Members TensorMembers(const Tensor& tensor, bool with_values) {
  const Range range = RangeOf(tensor);
  Json::Members members = {{"dtype", Name(tensor.dtype())},
                           {"shape", Json::Array(tensor.shape())},
                           {"min", range.least < 0 ? Json() : Json::Element(tensor, range.least)},
                           {"max", range.most < 0 ? Json() : Json::Element(tensor, range.most)},
                           {"nans", range.nans}};
  if (with_values) members.emplace_back("values", Json::Elements(tensor));
  return members;
}

Json::Members ValueMembers(const Value& value, bool with_values) {
  if (value.kind() == ValueKind::kTensor) return TensorMembers(value.tensor(), with_values);
  if (value.kind() == ValueKind::kNone) return {};
  if (HoldsMaps(value.kind())) {
    Json::Members members = TensorMembers(value.map_values(), with_values);
    members.emplace(members.begin(), "keys", Json::Elements(value.map_keys()));
    return members;
  }
  std::vector<Json> tensors;
  for (const Tensor& tensor : value.sequence()) tensors.push_back(Json::Object(TensorMembers(tensor, with_values)));
  return {{"sequence", Json::Array(tensors)}};
}

Json RankingJson(const Ranking& ranking, const Tensor& scores) {
  std::vector<Json> classes;
  for (size_t row = 0; row < ranking.size(); ++row) {
    for (const RankedClass& best : ranking[row]) {
      classes.push_back(Json::Object({{"row", row},
                                      {"index", best.index},
                                      {"label", best.label},
                                      {"score", Json::Element(scores, best.position)},
                                      {"probability", best.probability}}));
    }
  }
  return Json::Array(classes);
}

}  // namespace

std::string ReportText(const RunReport& report) {
  const std::string prefix = report.file ? Printable(*report.file) + ": " : "";
  std::string text;
  for (const auto& [name, value] : report.results) {
    const std::string label = prefix + Printable(name);
    if (std::ranges::count(report.printed, name) > 0) text += ValueText(label, value);
    if (report.rankings.contains(name)) text += RankingText(label, report.rankings.at(name), ElementTensors(value)[0]);
  }
  for (const SavedTensor& saved : report.saved) {
    text += fmt::format("{}{}: {} -> {}\n", prefix, saved.label, ToString(saved.type), Printable(saved.path));
  }
  return text;
}

std::string ReportJson(const RunReport& report) {
  std::vector<Json> outputs;
  for (const auto& [name, value] : report.results) {
    Json::Members members = ValueMembers(value, std::ranges::count(report.printed, name) > 0);
    members.emplace(members.begin(), "name", name);
    if (report.rankings.contains(name))
      members.emplace_back("top", RankingJson(report.rankings.at(name), ElementTensors(value)[0]));
    std::vector<std::string> files;
    for (const SavedTensor& saved : report.saved) {
      if (saved.name == name && (files.empty() || files.back() != saved.path)) files.push_back(saved.path);
    }
    members.emplace_back("files", Json::Array(files));
    outputs.push_back(Json::Object(members));
  }
  Json::Members members = {{"outputs", Json::Array(outputs)}};
  if (report.file) members.emplace(members.begin(), "file", *report.file);
  return Json::Object(members).text() + "\n";
}

}  // namespace ortlite::cli
