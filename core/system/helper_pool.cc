#include "core/system/helper_pool.h"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace ortlite {
namespace {

class PlainPool final : public HelperPool {
 public:
  PlainPool(int helpers, Help help) : help_(std::move(help)), bells_(helpers + 1) {
    try {
      for (int worker = 1; worker <= helpers; ++worker) {
        threads_.emplace_back([this, worker] { Serve(worker); });
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): loops get done with fewer helpers.
    }
  }
  PlainPool(const PlainPool&) = delete;
  PlainPool& operator=(const PlainPool&) = delete;

  // A stop_token would say this in fewer words, but mingw's can miss the wake-up of its own semaphore.
  ~PlainPool() override {
    for (Bell& bell : bells_) {
      const std::lock_guard lock(bell.mutex);
      bell.closing = true;
      bell.changed.notify_one();
    }
    for (std::thread& thread : threads_) thread.join();
  }

  int size() const override { return static_cast<int>(threads_.size()); }

  void Call(int worker) override {
    Bell& bell = bells_[worker];
    const std::lock_guard lock(bell.mutex);
    bell.rung = true;
    bell.changed.notify_one();
  }

 private:
  struct Bell {
    std::mutex mutex;
    std::condition_variable changed;
    bool rung = false;
    bool closing = false;
  };

  void Serve(int worker) {
    Bell& bell = bells_[worker];
    std::unique_lock lock(bell.mutex);
    while (true) {
      bell.changed.wait(lock, [&] { return bell.rung || bell.closing; });
      if (!std::exchange(bell.rung, false)) return;
      lock.unlock();
      help_(worker);
      lock.lock();
    }
  }

  Help help_;
  std::vector<Bell> bells_;  // By worker.
  std::vector<std::thread> threads_;
};

}  // namespace

std::unique_ptr<HelperPool> MakePlainPool(int helpers, HelperPool::Help help) {
  return std::make_unique<PlainPool>(helpers, std::move(help));
}

}  // namespace ortlite
