// Interruptions, on any system.
#include "tools/support/process.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "core/error.h"
#include "tools/formats/staged_file.h"
#include "tools/support/signals.h"

namespace ortlite::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kGrace{1};

std::atomic<int> received_signal = 0;
std::optional<Clock::time_point> deadline;
double timeout = 0;

void AwaitInterruption() {
  while (!IsInterrupted()) {
    const Clock::duration left = deadline ? *deadline - Clock::now() : std::chrono::hours(24);
    received_signal = AwaitSignal(std::max(left, Clock::duration::zero()));
  }
  std::this_thread::sleep_for(kGrace);
  ExitIfInterrupted();
}

}  // namespace

void WatchForInterruptions(std::optional<double> timeout_seconds) {
  if (timeout_seconds) {
    timeout = *timeout_seconds;
    deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(timeout));
  }
  HoldSignals();
  try {
    std::thread(AwaitInterruption).detach();
  } catch (const std::system_error&) {
    ReleaseSignals();
  }
}

RunOptions Interruptible(std::vector<std::string> outputs) {
  return {std::move(outputs), [] { return received_signal != 0; }, deadline};
}

bool IsInterrupted() { return received_signal != 0 || (deadline && Clock::now() >= *deadline); }

void CheckInterruption() {
  if (IsInterrupted()) Fail(ErrorKind::kCancelled, "interrupted");
}

void ExitIfInterrupted() {
  if (!IsInterrupted()) return;
  const int number = received_signal;
  RemoveTemporaryFiles();
  const std::string cause = number != 0 ? "interrupted" : fmt::format("timed out after {} s", timeout);
  EndProcess(fmt::format("{}error: {}\n", IsTerminal(stderr) ? "\n" : "", cause), number);
}

}  // namespace ortlite::cli
