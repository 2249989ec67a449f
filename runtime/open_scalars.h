// onnxruntime checks no shape against an input that is declared as a scalar, and its clients rely on that.
#pragma once

#include <utility>

namespace ortlite {

// While it lives, the runs of this thread take any shape for such an input too.
class OpenScalarsScope {
 public:
  OpenScalarsScope() : was_open_(std::exchange(is_open_, true)) {}
  OpenScalarsScope(const OpenScalarsScope&) = delete;
  OpenScalarsScope& operator=(const OpenScalarsScope&) = delete;
  ~OpenScalarsScope() { is_open_ = was_open_; }

  static bool IsOpen() { return is_open_; }

 private:
  static inline thread_local bool is_open_ = false;

  bool was_open_;
};

}  // namespace ortlite
