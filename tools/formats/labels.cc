#include "tools/formats/labels.h"

#include <iconv.h>

#include <algorithm>
#include <optional>

#include "core/error.h"
#include "tools/formats/content.h"
#include "tools/formats/unicode.h"
#include "tools/support/json.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

// As PowerShell and Notepad write it.
std::string FromUtf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
  }
  if (left != 0) Invalid("its UTF-16 cannot be read. Save it as UTF-8");
  return text.substr(0, text.size() - room);
}

std::vector<std::string> Parse(const std::string& bytes) {
  std::string text = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff") ? FromUtf16(bytes) : bytes;
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  if (std::optional<std::vector<std::string>> labels = ParseJsonLabels(text)) return *std::move(labels);
  std::vector<std::string> labels = Split(text, text.find('\n') != std::string::npos ? "\n" : "\r");
  for (std::string& label : labels) {
    label.erase(label.find_last_not_of(" \t\r") + 1);
    label.erase(0, label.find_first_not_of(" \t"));
    if (!FromUtf8(label) || label.find('\0') != std::string::npos) {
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
    std::vector<std::string> labels = Parse(bytes);
    if (labels.empty()) Invalid("it is empty");
    return labels;
  } catch (const Error& error) {
    Invalid("cannot read labels from {}: {}", Quoted(path), error.what());
  }
}

}  // namespace ortlite::cli
