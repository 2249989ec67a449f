#include "tools/peer/onnxruntime.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "tools/formats/content.h"
#include "tools/formats/npy.h"
#include "tools/support/embedded.h"
#include "tools/support/maps.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr int kNotInstalled = 3;  // The script's exit status.
constexpr size_t kLogBytesShown = 1000;

// Saves arrays as numbered files in a folder.
class ArrayFiles {
 public:
  explicit ArrayFiles(std::string folder) : folder_(std::move(folder)) {}

  // Returns the file's name.
  std::string Save(const std::string& input, const Value& value) {
    if (value.kind() != ValueKind::kTensor || NpyStorageType(value.dtype()) != value.dtype()) {
      Unsupported("input {} cannot be passed to onnxruntime, since it is no array of a type that NumPy has",
                  Quoted(input));
    }
    std::string name = fmt::format("input_{}.npy", count_++);
    StagedFile file(folder_ + "/" + name);
    WriteNpy(value.tensor(), file);
    file.Commit();
    return name;
  }

  // Returns each input's file by its name. Maps have two, for their keys and their values.
  Json Save(const std::vector<NamedValue>& inputs) {
    Json::Members files;
    for (const auto& [name, value] : inputs) {
      files.emplace_back(name, HoldsMaps(value.kind()) ? Json::Array(std::vector{Save(name, value.map_keys()),
                                                                                 Save(name, value.map_values())})
                                                       : Json(Save(name, value)));
    }
    return Json::Object(files);
  }

 private:
  std::string folder_;
  int count_ = 0;
};

Json TypeJson(const TensorType& type) {
  return Json::Object({{"dtype", Name(type.dtype)}, {"shape", Json::Array(type.shape)}});
}

Json TypesJson(const std::vector<TensorType>& types) {
  std::vector<Json> items(types.size());
  std::ranges::transform(types, items.begin(), TypeJson);
  return Json::Array(items);
}

void WriteRequest(const Arguments& arguments, Json::Members members, int threads, const std::string& folder) {
  members.insert(members.end(), {{"threads", threads},
                                 {"cuda", arguments.model_options.device == Device::kCuda},
                                 {"device_id", arguments.model_options.device_id.value_or(0)},
                                 {"tf32", RoundsFloat32(arguments.model_options.precision)},
                                 {"seconds", arguments.seconds.value_or(kDefaultBenchSeconds)},
                                 {"concurrency", arguments.concurrency},
                                 {"runs", arguments.runs}});
  StagedFile request(folder + "/request.json");
  request.Write(Json::Object(members).text());
  request.Commit();
}

void RunScript(const Arguments& arguments, const std::string& folder) {
  const std::string log = folder + "/log.txt";
  const std::vector<std::string> pythons = arguments.python ? std::vector{*arguments.python} : PythonNames();
  std::vector<std::string> attempts;
  for (const std::string& python : pythons) {
    const std::optional<int> status =
        RunProgram({python, "-c", std::string(kPeerScript), folder, arguments.model_path}, log);
    if (status == 0 && Exists(folder + "/version.txt")) return;
    std::string said = status ? Truncated(ReadFile(log), kLogBytesShown) : "not found";
    said = Printable(said.erase(said.find_last_not_of('\n') + 1));
    if (status && status != kNotInstalled)
      Invalid("onnxruntime did not run the model ({} ended with status {}): {}", Quoted(python), *status, said);
    attempts.push_back(fmt::format("{}: {}", Printable(python), said));
  }
  Unsupported("found no Python that has onnxruntime ({}). Run `pip install onnxruntime`, or name one with --python",
              Join(attempts, "; "));
}

PeerRun RunRequest(const Arguments& arguments, const std::string& folder, size_t output_count) {
  RunScript(arguments, folder);
  const std::string result = folder + "/result.json";
  const auto number = [&](const std::string& key) { return ReadJsonNumber(result, key).value_or(0); };
  PeerRun run = {Printable(ReadFile(folder + "/version.txt")),
                 {number("load_ms"), number("first_run_ms"), number("median_ms"), number("p90_ms"), number("p99_ms"),
                  number("min_ms"), static_cast<int64_t>(number("runs")), number("runs_per_second"),
                  ReadJsonNumber(result, "prompt_ms")}};
  for (size_t index = 0; index < output_count; ++index) {
    const auto read = [&](std::string_view stem) {
      const std::string path = fmt::format("{}/{}_{}.npy", folder, stem, index);
      return Exists(path) ? std::optional(ReadNpy(InputFile(path), DType::kUndefined)) : std::nullopt;
    };
    const std::optional<Tensor> values = read("output");
    const std::optional<Tensor> keys = read("keys");
    std::optional<Value>& output = run.outputs.emplace_back();
    if (values) output = keys ? MapsFrom(*keys, *values) : Value(*values);
  }
  return run;
}

}  // namespace

Json SaveGeneration(const Generation& generation, const std::string& folder) {
  ArrayFiles files(folder);
  std::vector<Json> steps;
  steps.reserve(generation.steps.size());
  for (const std::vector<NamedValue>& step : generation.steps) steps.push_back(files.Save(step));
  std::vector<Json> caches;
  for (const Cache& cache : generation.caches) {
    caches.push_back(Json::Object({{"past", cache.past},
                                   {"present", cache.present},
                                   {"first", files.Save(cache.past, cache.first)},
                                   {"last", TypeJson(cache.last)},
                                   {"set_once", cache.set_once}}));
  }
  return Json::Object({{"has_prompt", generation.has_prompt},
                       {"steps", Json::Array(steps)},
                       {"fixed", files.Save(generation.fixed)},
                       {"caches", Json::Array(caches)},
                       {"results", Json::Array(generation.results)},
                       {"can_bind", generation.can_bind},
                       {"prompt_results", TypesJson(generation.prompt_results)},
                       {"token_results", TypesJson(generation.token_results)}});
}

PeerRun RunOnnxRuntime(const Arguments& arguments, const std::vector<NamedValue>& inputs, int threads,
                       size_t output_count) {
  const TemporaryFolder folder;
  WriteRequest(arguments, {{"inputs", ArrayFiles(folder.path()).Save(inputs)}}, threads, folder.path());
  return RunRequest(arguments, folder.path(), output_count);
}

PeerRun RunOnnxRuntime(const Arguments& arguments, const Generation& generation, bool bind, int threads) {
  const TemporaryFolder folder;
  WriteRequest(arguments, {{"generation", SaveGeneration(generation, folder.path())}, {"bind", bind}}, threads,
               folder.path());
  return RunRequest(arguments, folder.path(), generation.results.size());
}

}  // namespace ortlite::cli
