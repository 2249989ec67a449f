#include "core/system/helper_pool.h"

#include <condition_variable>
#include <mutex>
#include <system_error>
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
        threads_.emplace_back([this, worker](const std::stop_token& stop) { Serve(worker, stop); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): loops get done with fewer helpers.
    }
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
    std::condition_variable_any changed;
    bool rung = false;
  };

  void Serve(int worker, const std::stop_token& stop) {
    Bell& bell = bells_[worker];
    std::unique_lock lock(bell.mutex);
    while (bell.changed.wait(lock, stop, [&] { return bell.rung; })) {
      bell.rung = false;
      lock.unlock();
      help_(worker);
      lock.lock();
    }
  }

  Help help_;
  std::vector<Bell> bells_;  // By worker.
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<HelperPool> MakePlainPool(int helpers, HelperPool::Help help) {
  return std::make_unique<PlainPool>(helpers, std::move(help));
}

}  // namespace ortlite
