#include "bindings/onnxruntime/profile.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "bindings/onnxruntime/providers.h"
#include "core/error.h"

namespace ortlite::onnxruntime {
namespace {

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

std::string Joined(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : separator).append(word);
  return text;
}

}  // namespace

Profile::Profile(std::optional<std::string> prefix)
    : start_(prefix ? Clock::now() : Clock::time_point()), prefix_(std::move(prefix)) {}

bool Profile::is_on() const {
  const std::lock_guard lock(mutex_);
  return prefix_.has_value();
}

uint64_t Profile::start_nanoseconds() const { return std::chrono::nanoseconds(start_.time_since_epoch()).count(); }

void Profile::AddEvent(std::string_view category, std::string_view name, double start_seconds, double seconds,
                       std::string_view details) {
  // onnxruntime's scripts need whole microseconds, and divide by their sum.
  events_ += event_count_++ > 0 ? ",\n" : "";
  events_ += fmt::format(
      R"({{"cat":"{}","name":{},"ph":"X","pid":{},"tid":{},"ts":{:.0f},"dur":{:.0f},"args":{{{}}}}})", category,
      JsonText(name), getpid(), gettid(), start_seconds * 1e6, std::max(1.0, seconds * 1e6), details);
}

void Profile::Add(Clock::time_point start, std::span<const StepProfile> steps) {
  using Seconds = std::chrono::duration<double>;
  const double offset = Seconds(start - start_).count();
  const double seconds = Seconds(Clock::now() - start).count();
  const std::lock_guard lock(mutex_);
  if (!prefix_ || event_count_ >= kMostEvents) return;
  for (const StepProfile& step : steps) {
    const bool is_cuda =
        std::ranges::any_of(kCudaSteps, [&](const char* word) { return step.kernel.starts_with(word); });
    const std::string name = step.nodes.empty() ? step.kernel : Joined(step.nodes, ", ");
    AddEvent("Node", name + (is_cuda ? " (CUDA)" : "") + "_kernel_time", offset + step.start_seconds, step.seconds,
             fmt::format(R"("op_name":{},"provider":"{}","kernel":{})",
                         JsonText(step.op_types.empty() ? step.kernel : Joined(step.op_types, "+")),
                         is_cuda ? kCudaProvider : kCpuProvider, JsonText(step.kernel)));
  }
  AddEvent("Session", "model_run", offset, seconds, "");
}

std::string Profile::End() {
  const std::lock_guard lock(mutex_);
  if (!prefix_) return "";
  std::string path = fmt::format("{}_{}_{}.json", *prefix_, getpid(), start_nanoseconds());
  const std::string text = "[\n" + events_ + "\n]\n";
  std::FILE* file = std::fopen(path.c_str(), "wx");
  if (file == nullptr) Fail(ErrorKind::kIo, "cannot create {}: {}", Quoted(path), std::strerror(errno));
  const bool is_written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (std::fclose(file) != 0 || !is_written) {
    const int cause = errno;
    std::remove(path.c_str());
    Fail(ErrorKind::kIo, "cannot write {}: {}", Quoted(path), std::strerror(cause));
  }
  prefix_.reset();
  events_ = std::string();
  return path;
}

}  // namespace ortlite::onnxruntime
