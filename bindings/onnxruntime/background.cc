#include "bindings/onnxruntime/background.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/system/platform.h"

namespace ortlite::onnxruntime {
namespace {

constexpr int kLeastThreads = 4;

}  // namespace

struct Background::State {
  // Until it is finishing, and no job is left.
  void Work() {
    std::unique_lock lock(mutex);
    while (true) {
      ++idle;
      changed.wait(lock, [&] { return is_finishing || !jobs.empty(); });
      --idle;
      if (jobs.empty()) return;
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;
  std::vector<std::thread> threads;
  size_t idle = 0;
  bool is_finishing = false;
};

Background::Background() : state_(std::make_shared<State>()) {}

void Background::Add(std::function<void()> job) {
  const std::lock_guard lock(state_->mutex);
  const bool has_room = std::ssize(state_->threads) < std::max(kLeastThreads, AvailableCores());
  if (state_->idle <= state_->jobs.size() && has_room && !state_->is_finishing) {
    state_->threads.emplace_back([state = state_] { state->Work(); });
  }
  state_->jobs.push_back(std::move(job));
  state_->changed.notify_one();
}

void Background::Finish() {
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(state_->mutex);
    state_->is_finishing = true;
    threads.swap(state_->threads);
  }
  if (threads.empty()) return;
  state_->changed.notify_all();
  for (std::thread& thread : threads) {
    if (thread.get_id() == std::this_thread::get_id()) {
      thread.detach();
    } else {
      thread.join();
    }
  }
  state_->Work();  // If the only thread is this one.
}

}  // namespace ortlite::onnxruntime
