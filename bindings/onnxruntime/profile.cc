#include "bindings/onnxruntime/profile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "bindings/onnxruntime/providers.h"
#include "core/error.h"
#include "core/system/files.h"
#include "core/system/process.h"

namespace ortlite::onnxruntime {
namespace {

using Seconds = std::chrono::duration<double>;

// So that a server that profiles for days does not run out of memory.
constexpr int64_t kMostEvents = 1'000'000;

// How the names of the kernels that use a GPU begin.
constexpr std::array kCudaSteps = {"cuda", "upload", "download"};

std::string JsonText(std::string_view text) {
  std::string json = "\"";
  for (const char character : Printable(text)) {
    if (character == '"' || character == '\\') json += '\\';
    json += character;
  }
  return json + '"';
}

}  // namespace

Profile::Profile(std::optional<std::string> prefix, std::chrono::nanoseconds load_time)
    : start_(Clock::now() - load_time), prefix_(std::move(prefix)) {
  if (!prefix_) return;
  start_nanoseconds_ = (std::chrono::system_clock::now().time_since_epoch() - load_time).count();
  AddEvent("Session", "session_initialization", 0, Seconds(load_time).count(), "");
}

bool Profile::is_on() const {
  const std::lock_guard lock(mutex_);
  return prefix_.has_value();
}

void Profile::AddEvent(std::string_view category, std::string_view name, double start_seconds, double seconds,
                       std::string_view details) {
  // onnxruntime's scripts need whole microseconds, and divide by their sum.
  events_ += event_count_++ > 0 ? ",\n" : "";
  events_ += fmt::format(
      R"({{"cat":"{}","name":{},"ph":"X","pid":{},"tid":{},"ts":{:.0f},"dur":{:.0f},"args":{{{}}}}})", category,
      JsonText(name), ProcessId(), ThreadId(), start_seconds * 1e6, std::max(1.0, seconds * 1e6), details);
}

void Profile::Add(Clock::time_point start, Clock::time_point end, std::span<const StepProfile> steps) {
  const double offset = Seconds(start - start_).count();
  const double seconds = Seconds(end - start).count();
  const std::lock_guard lock(mutex_);
  if (!prefix_) return;
  if (event_count_ >= kMostEvents) {
    ++dropped_runs_;
    return;
  }
  for (const StepProfile& step : steps) {
    const bool is_cuda =
        std::ranges::any_of(kCudaSteps, [&](const char* word) { return step.kernel.starts_with(word); });
    const std::string name = step.nodes.empty() ? step.kernel : fmt::to_string(fmt::join(step.nodes, ", "));
    // Those scripts take a name to have one provider, but a node's steps may run on two.
    AddEvent(
        "Node", name + (is_cuda ? " (CUDA)" : "") + "_kernel_time", offset + step.start_seconds, step.seconds,
        fmt::format(R"("op_name":{},"provider":"{}","kernel":{},"output_shape":[{}])",
                    JsonText(step.op_types.empty() ? step.kernel : fmt::to_string(fmt::join(step.op_types, "+"))),
                    is_cuda ? kCudaProvider : kCpuProvider, JsonText(step.kernel), fmt::join(step.output_shape, ",")));
  }
  AddEvent("Session", "model_run", offset, seconds, "");
}

std::string Profile::End(FunctionRef<void(std::string_view)> warn) {
  std::unique_lock lock(mutex_);
  if (!prefix_) return "";
  std::string path = fmt::format("{}_{}_{}.json", *prefix_, ProcessId(), start_nanoseconds());
  const std::string text = "[\n" + events_ + "\n]\n";
  OutputFile file(path);
  file.Write(std::as_bytes(std::span(text)));
  file.Finish();
  prefix_.reset();
  events_ = std::string();
  lock.unlock();
  if (dropped_runs_ > 0) warn(fmt::format("the profile is full, and lacks the last {} runs", dropped_runs_));
  return path;
}

}  // namespace ortlite::onnxruntime
