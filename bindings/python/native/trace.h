// The runs of a session that is being profiled. _profile.py writes them to a file.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstdint>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::python {

namespace nb = nanobind;

// The GIL guards it.
class Trace {
 public:
  struct Run {
    std::chrono::steady_clock::time_point start;  // By the clock of Python's time.monotonic_ns.
    std::chrono::steady_clock::time_point end;
    std::vector<StepProfile> steps;
  };

  // For a run of the calling thread.
  void Add(Run run);

  static void Define(nb::module_& module);

 private:
  nb::list Describe() const;

  std::vector<Run> runs_;
  std::vector<uint64_t> threads_;  // Parallel to `runs_`.
  int64_t events_ = 0;
  int64_t dropped_runs_ = 0;
};

}  // namespace ortlite::python
