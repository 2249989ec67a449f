#pragma once

#include <mutex>

namespace ortlite {

// For an object that other threads may be using while one thread forks: the fork waits until none of these is held,
// so the child finds the object whole and free. They share a few real mutexes. So while holding one, take no other,
// and run no code of the caller's, such as the deleter of a borrowed tensor.
class ForkSafeMutex {
 public:
  ForkSafeMutex();

  void lock() { shared_->lock(); }
  void unlock() { shared_->unlock(); }

 private:
  std::mutex* shared_;
};

}  // namespace ortlite
