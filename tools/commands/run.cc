#include <algorithm>
#include <charconv>
#include <memory>
#include <set>
#include <utility>

#include "core/error.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "tools/commands/commands.h"
#include "tools/formats/file_system.h"
#include "tools/formats/labels.h"
#include "tools/inputs/inputs.h"
#include "tools/inputs/jobs.h"
#include "tools/inputs/rows.h"
#include "tools/outputs/read_files.h"
#include "tools/outputs/report.h"
#include "tools/outputs/stamps.h"
#include "tools/support/json.h"
#include "tools/support/maps.h"
#include "tools/support/overlap.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"
#include "tools/tiling/runner.h"

namespace ortlite::cli {
namespace {

constexpr int64_t kDefaultTop = 5;
constexpr int kMostLanes = 16;

bool HasPlaceholder(const FileTarget& file) { return file.path.find(kNamePlaceholder) != std::string::npos; }

std::optional<int> DeclaredSampleRate(const Model& model) {
  const auto found = model.metadata().find("sample_rate");
  int rate = 0;
  if (found != model.metadata().end())
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), rate);
  return rate > 0 ? std::optional(rate) : std::nullopt;
}

// The three stages of a run. One thread computes, while any number read and encode other files.
class Pipeline {
 public:
  struct Results {
    std::vector<NamedValue> values;
    MediaStyle style;
    std::optional<std::string> digest;  // To stamp the files with.
  };

  Pipeline(const Arguments& arguments, const Model& model, const Targets& targets, const ReadFiles& read_files)
      : arguments_(arguments),
        model_(model),
        read_files_(read_files),
        inputs_(arguments.inputs),
        runner_(model, {arguments.model_path, arguments.model_options, arguments.session_options, arguments.tiles,
                        targets.tensors}) {
    inputs_.any_size = arguments.tiles.wanted();
    if (arguments.outputs.labels) labels_ = ReadLabels(*arguments.outputs.labels);
  }

  std::vector<Feed> Read(const std::vector<InputWord>& words) const {
    std::vector<Feed> feeds = ReadFeeds(words, model_.inputs(), inputs_);
    const std::optional<int> rate = DeclaredSampleRate(model_);
    for (const Feed& feed : feeds) {
      if (feed.sample_rate == 0 || feed.sample_rate == rate.value_or(feed.sample_rate)) continue;
      Invalid("input {} is at {} Hz, but the model's sample_rate is {}. Resample the sound first", Quoted(feed.name),
              feed.sample_rate, *rate);
    }
    return feeds;
  }

  Results Compute(const std::vector<Feed>& feeds) {
    const std::optional<int>& rate = arguments_.outputs.sample_rate;
    const MediaStyle style = {arguments_.inputs.picture, rate ? rate : DeclaredSampleRate(model_)};
    const auto run = [&](const std::vector<Feed>& own) { return runner_.Run(own); };
    return {RunEachRow(feeds, run), style.Following(feeds)};
  }

  // Nothing shows until the delivery is called.
  WriteBehind::Delivery Encode(Results results, const Targets& targets, std::optional<std::string> file) const {
    RunReport report = {std::move(file), std::move(results.values), targets.printed};
    if (arguments_.outputs.top || arguments_.outputs.labels) {
      report.rankings = RankResults(report.results, arguments_.outputs.top.value_or(kDefaultTop), labels_);
    }
    const auto staged =
        std::make_shared<StagedResults>(Stage(report.results, targets, results.style, labels_, read_files_));
    report.saved = staged->saved;
    return [this, staged, targets, values = report.results, digest = results.digest,
            text = arguments_.json ? ReportJson(report) : ReportText(report)] {
      Commit(*staged, values, targets, read_files_);
      if (digest) Stamp(targets, *digest);
      PrintResult(text);
    };
  }

 private:
  const Arguments& arguments_;
  const Model& model_;
  const ReadFiles& read_files_;
  InputOptions inputs_;
  std::vector<std::string> labels_;
  Runner runner_;
};

