#include "tools/formats/labels.h"

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "core/unicode.h"
#include "tools/formats/content.h"
#include "tools/formats/text_file.h"
#include "tools/support/json.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

std::vector<std::string> Parse(const std::string& text) {
  if (std::optional<std::vector<std::string>> labels = ParseJsonLabels(text)) return *std::move(labels);
  std::vector<std::string> labels = Split(text, text.find('\n') != std::string::npos ? "\n" : "\r");
  for (std::string& label : labels) {
    label.erase(label.find_last_not_of(" \t\r") + 1);
    label.erase(0, label.find_first_not_of(" \t"));
    if (!IsUtf8(label) || label.find('\0') != std::string::npos) {
      Invalid("line {} is not UTF-8 text. Save the file as UTF-8", &label - labels.data() + 1);
    }
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

}  // namespace

std::vector<std::string> ReadLabels(const std::string& path) {
  const std::string bytes = ReadFile(path);
  try {
    std::vector<std::string> labels = Parse(DecodeText(bytes));
    if (labels.empty()) Invalid("it is empty");
    return labels;
  } catch (const Error& error) {
    Invalid("cannot read labels from {}: {}", Quoted(path), error.what());
  }
}

}  // namespace ortlite::cli
