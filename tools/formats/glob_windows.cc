// Windows leaves patterns to each program, and its own matching also looks at short names, so that *.jpe finds a.jpeg.
#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "core/system/windows_text.h"
#include "core/unicode.h"
#include "tools/formats/file_system.h"
#include "tools/support/paths.h"

namespace ortlite::cli {
namespace {

constexpr const char* kSeparators = "/\\";

// `set` is what stands between the brackets of [a-cx] or [!a-cx].
bool IsInSet(std::u32string_view set, char32_t letter) {
  const bool negated = set.starts_with(U'!') || set.starts_with(U'^');
  for (size_t at = negated ? 1 : 0; at < set.size(); ++at) {
    const char32_t first = set[at];
    if (at + 2 < set.size() && set[at + 1] == U'-') at += 2;
    if (letter >= first && letter <= set[at]) return !negated;
  }
  return negated;
}

// A bracket also matches itself, since names such as "photos [2024]" are common, and no character is free to escape it.
bool Matches(std::u32string_view pattern, std::u32string_view name) {
  // fits[p][n]: whether the pattern from p on matches the name from n on.
  std::vector fits(pattern.size() + 1, std::vector<bool>(name.size() + 1));
  fits[pattern.size()][name.size()] = true;
  for (size_t p = pattern.size(); p-- > 0;) {
    const size_t close = pattern[p] == U'[' ? pattern.find(U']', p + 2) : std::u32string_view::npos;
    fits[p][name.size()] = pattern[p] == U'*' && fits[p + 1][name.size()];
    for (size_t n = name.size(); n-- > 0;) {
      if (pattern[p] == U'*') {
        fits[p][n] = fits[p + 1][n] || fits[p][n + 1];
      } else {
        const bool as_set = close != std::u32string_view::npos && fits[close + 1][n + 1] &&
                            IsInSet(pattern.substr(p + 1, close - p - 1), name[n]);
        fits[p][n] = as_set || ((pattern[p] == U'?' || pattern[p] == name[n]) && fits[p + 1][n + 1]);
      }
    }
  }
  return fits[0][0];
}

std::u32string Letters(const std::string& name) { return FromUtf8(NameKey(name)).value_or(U""); }

// The first `settled` bytes of the pattern are meant as they stand.
void Collect(const std::string& pattern, size_t settled, std::vector<std::string>& paths) {
  const size_t wildcard = pattern.find_first_of("*?[", settled);
  if (wildcard == std::string::npos) {
    if (Exists(pattern)) paths.push_back(pattern);
    return;
  }
  const size_t begin = pattern.find_last_of("/\\:", wildcard) + 1;
  const size_t end = std::min(pattern.find_first_of(kSeparators, wildcard), pattern.size());
  const std::string folder = pattern.substr(0, begin);
  const std::u32string part = Letters(pattern.substr(begin, end - begin));
  std::error_code ignored;
  for (const auto& [name, is_hidden] : ListFolder(folder.empty() ? "." : folder, ignored)) {
    const bool is_wanted = !is_hidden || part.starts_with(U'.') || part == Letters(name);
    if (is_wanted && Matches(part, Letters(name)))
      Collect(folder + name + pattern.substr(end), begin + name.size(), paths);
  }
}

}  // namespace

std::vector<std::string> Glob(const std::string& pattern) {
  std::vector<std::string> paths;
  const wchar_t* home = _wgetenv(L"USERPROFILE");
  if (home != nullptr && pattern.starts_with('~') && pattern.find_first_of(kSeparators) == 1) {
    Collect(Utf8(home) + pattern.substr(1), Utf8(home).size(), paths);
  } else {
    constexpr std::string_view kVerbatim = R"(\\?\)";
    Collect(pattern, pattern.starts_with(kVerbatim) ? kVerbatim.size() : 0, paths);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace ortlite::cli