// Before anything is written. `words` are as they were typed, and `jobs` is empty for a single run.
void CheckDestinations(const Targets& targets, const std::vector<Job>& jobs, const std::vector<InputWord>& words,
                       const ReadFiles& read_files) {
  std::vector<std::string> paths;
  const auto add = [&](const Targets& own) {
    for (const FileTarget& file : own.KnownFiles()) paths.push_back(file.path);
  };
  if (jobs.empty()) add(targets);
  for (const Job& job : jobs) add(targets.ForJob(job.name));

  std::set<std::optional<FileIdentity>> folders;
  for (const InputWord& word : words) {
    if (IsFolder(word.text)) folders.insert(IdentityOf(word.text));
  }
  for (const std::string& path : paths) {
    read_files.RefuseOverwriting(path);
    // There an output would be one of the inputs the next time.
    if (!folders.empty() && folders.contains(IdentityOf(ToPath(Destination(path)).parent_path().string())))
      Invalid("{} would lie among the inputs. Write to another folder", Quoted(path));
  }
  RefuseSharedFiles(paths);
}

bool IsDone(const Job& job, const Targets& targets, const std::string& command_digest) {
  const Targets own = targets.ForJob(job.name);
  if (!job.problem.empty() || !std::ranges::all_of(own.KnownFiles(), Exists, &FileTarget::path)) return false;
  try {
    return AreStamped(own, RunDigest(command_digest, job.words));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return false;  // Its run reports the input that cannot be read.
  }
}

// How many files may be decoded at once, and how many encoded. Results that wait would count towards a memory limit.
int LanesFor(const Arguments& arguments) {
  if (arguments.model_options.memory_limit > 0) return 1;
  const int threads = arguments.session_options.threads;
  return std::min(threads > 0 ? threads : AvailableCores(), kMostLanes);
}

template <typename Entry>
int64_t BytesOf(const std::vector<Entry>& entries) {
  int64_t bytes = 0;
  for (const Entry& entry : entries) {
    for (const Tensor& tensor : ElementTensors(entry.value)) bytes += tensor.byte_size();
  }
  return bytes;
}

// A file that cannot be read, run or encoded is passed over. A full disk or a closed pipe would fail the others too.
std::string ProblemOf(FunctionRef<void()> write) {
  try {
    write();
    return {};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kIo || error.kind() == ErrorKind::kCancelled) throw;
    return error.what();
  }
}

void ReportProblem(const Job& job, const std::string& problem, bool json) {
  const bool names_file = problem.find(Quoted(job.file)) != std::string::npos;
  PrintError(names_file ? problem : fmt::format("{}: {}", Printable(job.file), problem));
  if (json) PrintResult(Json::Object({{"file", job.file}, {"error", problem}}).text() + "\n");
}

