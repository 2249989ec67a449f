#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "core/error.h"
#include "tools/support/process.h"
#include "tools/support/signals.h"

namespace ortlite::cli {
namespace {

constexpr int kSignalStatus = 128;  // Shells add the signal's number to it.

sigset_t held_signals;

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

void PrepareStreams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::vector<std::string> ExpandAsShell(const std::string& word) { return {word}; }

bool IsTerminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool EnableColours(std::FILE* stream) { return IsTerminal(stream); }

bool WriteText(std::string_view text, std::FILE* stream) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

void HoldSignals() {
  sigemptyset(&held_signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // One that the caller has turned off, as nohup does, stays off.
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held_signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &held_signals, nullptr);
}

void ReleaseSignals() { pthread_sigmask(SIG_UNBLOCK, &held_signals, nullptr); }

int AwaitSignal(std::chrono::nanoseconds patience) {
  const timespec wait = {.tv_sec = patience.count() / 1'000'000'000, .tv_nsec = patience.count() % 1'000'000'000};
  return std::max(0, sigtimedwait(&held_signals, nullptr, &wait));
}

void EndProcess(std::string_view last_words, int signal) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, last_words.data(), last_words.size());
  if (signal == 0) _exit(1);
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(signal);
  _exit(kSignalStatus + signal);
}

std::vector<std::string> PythonNames() { return {"python3", "python"}; }

std::optional<int> RunProgram(const std::vector<std::string>& words, const std::string& log) {
  pid_t child = 0;
  const int error = Spawn(words, log, child);
  if (error == ENOENT) return std::nullopt;
  if (error != 0) Fail(ErrorKind::kIo, "cannot start {}: {}", Quoted(words[0]), std::generic_category().message(error));
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (IsInterrupted()) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  CheckInterruption();
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalStatus + WTERMSIG(status);
}

}  // namespace ortlite::cli
