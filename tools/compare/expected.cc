#include "tools/compare/expected.h"

#include <algorithm>

#include "core/error.h"
#include "core/system/files.h"
#include "tools/formats/content.h"
#include "tools/formats/media_files.h"
#include "tools/formats/npy.h"
#include "tools/inputs/inputs.h"
#include "tools/outputs/save.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/paths.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

class Collector {
 public:
  explicit Collector(const Outline& outline) : outputs_(NamesOf(outline.outputs)), names_(TensorNames(outline)) {
    for (const ValueInfo& input : outline.inputs) std::erase(names_, input.name);
    std::erase_if(names_, [&](const std::string& name) { return std::ranges::count(outputs_, name) > 0; });
    names_.insert(names_.begin(), outputs_.begin(), outputs_.end());
  }

  void Add(const std::string& word) {
    const std::optional<size_t> length = NameLength(word, names_);
    if (const size_t equals = word.find('='); !length && equals != std::string::npos && !Exists(word)) {
      Invalid("the model computes no tensor {}.{}", Quoted(word.substr(0, equals)),
              Suggestion(word.substr(0, equals), names_));
    }
    const std::string path = length ? word.substr(*length + 1) : word;
    if (!length && IsFolder(path)) return AddFolder(path);
    const Content content = ContentOf(InputFile(path));
    if (content == Content::kPicture || content == Content::kSound || content == Content::kText)
      Invalid("--expect takes .npy, .npz and .pb files, and {} is none", Quoted(path));
    if (length) {
      const std::string name = word.substr(0, *length);
      const std::vector<std::string> arrays = content == Content::kZip ? NpzNames(path) : std::vector<std::string>();
      found.push_back(
          {name, {path, arrays.empty() ? std::nullopt : std::optional(arrays.size() == 1 ? arrays[0] : name)}});
    } else if (content == Content::kZip) {
      AddArchive(path);
    } else {
      AddNext({path});
    }
  }

  std::vector<Expectation> found;

 private:
  void AddNext(Source source) {
    if (next_ == outputs_.size())
      Invalid("no output is left for {}. Name its tensor, as NAME=FILE", Quoted(source.text));
    found.push_back({outputs_[next_++], std::move(source)});
  }

  void AddArchive(const std::string& path) {
    const std::vector<std::string> known = ArrayNames(names_);
    const std::vector<std::string> arrays = NpzNames(path);
    for (const std::string& array : arrays) {
      if (const size_t index = std::ranges::find(known, array) - known.begin(); index < known.size()) {
        found.push_back({names_[index], {path, array}});
      } else if (array.ends_with(kKeysSuffix) &&
                 std::ranges::count(arrays, array.substr(0, array.size() - kKeysSuffix.size())) > 0) {
        continue;  // It is read with its values.
      } else if (arrays.size() == 1 || array == fmt::format("arr_{}", next_)) {
        AddNext({path, array});
      } else {
        Invalid("{} holds {}, but the model computes no such tensor.{}", Quoted(path), Quoted(array),
                Suggestion(array, names_));
      }
    }
  }

  void AddFolder(const std::string& folder) {
    const size_t before = found.size();
    const std::vector<std::string> stems = SafeStems(names_);
    for (size_t index = 0; index < names_.size(); ++index) {
      const std::string named = fmt::format("{}/{}.npy", folder, stems[index]);
      const std::string numbered = fmt::format("{}/output_{}.pb", folder, index);
      if (Exists(named) || (index < outputs_.size() && Exists(numbered))) {
        found.push_back({names_[index], {Exists(named) ? named : numbered}});
      } else if (index < outputs_.size()) {
        Note(fmt::format("{} has no file for output {}", Quoted(folder), Quoted(names_[index])));
      }
    }
    if (found.size() == before) Invalid("{} holds no <tensor's name>.npy and no output_0.pb", Quoted(folder));
  }

  std::vector<std::string> outputs_;
  std::vector<std::string> names_;  // The outputs, and then all other tensors but the inputs.
  size_t next_ = 0;
};

// Those that `run` saves beside the values of maps.
std::optional<Tensor> StoredKeys(const Source& values) {
  if (values.array) {
    const std::string array = *values.array + std::string(kKeysSuffix);
    if (std::ranges::count(NpzNames(values.text), array) == 0) return std::nullopt;
    return ReadNpz(values.text, array, DType::kUndefined);
  }
  const std::string path = fmt::format("{}{}.npy", ToPath(values.text).replace_extension().string(), kKeysSuffix);
  return Exists(path) ? std::optional(ReadNpy(InputFile(path), DType::kUndefined)) : std::nullopt;
}

Tensor InTypeOf(const Value& got, const Tensor& tensor, const std::string& name) {
  if (tensor.dtype() == got.dtype()) return tensor;
  const bool floats = kFloatTypes.Has(tensor.dtype()) && kFloatTypes.Has(got.dtype());
  if (!floats && tensor.dtype() != NpyStorageType(got.dtype())) return tensor;
  Note(fmt::format("the expected {} is {}, and is compared as {}", Quoted(name), Name(tensor.dtype()),
                   Name(got.dtype())));
  return ConvertTensor(tensor, got.dtype());
}

}  // namespace

std::vector<Expectation> FindExpectations(const std::vector<std::string>& words, const Outline& outline) {
  Collector collector(outline);
  for (const std::string& word : words) collector.Add(word);
  return collector.found;
}

Value ReadExpected(const Expectation& expectation, const Value& got) {
  const bool none = got.kind() == ValueKind::kNone;
  const ValueInfo declared = {.name = expectation.tensor,
                              .kind = none ? ValueKind::kTensor : got.kind(),
                              .optional = none,
                              .dtype = got.dtype(),
                              .key_dtype = HoldsMaps(got.kind()) ? got.map_keys().dtype() : DType::kUndefined};
  Value value = ReadStoredValue(expectation.source, declared);
  if (value.kind() != ValueKind::kTensor) return value;
  const Tensor tensor = InTypeOf(got, value.tensor(), expectation.tensor);
  if (!HoldsMaps(got.kind())) return tensor;
  try {
    return MapsFrom(StoredKeys(expectation.source).value_or(got.map_keys()), tensor);
  } catch (const Error& error) {
    Fail(error.kind(), "the expected {} is not {}: {}", Quoted(expectation.tensor), KindText(got), error.what());
  }
}

}  // namespace ortlite::cli
