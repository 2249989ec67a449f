#include <algorithm>
#include <charconv>
#include <filesystem>
#include <future>
#include <set>
#include <utility>

#include "core/error.h"
#include "tools/commands/commands.h"
#include "tools/formats/labels.h"
#include "tools/inputs/inputs.h"
#include "tools/inputs/jobs.h"
#include "tools/outputs/report.h"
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
  };

  Pipeline(const Arguments& arguments, const Model& model, const Targets& targets)
      : arguments_(arguments),
        model_(model),
        inputs_(arguments.inputs),
        runner_(model, OptionsFor(arguments, targets)) {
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
    report.saved = Save(report.results, targets, results.style);
    PrintResult(arguments_.json ? ReportJson(report) : ReportText(report));
  }

 private:
  static RunnerOptions OptionsFor(const Arguments& arguments, const Targets& targets) {
    const auto is_picture = [](const FileTarget& file) {
      return file.format == FileFormat::kPng || file.format == FileFormat::kJpeg;
    };
    const bool only_pictures = !targets.files.empty() && !targets.folder && targets.printed.empty() &&
                               std::ranges::all_of(targets.files, is_picture);
    return {arguments.model_path, arguments.model_options, arguments.session_options,
            arguments.tiles,      targets.tensors,         only_pictures};
  }

  const Arguments& arguments_;
  const Model& model_;
  InputOptions inputs_;
  std::vector<std::string> labels_;
  Runner runner_;
};

void RefuseOverwritingInputs(const std::vector<Job>& jobs, const Targets& targets,
                             const std::vector<InputWord>& words) {
  std::set<fs::path> taken;
  for (const Job& job : jobs) {
    for (const InputWord& word : job.words) {
      if (Exists(word.text)) taken.insert(fs::canonical(word.text));
    }
  }
  for (const InputWord& word : words) {
    if (IsFolder(word.text)) taken.insert(fs::canonical(word.text));
  }
  std::error_code ignored;
  for (const Job& job : jobs) {
    for (const std::string& path : targets.ForJob(job.name).Paths()) {
      // Beside the inputs, an output would be one of them the next time.
      const fs::path real = fs::weakly_canonical(fs::absolute(path), ignored);
      if (taken.contains(real) || taken.contains(real.parent_path()))
        Invalid("{} would lie among the inputs. Write to another folder", Quoted(path));
    }
  }
}

// Files appear whole or not at all, so one that is there is complete.
bool IsDone(const Job& job, const Targets& targets) {
  std::error_code error;
  fs::file_time_type newest = fs::file_time_type::min();
  for (const InputWord& word : job.words) newest = std::max(newest, fs::last_write_time(word.text, error));
  return std::ranges::all_of(targets.ForJob(job.name).Paths(), [&](const std::string& path) {
    return fs::is_regular_file(path, error) && fs::last_write_time(path, error) >= newest;
  });
}

// The next file is decoded, and the last one encoded, while the model runs. Returns how many failed.
int64_t RunJobs(const std::vector<Job>& jobs, Pipeline& pipeline, const Targets& targets, bool json) {
  const auto start_reading = [&](size_t index) {
    return std::async(std::launch::async, [&, index] {
      if (!jobs[index].problem.empty()) Invalid("{}", jobs[index].problem);
      return pipeline.Read(jobs[index].words);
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

  std::future<std::vector<Feed>> reading;
  std::future<void> writing;
  for (size_t index = 0; index < jobs.size(); ++index) {
    std::future<std::vector<Feed>> read = index == 0 ? start_reading(0) : std::exchange(reading, {});
    read.wait();
    if (index + 1 < jobs.size()) reading = start_reading(index + 1);
    std::optional<Pipeline::Results> results;
    std::string problem;
    try {
      results = pipeline.Compute(read.get());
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

int RunMany(const Arguments& arguments, std::vector<Job> jobs, Pipeline& pipeline, const Targets& targets) {
  const int64_t all = std::ssize(jobs);
  if (arguments.resume) std::erase_if(jobs, [&](const Job& job) { return IsDone(job, targets); });
  const int64_t failed = RunJobs(jobs, pipeline, targets, arguments.json);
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
  if (arguments.resume && (jobs.empty() || targets.Paths().empty())) {
    throw UsageError("--resume needs a folder or pattern as input, and --output or --output-dir");
  }
  Pipeline pipeline(arguments, model, targets);
  if (jobs.empty()) {
    std::vector<Feed> feeds = pipeline.Read(words);
    PrepareTargets(targets);
    Pipeline::Results results = pipeline.Compute(std::exchange(feeds, {}));
    pipeline.Deliver(std::move(results), targets, std::nullopt);
    return kExitDone;
  }
  if (const auto file = std::ranges::find_if_not(targets.files, HasPlaceholder); file != targets.files.end()) {
    throw UsageError(
        fmt::format("each input file needs an output of its own. Put {0} into the path, as in --output 'out/{0}{1}'",
                    kNamePlaceholder, Printable(fs::path(file->path).extension().string())));
  }
  RefuseOverwritingInputs(jobs, targets, words);
  return RunMany(arguments, std::move(jobs), pipeline, targets);
}

}  // namespace ortlite::cli
