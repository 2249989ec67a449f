#include "tools/outputs.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "core/shape.h"
#include "tools/npy.h"
#include "tools/numbers.h"
#include "tools/text.h"
#include "tools/unicode.h"

namespace ortlite::cli {
namespace {

constexpr int64_t kValuesShown = 8;
constexpr size_t kTensorsShown = 8;
constexpr size_t kMaxValueWidth = 200;
constexpr size_t kMaxStemBytes = 230;  // File systems allow 255, which leaves room for suffixes.

// The start of valid UTF-8, cut between characters.
std::string Truncated(const std::string& text, size_t bytes) {
  while (bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

std::string RangeText(const Tensor& tensor) {
  if (!kRealTypes.Has(tensor.dtype()) || tensor.size() == 0) return {};
  Exact least = std::numeric_limits<Exact>::infinity();
  Exact most = -least;
  int64_t least_position = 0;
  int64_t most_position = 0;
  int64_t nans = 0;
  for (int64_t position = 0; position < tensor.size();) {
    for (const Exact value : ExactBlock(tensor, position)) {
      if (std::isnan(value)) ++nans;
      if (value <= least) std::tie(least, least_position) = std::pair(value, position);
      if (value >= most) std::tie(most, most_position) = std::pair(value, position);
      ++position;
    }
  }
  if (nans == tensor.size()) return ", all NaN";
  return fmt::format(", min {}, max {}{}", ElementText(tensor, least_position), ElementText(tensor, most_position),
                     nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

void PrintTensor(const std::string& label, const Tensor& tensor) {
  std::vector<std::string> values;
  for (int64_t position = 0; position < std::min(tensor.size(), kValuesShown); ++position) {
    const std::string text = ElementText(tensor, position);
    values.push_back(text.size() > kMaxValueWidth ? Truncated(text, kMaxValueWidth) + "..." : text);
  }
  if (tensor.size() > kValuesShown) values.emplace_back("...");
  fmt::print("{}: {}{}\n  [{}]\n", label, ToString(TypeOf(tensor)), RangeText(tensor), Join(values, ", "));
}

struct OutputTensor {
  std::string label;  // For people.
  std::string stem;   // The file's name without ".npy".
  Tensor tensor;
};

std::vector<OutputTensor> Flatten(const std::vector<NamedValue>& outputs) {
  std::vector<OutputTensor> tensors;
  std::unordered_set<std::string_view> seen;
  for (const auto& [name, value] : outputs) {
    if (!seen.insert(name).second) continue;
    if (value.kind() == ValueKind::kTensor) {
      tensors.push_back({Printable(name), name, value.tensor()});
    } else if (value.kind() == ValueKind::kNone || value.sequence().empty()) {
      Note(fmt::format("output {} is an empty {}, so it gets no file", Quoted(name),
                       value.kind() == ValueKind::kNone ? "optional" : "sequence"));
    } else {
      for (size_t index = 0; index < value.sequence().size(); ++index) {
        tensors.push_back({fmt::format("{}[{}]", Printable(name), index), fmt::format("{}.{}", name, index),
                           value.sequence()[index]});
      }
    }
  }
  return tensors;
}

// One visible file in the folder itself, under a name that is safe to list.
std::string SafeStem(std::string stem) {
  const bool printable = Printable(stem) == stem && FromUtf8(stem).has_value();
  for (char& letter : stem) {
    const bool plain_ascii = letter >= ' ' && letter <= '~';
    if (letter == '/' || letter == '\\' || (!printable && !plain_ascii)) letter = '_';
  }
  if (stem.starts_with('.')) stem[0] = '_';
  return Truncated(stem, kMaxStemBytes);
}

// Names that need no change keep their claim, wherever they stand.
void MakeStemsSafe(std::vector<OutputTensor>& tensors) {
  std::unordered_set<std::string> taken;
  std::vector<OutputTensor*> renamed;
  for (OutputTensor& output : tensors) {
    if (SafeStem(output.stem) != output.stem || !taken.insert(output.stem).second) renamed.push_back(&output);
  }
  std::unordered_map<std::string, int> repeats;
  for (OutputTensor* output : renamed) {
    const std::string base = SafeStem(output->stem);
    output->stem = base;
    while (!taken.insert(output->stem).second) output->stem = fmt::format("{}_{}", base, ++repeats[base] + 1);
  }
}

}  // namespace

void PrintSummary(const std::vector<NamedValue>& outputs) {
  for (const auto& [name, value] : outputs) {
    const std::string label = Printable(name);
    if (value.kind() == ValueKind::kTensor) {
      PrintTensor(label, value.tensor());
    } else if (value.kind() == ValueKind::kNone) {
      fmt::print("{}: an empty optional\n", label);
    } else {
      const std::vector<Tensor>& tensors = value.sequence();
      fmt::print("{}: a sequence of length {}\n", label, tensors.size());
      for (size_t index = 0; index < std::min(tensors.size(), kTensorsShown); ++index) {
        PrintTensor(fmt::format("{}[{}]", label, index), tensors[index]);
      }
      if (tensors.size() > kTensorsShown) fmt::print("...\n");
    }
  }
}

void SaveOutputs(const std::vector<NamedValue>& outputs, const std::string& folder) {
  std::vector<OutputTensor> tensors = Flatten(outputs);
  MakeStemsSafe(tensors);
  std::deque<StagedFile> files;
  std::string listing;
  for (const auto& [label, stem, tensor] : tensors) {
    const DType stored = NpyStorageType(tensor.dtype());
    if (stored != tensor.dtype()) {
      Note(fmt::format("output {}: .npy has no {}, so the same values are saved as {}", label, Name(tensor.dtype()),
                       Name(stored)));
    }
    const std::string path = (std::filesystem::path(folder) / (stem + ".npy")).string();
    StagedFile& file = files.emplace_back(path);
    WriteNpy(tensor, file);
    file.Close();
    listing += fmt::format("{}: {} -> {}\n", label, ToString(TypeOf(tensor)), Printable(path));
  }
  for (StagedFile& file : files) file.Commit();
  fmt::print("{}", listing);
}

}  // namespace ortlite::cli
