// Which tensors a run must return, and which files they go to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ortlite/value.h"
#include "tools/outputs/options.h"

namespace ortlite::cli {

enum class FileFormat : uint8_t { kNpy, kNpz, kPng, kJpeg, kWav, kCsv, kTsv };

inline bool IsTable(std::optional<FileFormat> format) {
  return format == FileFormat::kCsv || format == FileFormat::kTsv;
}

// By the extension.
std::optional<FileFormat> FormatOf(const std::string& path);

struct FileTarget {
  std::string path;
  FileFormat format = FileFormat::kNpy;
  std::vector<std::string> tensors;  // Several only in an .npz or a table.
};

struct Targets {
  // With the placeholder filled in, and the folder one level deeper.
  Targets ForJob(const std::string& name) const;

  // Every file that is known before the run. A sequence is represented by its first.
  std::vector<FileTarget> KnownFiles() const;

  std::vector<std::string> tensors;  // All that the run must return, each once.
  std::vector<FileTarget> files;
  std::optional<std::string> folder;  // It gets a .npy file for each of `model_outputs`.
  std::vector<ValueInfo> model_outputs;
  std::vector<std::string> printed;
};

// The names of other tensors than the outputs are looked up in the model's file.
Targets ChooseTargets(const OutputOptions& options, const std::vector<ValueInfo>& outputs,
                      const std::string& model_path);

// Throws if two of the paths lead to one file.
void RefuseSharedFiles(const std::vector<std::string>& paths);

// Makes the folders, and throws now what writing would throw after a long run.
void PrepareTargets(const Targets& targets);

// Names of visible files in one folder, safe to list and all different. Those that need no change keep their claim.
std::vector<std::string> SafeStems(std::vector<std::string> names);

}  // namespace ortlite::cli