// The next files are decoded, and the last ones encoded, while the model runs. Returns how many failed.
int64_t RunJobs(const std::vector<Job>& jobs, Pipeline& pipeline, const Targets& targets,
                const std::optional<std::string>& command_digest, const Arguments& arguments) {
  struct Reading {
    std::optional<std::string> digest;
    std::vector<Feed> feeds;
  };
  const auto read = [&](int64_t index) {
    const Job& job = jobs[index];
    if (!job.problem.empty()) Invalid("{}", job.problem);
    return Reading{command_digest ? std::optional(RunDigest(*command_digest, job.words)) : std::nullopt,
                   pipeline.Read(job.words)};
  };
  int64_t largest_reading = 0;
  const auto guess_bytes = [&](int64_t index) { return std::max(largest_reading, FileBytes(jobs[index].file)); };

  int64_t failed = 0;
  Progress progress(std::ssize(jobs), "files");
  const auto encode = [&](const Job& job, const Pipeline::Results& results, std::string problem) {
    WriteBehind::Delivery deliver;
    if (problem.empty())
      problem = ProblemOf([&] { deliver = pipeline.Encode(results, targets.ForJob(job.name), job.file); });
    return [&failed, &progress, &job, json = arguments.json, deliver, earlier = std::move(problem)] {
      if (const std::string found = deliver ? ProblemOf(deliver) : earlier; !found.empty()) {
        ++failed;
        ReportProblem(job, found, json);
      }
      progress.Advance();
    };
  };

  ReadAhead<Reading> readings(std::ssize(jobs), LanesFor(arguments), read, guess_bytes);
  WriteBehind writings(LanesFor(arguments));
  for (const Job& job : jobs) {
    Pipeline::Results results;
    std::string problem;
    try {
      const Reading inputs = readings.Next();
      largest_reading = std::max(largest_reading, BytesOf(inputs.feeds));
      results = pipeline.Compute(inputs.feeds);
      results.digest = inputs.digest;
    } catch (const std::exception& error) {
      problem = MessageOf(error);
    }
    CheckInterruption();
    writings.Add(BytesOf(results.values), [&encode, &job, results, problem] { return encode(job, results, problem); });
  }
  writings.Finish();
  return failed;
}

int RunMany(const Arguments& arguments, const Model& model, std::vector<Job> jobs, Pipeline& pipeline,
            const Targets& targets) {
  const int64_t all = std::ssize(jobs);
  // Files are stamped without --resume too, since nobody knows beforehand that a run will be cut short.
  std::optional<std::string> digest;
  if (!targets.KnownFiles().empty()) digest = CommandDigest(arguments, model.properties());
  if (arguments.resume) std::erase_if(jobs, [&](const Job& job) { return IsDone(job, targets, *digest); });
  const int64_t failed = RunJobs(jobs, pipeline, targets, digest, arguments);
  const int64_t skipped = all - std::ssize(jobs);
  if (all > 1 || skipped > 0) {
    Note(fmt::format("{}: {} done, {} failed{}", Counted(all, "file"), all - skipped - failed, failed,
                     arguments.resume ? fmt::format(", {} done before", skipped) : ""));
  }
  return failed == 0 ? kExitDone : kExitBadData;
}

}  // namespace

int Run(const Arguments& arguments) {
  const Model model = Model::Load(arguments.model_path, arguments.model_options);
  const Targets targets = ChooseTargets(arguments.outputs, model.outputs(), arguments.model_path);
  const std::vector<InputWord> words = ParseInputWords(arguments.inputs.words, model.inputs());
  std::vector<Job> jobs = FindJobs(words, model.inputs(), std::ranges::any_of(targets.files, HasPlaceholder));
  if (arguments.resume && (jobs.empty() || targets.KnownFiles().empty())) {
    throw UsageError("--resume needs a folder or pattern as input, and --output or --output-dir");
  }
  const auto shared = std::ranges::find_if_not(targets.files, HasPlaceholder);
  if (!jobs.empty() && shared != targets.files.end()) {
    throw UsageError(
        fmt::format("each input file needs an output of its own. Put {0} into the path, as in --output 'out/{0}{1}'",
                    kNamePlaceholder, Printable(ToPath(shared->path).extension().string())));
  }
  ReadFiles read_files(arguments, model.properties());
  if (jobs.empty()) read_files.AddInputs(words);
  for (const Job& job : jobs) read_files.AddInputs(job.words);
  CheckDestinations(targets, jobs, words, read_files);

  Pipeline pipeline(arguments, model, targets, read_files);
  if (!jobs.empty()) return RunMany(arguments, model, std::move(jobs), pipeline, targets);
  std::vector<Feed> feeds = pipeline.Read(words);
  PrepareTargets(targets);
  Pipeline::Results results = pipeline.Compute(std::exchange(feeds, {}));
  pipeline.Encode(std::move(results), targets, std::nullopt)();
  return kExitDone;
}

}  // namespace ortlite::cli
