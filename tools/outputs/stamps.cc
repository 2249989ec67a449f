#include "tools/outputs/stamps.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <string_view>

#include "core/error.h"
#include "core/system/files.h"
#include "tools/formats/content.h"
#include "tools/formats/file_system.h"
#include "tools/formats/staged_file.h"
#include "tools/outputs/read_files.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"

namespace ortlite::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAttribute = "user.ortlite.stamp";

// These change no file's content, or name files that count by their own. Any flag that is not listed counts.
constexpr std::array kNeutralFlags = {"MODEL",           "INPUT",        "--input",        "--plugin",
                                      "--output",        "--output-dir", "--resume",       "--json",
                                      "--top",           "--labels",     "--threads",      "--timeout",
                                      "--verbose",       "--mmap",       "--no-fallback",  "--rank-limit",
                                      "--nesting-limit", "--node-limit", "--memory-limit", "--gpu-memory-limit",
                                      "--device-id"};

// It tells accidents apart, and is no defence against forgery.
class Digest {
 public:
  void Add(std::string_view bytes) {
    constexpr std::hash<std::string_view> kHash;
    text_ = fmt::format("{:x}", kHash(fmt::format("{} {:x}", text_, kHash(bytes))));
  }

  void AddFile(const std::string& path) {
    constexpr int64_t kBlockBytes = 1 << 18;
    const InputFile file(path);
    Add(fmt::format("a file of {} bytes", file.size()));
    std::string block;
    for (int64_t offset = 0; offset < file.size(); offset += kBlockBytes) {
      CheckInterruption();
      block.resize(std::min(kBlockBytes, file.size() - offset));
      file.Read(offset, std::ssize(block), block.data());
      Add(block);
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// The size is part of it because a power cut can leave a file short.
std::string StampFor(const FileTarget& file, const std::string& run_digest) {
  Digest digest;
  digest.Add(fmt::format("{} {} {}", run_digest, static_cast<int>(file.format), FileBytes(file.path)));
  for (const std::string& tensor : file.tensors) digest.Add(tensor);
  return digest.text();
}

// Names may be too long to take a prefix, so it is named by a digest.
std::string SidecarPath(const std::string& path) {
  const fs::path destination = ToPath(Destination(path));
  Digest name;
  name.Add(destination.filename().string());
  return (destination.parent_path() / fmt::format(".ortlite-{}.stamp", name.text())).string();
}

// An attribute goes away when its file is replaced. A sidecar stays, so it says which file it means.
std::string SidecarText(const std::string& path, const std::string& stamp) {
  return fmt::format("{} {}\n", stamp, ModificationTime(path));
}

}  // namespace

std::string CommandDigest(const Arguments& arguments, const ModelProperties& properties) {
  Digest digest;
  digest.Add(Version());
  for (const std::string& path : ModelFiles(arguments.model_path, properties)) digest.AddFile(path);
  for (const std::string& path : arguments.plugins) digest.AddFile(path);
  // Labels name the columns of a table.
  if (arguments.outputs.labels && std::ranges::any_of(arguments.outputs.words, IsTable, FormatOf))
    digest.AddFile(*arguments.outputs.labels);
  for (const auto& [name, value] : arguments.typed_flags) {
    if (std::ranges::count(kNeutralFlags, name) == 0) digest.Add(fmt::format("{}={}", name, value));
  }
  // The limits decide how large `--tile auto` makes the tiles.
  const ModelOptions& options = arguments.model_options;
  if (arguments.tiles.tile == Shape()) digest.Add(fmt::format("{} {}", options.memory_limit, options.gpu_memory_limit));
  return digest.text();
}

std::string RunDigest(const std::string& command_digest, const std::vector<InputWord>& words) {
  Digest digest;
  digest.Add(command_digest);
  for (const InputWord& word : words) {
    digest.Add(word.input ? std::to_string(*word.input) : "");
    Exists(word.text) ? digest.AddFile(word.text) : digest.Add(word.text);
  }
  return digest.text();
}

void Stamp(const Targets& targets, const std::string& run_digest) {
  for (const FileTarget& file : targets.KnownFiles()) {
    if (!Exists(file.path)) continue;
    const std::string stamp = StampFor(file, run_digest);
    if (WriteAttribute(file.path, kAttribute, stamp)) continue;
    StagedFile sidecar(SidecarPath(file.path));
    sidecar.Write(SidecarText(file.path, stamp));
    sidecar.Commit();
  }
}

bool AreStamped(const Targets& targets, const std::string& run_digest) {
  return std::ranges::all_of(targets.KnownFiles(), [&](const FileTarget& file) {
    if (std::error_code ignored; KindOf(file.path, ignored) != EntryKind::kRegular) return false;
    const std::string stamp = StampFor(file, run_digest);
    if (ReadAttribute(file.path, kAttribute) == stamp) return true;
    const std::string sidecar = SidecarPath(file.path);
    return Exists(sidecar) && ReadFile(sidecar) == SidecarText(file.path, stamp);
  });
}

}  // namespace ortlite::cli
