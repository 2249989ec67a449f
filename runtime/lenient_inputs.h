// onnxruntime checks a run's inputs less than ortlite does, and its clients rely on that.
#pragma once

#include <utility>

namespace ortlite {

struct Leniency {
  bool open_scalars = false;     // An input that is declared as a scalar takes any shape.
  bool optional_unread = false;  // An input that no node reads, and that is no output, need not be fed.
};

// While it lives, the runs of this thread are so lenient.
class LenientInputsScope {
 public:
  explicit LenientInputsScope(Leniency leniency) : outer_(std::exchange(current_, leniency)) {}
  LenientInputsScope(const LenientInputsScope&) = delete;
  LenientInputsScope& operator=(const LenientInputsScope&) = delete;
  ~LenientInputsScope() { current_ = outer_; }

  static Leniency Current() { return current_; }

 private:
  static inline thread_local Leniency current_;

  Leniency outer_;
};

}  // namespace ortlite
