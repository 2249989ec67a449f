// The threads of a session's asynchronous runs.
#pragma once

#include <functional>
#include <memory>

namespace ortlite::onnxruntime {

class Background {
 public:
  Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { Finish(); }

  // `job` must not throw. It starts at once unless many are running, so that one may wait for another.
  void Add(std::function<void()> job);

  // Returns once all jobs are done, but for the one that calls it.
  void Finish();

 private:
  struct State;

  std::shared_ptr<State> state_;  // The threads share it, since a job may destroy this.
};

}  // namespace ortlite::onnxruntime
