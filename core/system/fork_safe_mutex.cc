#include "core/system/fork_safe_mutex.h"

#include <array>
#include <atomic>

#include "core/system/platform.h"

namespace ortlite {
namespace {

std::array<std::mutex, 32> mutexes;

void LockAll() {
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void UnlockAll() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  static std::atomic<size_t> count = 0;
  static std::once_flag registered;
  std::call_once(registered, CallAroundForks, LockAll, UnlockAll);
  shared_ = &mutexes[count++ % mutexes.size()];
}

}  // namespace ortlite
