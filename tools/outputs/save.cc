#include "tools/outputs/save.h"

#include <algorithm>
#include <unordered_set>

#include "core/error.h"
#include "core/system/files.h"
#include "core/tensor/shape.h"
#include "tools/formats/npy.h"
#include "tools/inputs/sources.h"
#include "tools/outputs/table_output.h"
#include "tools/support/maps.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"

namespace ortlite::cli {
namespace {

struct Piece {
  std::string name;
  std::string label;
  std::string stem;
  Tensor tensor;
};

struct PlannedFile {
  std::string path;
  FileFormat format = FileFormat::kNpy;
  std::vector<Piece> pieces;
  std::vector<NamedValue> outputs;  // Of a table.
};

// The keys of maps are pieces only where arrays go by name.
std::vector<Piece> Flatten(const std::vector<NamedValue>& results, const std::vector<std::string>& names,
                           bool with_keys) {
  std::vector<Piece> pieces;
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) continue;
    const Value& value = std::ranges::find(results, name, &NamedValue::name)->value;
    if (value.kind() == ValueKind::kTensor) {
      pieces.push_back({name, Printable(name), name, value.tensor()});
    } else if (HoldsMaps(value.kind())) {
      pieces.push_back({name, Printable(name), name, value.map_values()});
      const std::string stem = name + std::string(kKeysSuffix);
      if (with_keys) pieces.push_back({name, Printable(stem), stem, value.map_keys()});
    } else if (value.kind() == ValueKind::kNone || value.sequence().empty()) {
      Note(fmt::format("output {} is an empty {}, so it gets no file", Quoted(name),
                       value.kind() == ValueKind::kNone ? "optional" : "sequence"));
    } else {
      for (size_t index = 0; index < value.sequence().size(); ++index) {
        pieces.push_back({name, fmt::format("{}[{}]", Printable(name), index), fmt::format("{}.{}", name, index),
                          value.sequence()[index]});
      }
    }
  }
  return pieces;
}

std::vector<std::string> StemsOf(const std::vector<Piece>& pieces) {
  std::vector<std::string> stems(pieces.size());
  std::ranges::transform(pieces, stems.begin(), &Piece::stem);
  return stems;
}

const Tensor& ForNpy(const Piece& piece) {
  const DType dtype = piece.tensor.dtype();
  if (NpyStorageType(dtype) != dtype) {
    Note(fmt::format("output {}: .npy has no {}, so the same values are saved as {}", piece.label, Name(dtype),
                     Name(NpyStorageType(dtype))));
  }
  return piece.tensor;
}

void Write(const std::vector<Piece>& pieces, FileFormat format, const MediaStyle& style, StagedFile& file) {
  if (format == FileFormat::kNpz) {
    std::vector<std::pair<std::string, Tensor>> arrays;
    for (const std::string& name : ArrayNames(StemsOf(pieces)))
      arrays.emplace_back(name, ForNpy(pieces[arrays.size()]));
    return WriteNpz(arrays, file);
  }
  if (pieces.size() != 1)
    Invalid("{} can hold one tensor, but its output has {}. Save it as .npz", Quoted(file.path()), pieces.size());
  const Piece& piece = pieces[0];
  if (format == FileFormat::kNpy) return WriteNpy(ForNpy(piece), file);
  if (format == FileFormat::kWav) return WriteWav(ToSound(piece.name, piece.tensor, style), file);
  const bool jpeg = format == FileFormat::kJpeg;
  (jpeg ? WriteJpeg : WritePng)(ToPicture(piece.name, piece.tensor, style, jpeg), file);
}

std::string PathIn(const std::string& folder, const std::string& stem) {
  return (ToPath(folder) / ToPath(stem + ".npy")).string();
}

