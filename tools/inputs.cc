#include "tools/inputs.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

#include "core/error.h"
#include "core/platform.h"
#include "ortlite/proto_file.h"
#include "tools/conform.h"
#include "tools/npy.h"
#include "tools/text.h"

namespace ortlite::cli {
namespace {

// For each declared input, its file.
using Paths = std::vector<std::optional<std::string>>;

std::string ListInputs(const std::vector<ValueInfo>& declared) {
  std::string text;
  for (const ValueInfo& input : declared) {
    if (!input.has_default) text += fmt::format("\n  {}: {}", Printable(input.name), DescribeType(input));
  }
  return text.empty() ? "The model needs no inputs." : "The model takes:" + text;
}

// Names and paths may both hold "=", so the longest name that fits wins.
std::optional<size_t> NamedInput(const std::string& argument, const std::vector<ValueInfo>& declared) {
  for (size_t equals = argument.rfind('='); equals != std::string::npos && equals > 0;
       equals = argument.rfind('=', equals - 1)) {
    const auto found = std::ranges::find(declared, argument.substr(0, equals), &ValueInfo::name);
    if (found != declared.end()) return found - declared.begin();
  }
  std::error_code ignored;
  if (const size_t equals = argument.find('=');
      equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    Invalid("there is no input {}. {}", Quoted(argument.substr(0, equals)), ListInputs(declared));
  }
  return std::nullopt;
}

Paths AssignPaths(const std::vector<std::string>& arguments, const std::vector<ValueInfo>& declared) {
  Paths paths(declared.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const std::optional<size_t> index = NamedInput(argument, declared);
    if (!index) {
      unnamed.push_back(argument);
      continue;
    }
    if (paths[*index]) Invalid("input {} is given twice", Quoted(declared[*index].name));
    paths[*index] = argument.substr(declared[*index].name.size() + 1);
  }

  auto next = unnamed.begin();
  std::vector<std::string> missing;
  for (size_t index = 0; index < declared.size(); ++index) {
    if (paths[index] || declared[index].has_default) continue;
    if (next != unnamed.end()) {
      paths[index] = *next++;
    } else if (!declared[index].optional) {
      missing.push_back(Quoted(declared[index].name));
    }
  }
  if (next != unnamed.end()) Invalid("no input is left for the file {}. {}", Quoted(*next), ListInputs(declared));
  if (!missing.empty()) {
    Invalid("missing input {}: pass --input NAME=FILE. {}", Join(missing, ", "), ListInputs(declared));
  }
  return paths;
}

// What to do with a format that people try as an input, or nothing.
std::string_view ForeignFormat(std::string_view head) {
  if (head.starts_with("PK\x03\x04")) return "a zip archive, such as an .npz or a PyTorch file";
  if (head.starts_with("\x89PNG") || head.starts_with("\xff\xd8\xff")) return "an image";
  if (head.starts_with("RIFF") || head.starts_with("fLaC") || head.starts_with("OggS")) return "a media file";
  if (head.starts_with("\x1f\x8b")) return "compressed with gzip";
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) return "a Python pickle";
  return {};
}

Value ReadValue(const std::string& path, const ValueInfo& declared) {
  const InputFile file(path);
  // An empty sequence or optional can be a message of no bytes.
  if (file.size() == 0 && declared.kind == ValueKind::kTensor && !declared.optional) {
    Invalid("{} is empty", Quoted(path));
  }
  std::string head(std::min<int64_t>(file.size(), 8), '\0');
  file.Read(0, static_cast<int64_t>(head.size()), head.data());
  if (head.starts_with(kNpyMagic)) {
    if (declared.kind == ValueKind::kSequence) {
      Invalid("input {} is a sequence, which a .npy file cannot hold. Pass a SequenceProto .pb file",
              Quoted(declared.name));
    }
    return ReadNpy(file, declared.dtype);
  }
  if (const std::string_view format = ForeignFormat(head); !format.empty()) {
    Invalid("{} is {}. Load it, and save each input with numpy.save", Quoted(path), format);
  }
  try {
    return ReadValueProto(path, declared);
  } catch (const Error& error) {
    Fail(error.kind(), "input {} is no .npy file, and no readable .pb file: {}", Quoted(declared.name), error.what());
  }
}

}  // namespace

std::vector<NamedValue> ReadInputs(const std::vector<std::string>& arguments, const std::vector<ValueInfo>& declared) {
  const Paths paths = AssignPaths(arguments, declared);
  std::vector<NamedValue> inputs;
  for (size_t index = 0; index < declared.size(); ++index) {
    const ValueInfo& input = declared[index];
    const std::optional<std::string>& path = paths[index];
    if (!path && input.has_default) continue;
    Value value = path ? ReadValue(*path, input) : Value();
    if (value.kind() == ValueKind::kTensor) value = Conform(value.tensor(), input);
    inputs.push_back({input.name, std::move(value)});
  }
  return inputs;
}

}  // namespace ortlite::cli
