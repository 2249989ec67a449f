// Passing between Python and the library: the GIL, signals, forks and the end of the interpreter.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

namespace ortlite::python {

namespace nb = nanobind;

// Installs the handlers for fork and exit.
void WatchProcess();

// Grows by one in each forked child.
int64_t ForkGeneration();

// All calls of Python code go through this, since a daemon thread may never return from one.
nb::object CallPython(nb::handle function, const nb::tuple& arguments);

// One call into the library. A fork, or the end of the process, waits until no other thread is within such a call,
// except where it holds none of the library's locks: in Interrupted(), or in a kernel written in Python.
class LibraryCall {
 public:
  // Runs `work` without the GIL, and raises an ortlite::Error in it as the matching Python exception.
  void Run(const std::function<void()>& work);

  // For RunOptions::cancelled: whether a signal handler has raised. Takes the GIL ten times a second at most, and only
  // on the main thread.
  bool Interrupted();

  // Runs `work` with the GIL, from within the library. A Python exception leaves it as an ortlite::Error, and becomes
  // the cause of what Run raises.
  enum class Locks : uint8_t { kNone, kMayBeHeld };
  static void CallBack(Locks locks, const std::function<void()>& work);

 private:
  PyThreadState* thread_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> next_signal_check_;
  std::optional<nb::python_error> failure_;
  bool interrupted_ = false;
};

// Makes an ortlite::Error that leaves a bound function a Python exception.
void TranslateErrors();

}  // namespace ortlite::python
