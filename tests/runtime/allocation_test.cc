// A repeated RunInto allocates nothing. Every call of the C allocator is counted, and operator new goes through that.
#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "core/elements.h"
#include "core/sanitizers.h"
#include "tests/harness/networks.h"

// A sanitizer has its own allocator, and its checks of each step allocate.
#if defined(__GLIBC__) && !defined(ORTLITE_ADDRESS_SANITIZER) && !defined(ORTLITE_THREAD_SANITIZER)

namespace {
std::atomic<int64_t> allocations = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): the names and signatures are the C library's.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-*)

namespace ortlite::testing {
namespace {

int64_t AllocationsOf(const std::function<void()>& work) {
  const int64_t before = allocations;
  work();
  return allocations - before;
}

TEST(Allocations, NoneInARepeatedRunInto) {
  for (const Network& network : Networks()) {
    const Model model = network.load({});
    for (const int threads : {1, 2}) {
      SCOPED_TRACE(network.name + " on " + std::to_string(threads));
      Session session(model, {.threads = threads});
      const std::vector<NamedValue> inputs = network.inputs(40);
      std::vector<Value> want;
      EXPECT_GT(AllocationsOf([&] { want = session.Run(inputs); }), 0);
      std::vector<NamedValue> outputs;
      for (const Value& result : want) outputs.emplace_back(Tensor(result.dtype(), result.tensor().shape()));
      const RunOptions options{.cancelled = [] { return false; }};
      const std::function<void()> runs = [&] {
        for (int run = 0; run < 3; ++run) session.RunInto(inputs, outputs, options);
      };
      runs();
      // The pool's thread allocates once as it starts, which on a busy machine may be late.
      int64_t count = AllocationsOf(runs);
      for (int retry = 0; threads > 1 && count > 0 && retry < 3; ++retry) count = AllocationsOf(runs);
      EXPECT_EQ(count, 0);
      for (size_t index = 0; index < want.size(); ++index) {
        EXPECT_TRUE(Identical(outputs[index].value.tensor(), want[index].tensor()));
      }
    }
  }
}

}  // namespace
}  // namespace ortlite::testing
#endif
