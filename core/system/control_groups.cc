#include "core/system/control_groups.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <vector>

namespace ortlite {
namespace {

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (true) {
    const size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

bool Lists(std::string_view list, std::string_view name) { return std::ranges::count(Split(list, ','), name) > 0; }

// 0 for a word such as "max".
int64_t Number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The table of mounts writes a space as \040.
std::string Unescaped(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    char letter = field[at];
    if (letter == '\\' && at + 3 < field.size()) {
      std::from_chars(field.data() + at + 1, field.data() + at + 4, letter, 8);
      at += 3;
    }
    text += letter;
  }
  return text;
}

struct Group {
  bool version2 = false;
  std::string path;
};

// Lines are "id:controllers:path". A controller is in version 2 unless a line of version 1 names it.
std::optional<Group> FindGroup(std::string_view memberships, std::string_view controller) {
  std::optional<Group> group;
  for (const std::string_view line : Split(memberships, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() < 3) continue;
    const std::string path(line.substr(fields[0].size() + fields[1].size() + 2));
    if (Lists(fields[1], controller)) return Group{false, path};
    if (fields[1].empty()) group = Group{true, path};
  }
  return group;
}

// The folders of the group and of those above it, as far as they are mounted.
std::vector<std::string> FoldersOf(const Group& group, std::string_view mounts, std::string_view controller) {
  std::vector<std::string> folders;
  // Lines are "id parent device root place options ... - type source options".
  for (const std::string_view line : Split(mounts, '\n')) {
    if (line.find(group.version2 ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 5 || (!group.version2 && !Lists(fields.back(), controller))) continue;
    // A container sees only the part of the tree from `root` down.
    const std::string root = fields[3] == "/" ? "" : Unescaped(fields[3]);
    std::string folder = Unescaped(fields[4]);
    folders.push_back(folder);
    if (!group.path.starts_with(root + '/')) continue;
    for (const std::string_view name : Split(std::string_view(group.path).substr(root.size() + 1), '/')) {
      if (name.empty() || name == "..") break;
      folders.push_back(folder.append("/").append(name));
    }
  }
  return folders;
}

// `limit_in` gives 0 or less for a folder without a limit.
std::optional<int64_t> Tightest(SystemFileReader read, std::string_view controller,
                                FunctionRef<int64_t(const std::string& folder, bool version2)> limit_in) {
  const std::optional<Group> group = FindGroup(read("/proc/self/cgroup"), controller);
  if (!group) return std::nullopt;
  std::optional<int64_t> tightest;
  for (const std::string& folder : FoldersOf(*group, read("/proc/self/mountinfo"), controller)) {
    const int64_t limit = limit_in(folder, group->version2);
    if (limit > 0) tightest = std::min(limit, tightest.value_or(limit));
  }
  return tightest;
}

}  // namespace

std::optional<int64_t> ControlGroupCores(SystemFileReader read) {
  return Tightest(read, "cpu", [&](const std::string& folder, bool version2) -> int64_t {
    const std::string text = read(folder + (version2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
    const int64_t quota = Number(text);
    if (quota <= 0) return 0;
    const int64_t period = version2 ? Number(Split(text, ' ').back()) : Number(read(folder + "/cpu.cfs_period_us"));
    return period > 0 ? (quota - 1) / period + 1 : 0;
  });
}

std::optional<int64_t> ControlGroupMemoryBytes(SystemFileReader read) {
  return Tightest(read, "memory", [&](const std::string& folder, bool version2) {
    return Number(read(folder + (version2 ? "/memory.max" : "/memory.limit_in_bytes")));
  });
}

}  // namespace ortlite
