// What ortlite-helper.js needs to become a thread of the module, and the locks that the threads share.
//
// Emscripten's libraries for Wasm Workers lock the heap, but their POSIX locks do nothing. Those below replace them,
// for std::mutex, std::call_once and local statics. They spin, since a page's main thread may not sleep, and all are
// held only briefly.
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cstddef>

#include "core/system/helper_pool_wasm.h"
#include "core/system/platform.h"
#include "ortlite/export.h"

namespace {

constexpr size_t kStackBytes = 4 << 20;

std::atomic<bool> helper_has_crashed = false;

// std::mutex starts as zeros.
int* StateOf(pthread_mutex_t* mutex) { return reinterpret_cast<int*>(mutex); }

}  // namespace

extern "C" {

void __wasm_init_tls(void* storage);  // The linker makes it.

// Memory for one helper, which is never freed, or null. The stack lies below the result, and thread-local data above.
ORTLITE_API void* OrtliteWebHelperMemory() {
  auto* memory = static_cast<std::byte*>(ortlite::AllocateAligned(kStackBytes + __builtin_wasm_tls_size()));
  return memory == nullptr ? nullptr : memory + kStackBytes;
}

// The stack pointer must have been set to `memory`.
ORTLITE_API void OrtliteWebHelperJoin(void* memory) {
  __wasm_init_tls(memory);
  ortlite::JoinHelpers();
}

ORTLITE_API void OrtliteWebHelperServe() { ortlite::ServePools(); }

ORTLITE_API void OrtliteWebHelperCrashed() { helper_has_crashed = true; }

ORTLITE_API void OrtliteWebHelpersDismiss() { ortlite::DismissHelpers(); }

// Every wait for another thread passes through here, so none goes on for ever after a crash.
int sched_yield() {
  if (helper_has_crashed) __builtin_trap();
  return 0;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  while (__atomic_exchange_n(StateOf(mutex), 1, __ATOMIC_ACQUIRE) != 0) sched_yield();
  return 0;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  __atomic_store_n(StateOf(mutex), 0, __ATOMIC_RELEASE);
  return 0;
}

// POSIX lets a wait end without a signal, so the caller tests its condition again. The library's own is not
// weak, so the link has --wrap for it.
int __wrap_pthread_cond_wait(pthread_cond_t* /*condition*/, pthread_mutex_t* mutex) {
  pthread_mutex_unlock(mutex);
  sched_yield();
  return pthread_mutex_lock(mutex);
}

// The exceptions that a thread is handling, as the Itanium ABI lays them out. The library has one set for all threads.
void* __cxa_get_globals() {
  static thread_local struct {
    void* caught;
    unsigned uncaught;
  } exceptions;
  return &exceptions;
}
void* __cxa_get_globals_fast() { return __cxa_get_globals(); }

}  // extern "C"
