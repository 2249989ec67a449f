#include "backends/cpu/gemm/peak.h"

#include <algorithm>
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
  const auto copy_rate = [&](int64_t size) {
    const int64_t repeats = std::max<int64_t>(kBytes / 4 / size, 1);
    const double seconds = BestSeconds(5, [&] {
      pool->ParallelFor(threads, kCostly, [&](int64_t begin, int64_t end, int) {
        const int64_t first = size * begin / threads;
        for (int64_t repeat = 0; repeat < repeats; ++repeat)
          std::memcpy(bytes + size + first, bytes + first, size * end / threads - first);
      });
    });
    return static_cast<double>(2 * size * repeats) / seconds;
  };
  MachinePeak peak{static_cast<double>(flops) / compute_seconds, copy_rate(kBytes)};
  peak.cached_bytes_per_second[2.0 * kBytes] = peak.copy_bytes_per_second;
  for (int64_t size = 16 << 10; size < kBytes; size *= 4)
    peak.cached_bytes_per_second[2 * static_cast<double>(size)] = copy_rate(size);
  return peak;
}

double MachinePeak::BoundSeconds(double flops, double bytes) const {
  if (cached_bytes_per_second.empty()) return 0;
  auto rate = cached_bytes_per_second.upper_bound(bytes);
  if (rate != cached_bytes_per_second.begin()) --rate;
  return std::max(flops / flops_per_second, bytes / rate->second);
}

}  // namespace ortlite
