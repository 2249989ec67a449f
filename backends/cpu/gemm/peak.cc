#include "backends/cpu/gemm/peak.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "backends/cpu/cpu.h"

namespace ortlite {
namespace {

constexpr int64_t kCostly = int64_t{1} << 30;

// The shortest of several times.
double BestSeconds(int repeats, FunctionRef<void()> work) {
  double best = 0;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (repeat == 0 || seconds < best) best = seconds;
  }
  return best;
}

}  // namespace

MachinePeak MeasurePeak(Isa isa, int threads) {
  const cpu::Routines& simd = cpu::RoutinesFor(isa);
  const std::unique_ptr<Threads> pool = Threads::Create(threads);
  std::atomic<int64_t> flops = 0;
  const double compute_seconds = BestSeconds(8, [&] {
    flops = 0;
    pool->ParallelFor(threads, kCostly,
                      [&](int64_t begin, int64_t end, int) { flops += simd.exercise((end - begin) << 22); });
  });

  constexpr int64_t kBytes = int64_t{64} << 20;
  const std::shared_ptr<void> memory = AllocateHost(2 * kBytes);
  auto* bytes = static_cast<std::byte*>(memory.get());
  std::memset(bytes, 1, 2 * kBytes);
  const double copy_seconds = BestSeconds(5, [&] {
    pool->ParallelFor(threads, kCostly, [&](int64_t begin, int64_t end, int) {
      const int64_t first = kBytes * begin / threads;
      std::memcpy(bytes + kBytes + first, bytes + first, kBytes * end / threads - first);
    });
  });
  return {static_cast<double>(flops) / compute_seconds, 2 * kBytes / copy_seconds};
}

}  // namespace ortlite
