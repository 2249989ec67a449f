#include "tests/fuzz/clock.h"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

namespace ortlite::fuzz {

double ProcessorSeconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

void RestartHangTimer() {
  [[maybe_unused]] static const auto previous = std::signal(SIGPROF, [](int) {
    constexpr std::string_view kMessage = "finding: the input hangs\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    std::abort();
  });
  const itimerval timer = {.it_interval = {}, .it_value = {.tv_sec = 10, .tv_usec = 0}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void ExitWhenTimeIsUp() {
  static const char* const seconds = std::getenv("ORTLITE_FUZZ_SECONDS");
  if (seconds == nullptr || ProcessorSeconds() < std::strtod(seconds, nullptr)) return;
  const itimerval off = {};
  setitimer(ITIMER_PROF, &off, nullptr);
  std::fprintf(stderr, "finished after %.0f s of processor time\n", ProcessorSeconds());
  std::exit(0);
}

}  // namespace ortlite::fuzz
