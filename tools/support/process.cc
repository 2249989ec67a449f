#include "tools/support/process.h"

#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "core/error.h"
#include "tools/formats/staged_file.h"

namespace ortlite::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kGrace{1};
constexpr int kSignalStatus = 128;  // Shells add the signal's number to it.

std::atomic<int> received_signal = 0;
std::optional<Clock::time_point> deadline;
double timeout = 0;

bool TimedOut() { return deadline && Clock::now() >= *deadline; }

void AwaitInterruption(const sigset_t& signals) {
  while (received_signal == 0 && !TimedOut()) {
    const Clock::duration left = deadline ? *deadline - Clock::now() : std::chrono::hours(24);
    const int64_t nanoseconds = std::max<int64_t>(0, std::chrono::nanoseconds(left).count());
    const timespec wait = {.tv_sec = nanoseconds / 1'000'000'000, .tv_nsec = nanoseconds % 1'000'000'000};
    received_signal = std::max(0, sigtimedwait(&signals, nullptr, &wait));
  }
  std::this_thread::sleep_for(kGrace);
  ExitIfInterrupted();
}

// Returns an error number. The child gets none of this process's settings for signals.
int Spawn(const std::vector<std::string>& words, const std::string& log, pid_t& child) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t settings;
  posix_spawnattr_init(&settings);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&settings, &signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  posix_spawnattr_setsigdefault(&settings, &signals);
  posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(&child, arguments[0], &files, &settings, arguments.data(), environ);
  posix_spawnattr_destroy(&settings);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

void SurviveFailedWrites() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void WatchForInterruptions(std::optional<double> timeout_seconds) {
  if (timeout_seconds) {
    timeout = *timeout_seconds;
    deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(timeout));
  }
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // One that the caller has turned off, as nohup does, stays off.
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread(AwaitInterruption, signals).detach();
  } catch (const std::system_error&) {
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  }
}

RunOptions Interruptible(std::vector<std::string> outputs) {
  return {std::move(outputs), [] { return received_signal != 0; }, deadline};
}

void CheckInterruption() {
  if (received_signal != 0 || TimedOut()) Fail(ErrorKind::kCancelled, "interrupted");
}

void ExitIfInterrupted() {
  const int number = received_signal;
  if (number == 0 && !TimedOut()) return;
  RemoveTemporaryFiles();
  // Past the C library's buffers, whose lock a thread that is stuck on a full pipe may hold.
  const std::string cause = number != 0 ? "interrupted" : fmt::format("timed out after {} s", timeout);
  const std::string line = fmt::format("{}error: {}\n", IsTerminal(stderr) ? "\n" : "", cause);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  if (number == 0) _exit(1);
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(number);
  _exit(kSignalStatus + number);
}

bool IsTerminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

std::vector<std::string> Glob(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), GLOB_TILDE, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::optional<int> RunProgram(const std::vector<std::string>& words, const std::string& log) {
  pid_t child = 0;
  const int error = Spawn(words, log, child);
  if (error == ENOENT) return std::nullopt;
  if (error != 0) Fail(ErrorKind::kIo, "cannot start {}: {}", Quoted(words[0]), std::generic_category().message(error));
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (received_signal != 0 || TimedOut()) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  CheckInterruption();
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalStatus + WTERMSIG(status);
}

}  // namespace ortlite::cli
