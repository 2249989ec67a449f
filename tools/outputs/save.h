// Writing a run's results to their files.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "ortlite/session.h"
#include "tools/formats/staged_file.h"
#include "tools/outputs/media_outputs.h"
#include "tools/outputs/read_files.h"
#include "tools/outputs/targets.h"

namespace ortlite::cli {

struct SavedTensor {
  std::string name;   // Of the output.
  std::string label;  // For people: with its index, if it is part of a sequence.
  TensorType type;
  std::string path;
};

// Files that are written, and not yet in their places.
struct StagedResults {
  std::deque<StagedFile> files;
  std::vector<SavedTensor> saved;
};

// `results` holds each of targets.tensors. In a folder or an .npz, the tensors of a sequence are called <name>.<index>,
// and the keys of maps <name>.keys. `labels` name columns of a table. No file is written if one is among `read_files`.
StagedResults Stage(const std::vector<NamedValue>& results, const Targets& targets, const MediaStyle& style,
                    const std::vector<std::string>& labels, const ReadFiles& read_files);

// Replaces all earlier files at once. The other arguments are those of Stage.
void Commit(StagedResults& staged, const std::vector<NamedValue>& results, const Targets& targets,
            const ReadFiles& read_files);

// The name of a tensor's array in an .npz: its own, unless that could lead astray a program that unpacks the file.
std::vector<std::string> ArrayNames(const std::vector<std::string>& names);

}  // namespace ortlite::cli
