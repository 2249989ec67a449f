#include "tools/timing/measurement.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <utility>

#include "core/system/platform.h"
#include "tools/decoding/generator.h"
#include "tools/inputs/inputs.h"
#include "tools/support/process.h"
#include "tools/support/timing.h"

namespace ortlite::cli {
namespace {

double Mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// Makes one run after the other in its own session, as a server's thread does for its requests.
class Client {
 public:
  Client(Session session, const Arguments& arguments, const Measurement& plan)
      : session_(std::move(session)), plan_(plan) {
    if (!plan.generation) return;
    const auto bind = plan.bound ? std::optional(arguments.model_options.device) : std::nullopt;
    generator_.emplace(session_, *plan.generation, bind, options_);
  }

  // Returns the milliseconds of the first run.
  double WarmUp() {
    if (!generator_) return TimeRun();
    const double first = generator_->Run(0);
    if (has_prompt()) generator_->Run(1);  // The first token has a plan of its own.
    return first;
  }

  void Run() {
    ++runs;
    if (!generator_) return times.push_back(TimeRun());
    for (int64_t step = 0; step < StepCount(); ++step)
      (step == 0 && has_prompt() ? prompts : times).push_back(generator_->Run(step));
  }

  std::vector<NamedValue> Outputs(const Model& model) {
    if (generator_) return generator_->results();
    std::vector<NamedValue> outputs;
    for (Value& value : session_.Run(plan_.inputs, options_))
      outputs.emplace_back(model.outputs()[outputs.size()].name, std::move(value));
    return outputs;
  }

  const Session& session() const { return session_; }

  int64_t runs = 0;
  std::vector<double> times;  // In milliseconds, of runs or of tokens.
  std::vector<double> prompts;

 private:
  bool has_prompt() const { return plan_.generation && plan_.generation->has_prompt; }
  int64_t StepCount() const { return plan_.generation ? std::ssize(plan_.generation->steps) : 0; }

  double TimeRun() {
    const Stopwatch watch;
    const std::vector<Value> outputs = session_.Run(plan_.inputs, options_);
    return watch.seconds() * 1e3;
  }

  Session session_;
  const Measurement& plan_;
  RunOptions options_ = Interruptible();
  std::optional<Generator> generator_;
};

// Has all clients run side by side, as often as the flags ask. Returns the seconds that this took.
double RunAll(const Arguments& arguments, std::deque<Client>& clients) {
  const Stopwatch running;
  const auto keep_running = [&](Client& client) {
    do {
      client.Run();
    } while (arguments.runs ? client.runs < *arguments.runs
                            : running.seconds() < arguments.seconds.value_or(kDefaultBenchSeconds));
  };
  std::vector<std::future<void>> others;
  for (size_t index = 1; index < clients.size(); ++index)
    others.push_back(std::async(std::launch::async, keep_running, std::ref(clients[index])));
  keep_running(clients.front());
  for (std::future<void>& other : others) other.get();
  return running.seconds();
}

void Summarize(const std::deque<Client>& clients, double seconds, Timing& timing) {
  std::vector<double> times;
  std::vector<double> prompts;
  for (const Client& client : clients) {
    timing.runs += client.runs;
    times.insert(times.end(), client.times.begin(), client.times.end());
    prompts.insert(prompts.end(), client.prompts.begin(), client.prompts.end());
  }
  timing.median_ms = Quantile(times, 0.5);
  timing.p90_ms = Quantile(times, 0.9);
  timing.p99_ms = Quantile(times, 0.99);
  timing.min_ms = Quantile(times, 0);
  timing.runs_per_second = static_cast<double>(timing.runs) / seconds;
  if (!prompts.empty()) timing.prompt_ms = Quantile(prompts, 0.5);
}

}  // namespace

Measurement Measure(const Arguments& arguments) {
  SessionOptions options = arguments.session_options;
  if (options.threads == 0) options.threads = std::max(DefaultThreadCount() / arguments.concurrency, 1);
  const Stopwatch loading;
  const Model model = Model::Load(arguments.model_path, arguments.model_options);
  Session first(model, options);
  Measurement result = {.timing = {.load_ms = loading.seconds() * 1e3}, .threads = first.threads()};
  result.generation = PlanGeneration(arguments, model.inputs(), model.outputs());
  result.bound = result.generation && result.generation->can_bind && !arguments.unbound;
  if (!result.generation) result.inputs = ReadOrMakeInputs(model.inputs(), arguments.inputs, options.seed);

  std::deque<Client> clients;
  result.timing.first_run_ms = clients.emplace_back(std::move(first), arguments, result).WarmUp();
  while (std::ssize(clients) < arguments.concurrency)
    clients.emplace_back(Session(model, options), arguments, result).WarmUp();
  Summarize(clients, RunAll(arguments, clients), result.timing);

  result.peak_rss_mib = Mebibytes(PeakResidentBytes());
  for (const Client& client : clients) result.arena_mib += Mebibytes(client.session().arena_bytes());
  if (arguments.against) result.outputs = clients.front().Outputs(model);
  return result;
}

}  // namespace ortlite::cli
