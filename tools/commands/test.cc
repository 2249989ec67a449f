// `ortlite test`: a case is a folder with a model and test_data_set_*/{input,output}_<number>.pb.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/system/files.h"
#include "runtime/onnx/proto_file.h"
#include "tools/commands/commands.h"
#include "tools/support/difference.h"
#include "tools/support/json.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

namespace fs = std::filesystem;

struct Case {
  fs::path folder;
  std::vector<fs::path> models;
  std::vector<fs::path> data_sets;
};

// `ancestors` holds real paths, so that a link to a folder is followed but a loop of links is not.
void FindCases(const fs::path& folder, std::vector<fs::path>& ancestors, std::vector<Case>& cases) {
  const fs::path real = ToPath(Destination(folder.string()));
  if (std::ranges::find(ancestors, real) != ancestors.end()) return;
  std::error_code error;
  std::vector<fs::path> entries;
  for (const FolderEntry& entry : ListFolder(folder.string(), error)) entries.push_back(folder / ToPath(entry.name));
  if (error) Fail(ErrorKind::kIo, "cannot list {}: {}", Quoted(folder.string()), error.message());
  std::sort(entries.begin(), entries.end());

  Case found{.folder = folder};
  for (const fs::path& path : entries) {
    if (path.extension() == ".onnx") found.models.push_back(path);
    if (path.filename().string().starts_with("test_data_set") && IsFolder(path.string()))
      found.data_sets.push_back(path);
  }
  if (!found.data_sets.empty()) {
    cases.push_back(std::move(found));
    return;
  }
  ancestors.push_back(real);
  for (const fs::path& path : entries) {
    if (IsFolder(path.string())) FindCases(path, ancestors, cases);
  }
  ancestors.pop_back();
}

std::vector<Case> FindCases(const std::vector<std::string>& folders) {
  std::vector<Case> cases;
  for (const std::string& folder : folders) {
    if (!IsFolder(folder)) Fail(ErrorKind::kIo, "{} is not a folder", Quoted(folder));
    const size_t before = cases.size();
    std::vector<fs::path> ancestors;
    FindCases(ToPath(folder), ancestors, cases);
    if (cases.size() == before) {
      Invalid("{} holds no test case: a folder with model.onnx and test_data_set_0/output_0.pb", Quoted(folder));
    }
  }
  return cases;
}

std::string NameOf(const Case& test) {
  const fs::path folder = ToPath(AbsolutePath(test.folder.string())).lexically_normal();
  return (folder.has_filename() ? folder : folder.parent_path()).filename().string();
}

fs::path ModelOf(const Case& test) {
  fs::path usual = test.folder / "model.onnx";
  if (test.models.size() == 1) return test.models.front();
  if (!Exists(usual.string())) Invalid("the case has {} .onnx files, and none is model.onnx", test.models.size());
  return usual;
}

Tolerance ToleranceOf(const Case& test, const Arguments& arguments) {
  Tolerance tolerance;
  if (const fs::path path = test.folder / "data.json"; Exists(path.string())) {
    tolerance.relative = ReadJsonNumber(path.string(), "rtol").value_or(tolerance.relative);
    tolerance.absolute = ReadJsonNumber(path.string(), "atol").value_or(tolerance.absolute);
  }
  return {arguments.rtol.value_or(tolerance.relative), arguments.atol.value_or(tolerance.absolute)};
}

std::vector<std::string> NumberedFiles(const fs::path& folder, std::string_view stem) {
  std::vector<std::string> paths;
  for (;;) {
    const fs::path path = folder / fmt::format("{}_{}.pb", stem, paths.size());
    if (!Exists(path.string())) return paths;
    paths.push_back(path.string());
  }
}

std::vector<NamedValue> ReadDataSetInputs(const fs::path& folder, std::vector<ValueInfo> declared) {
  const std::vector<std::string> paths = NumberedFiles(folder, "input");
  if (paths.size() > declared.size()) {
    Invalid("there are {} input files, but the model has {} inputs", paths.size(), declared.size());
  }
  // Inputs with a default count only if there are files to spare.
  if (std::ssize(paths) <= std::ranges::count(declared, false, &ValueInfo::has_default)) {
    std::erase_if(declared, [](const ValueInfo& input) { return input.has_default; });
  }
  std::vector<NamedValue> inputs;
  for (size_t index = 0; index < paths.size(); ++index) {
    inputs.push_back({declared[index].name, ReadValueProto(paths[index], declared[index])});
  }
  return inputs;
}

void CheckDataSet(const fs::path& folder, const Model& model, Session& session, Tolerance tolerance) {
  const std::vector<std::string> paths = NumberedFiles(folder, "output");
  if (paths.size() != model.outputs().size()) {
    Invalid("there are {} output files, but the model has {} outputs", paths.size(), model.outputs().size());
  }
  const std::vector<Value> outputs = session.Run(ReadDataSetInputs(folder, model.inputs()), Interruptible());
  for (size_t index = 0; index < paths.size(); ++index) {
    ValueInfo declared = model.outputs()[index];
    // An output need not declare its type.
    if (outputs[index].kind() == ValueKind::kNone) {
      declared.optional = true;
    } else {
      declared.kind = outputs[index].kind();
    }
    if (const auto difference = Compare(outputs[index], ReadValueProto(paths[index], declared), tolerance).difference) {
      Invalid("output {}: {}", Quoted(declared.name), *difference);
    }
  }
}

// Why the case fails, or nothing.
std::optional<std::string> RunCase(const Case& test, const Arguments& arguments) {
  std::string place;
  try {
    const Tolerance tolerance = ToleranceOf(test, arguments);
    ModelOptions options = arguments.model_options;
    options.on_warning = [&](std::string_view text) { Warn(fmt::format("{}: {}", Printable(NameOf(test)), text)); };
    options.on_note = nullptr;
    const Model model = Model::Load(ModelOf(test).string(), options);
    Session session(model, arguments.session_options);
    for (const fs::path& data_set : test.data_sets) {
      if (test.data_sets.size() > 1) place = Printable(data_set.filename().string()) + ": ";
      CheckDataSet(data_set, model, session, tolerance);
    }
    return std::nullopt;
  } catch (const std::exception& error) {
    return place + MessageOf(error);
  }
}

}  // namespace

int Test(const Arguments& arguments) {
  const std::vector<Case> cases = FindCases(arguments.words);
  std::vector<Json> results;
  size_t failed = 0;
  for (const Case& test : cases) {
    const std::string name = NameOf(test);
    if (arguments.verbose) fmt::print(stderr, "{}\n", Printable(test.folder.string()));
    const std::optional<std::string> failure = RunCase(test, arguments);
    CheckInterruption();
    if (failure) ++failed;
    if (arguments.json) {
      results.push_back(
          Json::Object({{"name", name}, {"path", test.folder.string()}, {"passed", !failure}, {"error", failure}}));
    } else if (failure) {
      fmt::print("{}: {}\n", Printable(name), *failure);
      std::fflush(stdout);
    }
  }
  const size_t passed = cases.size() - failed;
  if (arguments.json) {
    fmt::print("{}\n", Json::Object({{"passed", passed}, {"failed", failed}, {"cases", Json::Array(results)}}).text());
  } else {
    fmt::print("{} passed, {} failed\n", passed, failed);
  }
  return failed == 0 ? kExitDone : kExitBadData;
}

}  // namespace ortlite::cli
