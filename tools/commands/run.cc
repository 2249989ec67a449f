#include <algorithm>
#include <charconv>
#include <filesystem>
#include <future>
#include <set>
#include <utility>

#include "core/error.h"
#include "tools/commands/commands.h"
#include "tools/formats/file_system.h"
#include "tools/formats/labels.h"
#include "tools/inputs/inputs.h"
#include "tools/inputs/jobs.h"
#include "tools/outputs/read_files.h"
#include "tools/outputs/report.h"
#include "tools/outputs/stamps.h"
#include "tools/support/json.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"
#include "tools/tiling/runner.h"

namespace ortlite::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultTop = 5;

bool HasPlaceholder(const FileTarget& file) { return file.path.find(kNamePlaceholder) != std::string::npos; }

std::optional<int> DeclaredSampleRate(const Model& model) {
  const auto found = model.metadata().find("sample_rate");
  int rate = 0;
  if (found != model.metadata().end())
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), rate);
  return rate > 0 ? std::optional(rate) : std::nullopt;
}

// The three stages of a run. Each may be busy with another file at the same time.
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
    return {runner_.Run(feeds), style.Following(feeds)};
  }

  void Deliver(Results results, const Targets& targets, std::optional<std::string> file) const {
    RunReport report = {std::move(file), std::move(results.values), targets.printed};
    if (arguments_.outputs.top || arguments_.outputs.labels) {
      report.rankings = RankResults(report.results, arguments_.outputs.top.value_or(kDefaultTop), labels_);
    }
    report.saved = Save(report.results, targets, results.style, read_files_);
    if (results.digest) Stamp(targets, *results.digest);
    PrintResult(arguments_.json ? ReportJson(report) : ReportText(report));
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
    if (!folders.empty() && folders.contains(IdentityOf(fs::path(Destination(path)).parent_path().string())))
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

// The next file is decoded, and the last one encoded, while the model runs. Returns how many failed.
int64_t RunJobs(const std::vector<Job>& jobs, Pipeline& pipeline, const Targets& targets,
                const std::optional<std::string>& command_digest, bool json) {
  struct Reading {
    std::optional<std::string> digest;
    std::vector<Feed> feeds;
  };
  const auto start_reading = [&](size_t index) {
    return std::async(std::launch::async, [&, index] {
      if (!jobs[index].problem.empty()) Invalid("{}", jobs[index].problem);
      const std::vector<InputWord>& words = jobs[index].words;
      return Reading{command_digest ? std::optional(RunDigest(*command_digest, words)) : std::nullopt,
                     pipeline.Read(words)};
    });
  };
  int64_t failed = 0;
  Progress progress(std::ssize(jobs), "files");
  // A file that cannot be read, run or encoded is passed over. A full disk or a closed pipe would fail the others too.
  const auto finish = [&](const Job& job, std::optional<Pipeline::Results> results, std::string problem) {
    try {
      if (results) pipeline.Deliver(*std::move(results), targets.ForJob(job.name), job.file);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kIo || error.kind() == ErrorKind::kCancelled) throw;
      problem = error.what();
    }
    if (!problem.empty()) {
      ++failed;
      PrintError(problem.find(Quoted(job.file)) != std::string::npos
                     ? problem
                     : fmt::format("{}: {}", Printable(job.file), problem));
      if (json) PrintResult(Json::Object({{"file", job.file}, {"error", problem}}).text() + "\n");
    }
    progress.Advance();
  };

  std::future<Reading> reading;
  std::future<void> writing;
  for (size_t index = 0; index < jobs.size(); ++index) {
    std::future<Reading> read = index == 0 ? start_reading(0) : std::exchange(reading, {});
    read.wait();
    if (index + 1 < jobs.size()) reading = start_reading(index + 1);
    std::optional<Pipeline::Results> results;
    std::string problem;
    try {
      const Reading inputs = read.get();
      results = pipeline.Compute(inputs.feeds);
      results->digest = inputs.digest;
    } catch (const std::exception& error) {
      problem = MessageOf(error);
    }
    if (writing.valid()) writing.get();
    CheckInterruption();
    writing = std::async(std::launch::async, finish, std::cref(jobs[index]), std::move(results), std::move(problem));
  }
  if (writing.valid()) writing.get();
  return failed;
}

int RunMany(const Arguments& arguments, const Model& model, std::vector<Job> jobs, Pipeline& pipeline,
            const Targets& targets) {
  const int64_t all = std::ssize(jobs);
  // Files are stamped without --resume too, since nobody knows beforehand that a run will be cut short.
  std::optional<std::string> digest;
  if (!targets.KnownFiles().empty()) digest = CommandDigest(arguments, model.properties());
  if (arguments.resume) std::erase_if(jobs, [&](const Job& job) { return IsDone(job, targets, *digest); });
  const int64_t failed = RunJobs(jobs, pipeline, targets, digest, arguments.json);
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
                    kNamePlaceholder, Printable(fs::path(shared->path).extension().string())));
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
  pipeline.Deliver(std::move(results), targets, std::nullopt);
  return kExitDone;
}

}  // namespace ortlite::cli