std::vector<PlannedFile> PlanFiles(const std::vector<NamedValue>& results, const Targets& targets) {
  std::vector<PlannedFile> planned;
  planned.reserve(targets.files.size());
  for (const FileTarget& file : targets.files) {
    PlannedFile& plan = planned.emplace_back(
        PlannedFile{file.path, file.format, Flatten(results, file.tensors, file.format == FileFormat::kNpz)});
    for (const std::string& name : file.tensors) {
      const NamedValue& output = *std::ranges::find(results, name, &NamedValue::name);
      if (IsTable(file.format)) {
        plan.outputs.push_back(output);
      } else if (HoldsMaps(output.value.kind()) && file.format != FileFormat::kNpz) {
        Note(fmt::format("output {} holds maps, whose values are saved without the keys. A .csv or .npz has both",
                         Quoted(name)));
      }
    }
  }
  if (!targets.folder) return planned;
  const std::vector<Piece> pieces = Flatten(results, NamesOf(targets.model_outputs), /*with_keys=*/true);
  const std::vector<std::string> stems = SafeStems(StemsOf(pieces));
  for (size_t index = 0; index < pieces.size(); ++index)
    planned.push_back({PathIn(*targets.folder, stems[index]), FileFormat::kNpy, {pieces[index]}});
  return planned;
}

// The rest of an earlier and longer sequence, and the file of an optional that is now empty, would pass for results.
void RemoveLeftovers(const std::vector<NamedValue>& results, const Targets& targets,
                     const std::deque<StagedFile>& written, const ReadFiles& read_files) {
  const auto remove = [&](const std::string& name) {
    const std::string path = PathIn(*targets.folder, SafeStems({name})[0]);
    if (!Exists(path) || IsFolder(path) || read_files.Contains(path)) return false;
    const auto identity = [](const StagedFile& file) { return IdentityOf(file.path()); };
    if (std::ranges::count(written, IdentityOf(path), identity) > 0) return false;
    if (const std::error_code error = RemoveAll(path))
      Fail(ErrorKind::kIo, "cannot remove the earlier result {}: {}", Quoted(path), error.message());
    Note(fmt::format("removed the earlier result {}, for which this run has no tensor", Quoted(path)));
    return true;
  };
  for (const ValueInfo& output : targets.model_outputs) {
    const Value& value = std::ranges::find(results, output.name, &NamedValue::name)->value;
    if (value.kind() == ValueKind::kTensor || HoldsMaps(value.kind())) continue;
    if (value.kind() == ValueKind::kNone) remove(output.name);
    size_t index = value.kind() == ValueKind::kNone ? 0 : value.sequence().size();
    while (remove(fmt::format("{}.{}", output.name, index))) ++index;
  }
}

}  // namespace

std::vector<std::string> ArrayNames(const std::vector<std::string>& names) {
  std::vector<std::string> arrays = SafeStems(names);
  std::unordered_set<std::string> taken(arrays.begin(), arrays.end());
  for (size_t index = 0; index < names.size(); ++index) {
    const std::string& name = names[index];
    const bool harmless = name.find("..") == std::string::npos && Printable(name) == name && name.size() < 1000;
    if (harmless && taken.insert(name).second) arrays[index] = name;
  }
  return arrays;
}

StagedResults Stage(const std::vector<NamedValue>& results, const Targets& targets, const MediaStyle& style,
                    const std::vector<std::string>& labels, const ReadFiles& read_files) {
  // Only now is it known how many files a sequence needs.
  const std::vector<PlannedFile> planned = PlanFiles(results, targets);
  std::vector<std::string> paths(planned.size());
  std::ranges::transform(planned, paths.begin(), &PlannedFile::path);
  for (const std::string& path : paths) read_files.RefuseOverwriting(path);
  RefuseSharedFiles(paths);

  StagedResults staged;
  for (const auto& [path, format, pieces, outputs] : planned) {
    CreateFolderFor(path);
    StagedFile& file = staged.files.emplace_back(path);
    if (IsTable(format)) {
      WriteTable(outputs, labels, format == FileFormat::kTsv ? '\t' : ',', file);
    } else {
      Write(pieces, format, style, file);
    }
    file.Close();
    for (const Piece& piece : pieces) staged.saved.push_back({piece.name, piece.label, TypeOf(piece.tensor), path});
  }
  return staged;
}

void Commit(StagedResults& staged, const std::vector<NamedValue>& results, const Targets& targets,
            const ReadFiles& read_files) {
  CheckInterruption();
  StagedFile::CommitAll(staged.files);
  if (targets.folder) RemoveLeftovers(results, targets, staged.files, read_files);
}

}  // namespace ortlite::cli
