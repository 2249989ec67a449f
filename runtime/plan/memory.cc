#include "runtime/plan/memory.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/allocator.h"

namespace ortlite {
namespace {

struct Lifetime {
  int first = -1;  // Steps, both inclusive.
  int last = -1;

  bool Overlaps(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

std::vector<Lifetime> Lifetimes(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const auto touch = [&](int buffer) {
      if (buffer < 0 || plan.buffers[buffer].kind != Buffer::Kind::kArena) return;
      if (lifetimes[buffer].first < 0) lifetimes[buffer].first = index;
      lifetimes[buffer].last = index;
    };
    const Step& step = plan.steps[index];
    for (const Place& place : step.inputs) touch(place.buffer);
    for (const Place& place : step.outputs) touch(place.buffer);
    touch(step.scratch);
  }
  return lifetimes;
}

// For each buffer, the one whose memory it takes over, or itself. The lifetime of that one is extended.
std::vector<int> RunInPlace(const Plan& plan, std::vector<Lifetime>& lifetimes) {
  std::vector<int> roots(plan.buffers.size());
  std::iota(roots.begin(), roots.end(), 0);
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    for (const int input : step.overwritable) {
      const int output = step.outputs[0].buffer;
      if (lifetimes[input].last != index || lifetimes[output].first != index) continue;
      roots[output] = roots[input];
      lifetimes[roots[input]].last = lifetimes[output].last;
      break;
    }
  }
  return roots;
}

}  // namespace

void PlanMemory(Plan& plan, int backend_count, int64_t guard_bytes) {
  std::vector<Lifetime> lifetimes = Lifetimes(plan);
  const std::vector<int> roots = RunInPlace(plan, lifetimes);
  std::vector<Buffer>& buffers = plan.buffers;
  const auto extent = [&](int buffer) { return RoundUp(buffers[buffer].bytes, kAlignment) + 2 * guard_bytes; };

  // Largest first, each into the lowest gap that is free for all of its life.
  std::vector<int> by_size;
  for (int buffer = 0; buffer < std::ssize(buffers); ++buffer) {
    if (roots[buffer] == buffer && lifetimes[buffer].first >= 0) by_size.push_back(buffer);
  }
  std::stable_sort(by_size.begin(), by_size.end(), [&](int a, int b) { return buffers[a].bytes > buffers[b].bytes; });
  plan.arena_bytes.assign(backend_count, 0);
  std::vector<int> by_offset;
  for (const int buffer : by_size) {
    int64_t offset = guard_bytes;
    for (const int other : by_offset) {
      if (buffers[other].home != buffers[buffer].home || !lifetimes[other].Overlaps(lifetimes[buffer])) continue;
      if (CheckedAdd(offset, extent(buffer)) <= buffers[other].offset) break;
      offset = std::max(offset, buffers[other].offset + extent(other));
    }
    buffers[buffer].offset = offset;
    by_offset.insert(std::partition_point(by_offset.begin(), by_offset.end(),
                                          [&](int other) { return buffers[other].offset <= offset; }),
                     buffer);
    int64_t& total = plan.arena_bytes[buffers[buffer].home];
    total = std::max(total, CheckedAdd(offset, extent(buffer)) - guard_bytes);
  }
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) buffers[buffer].offset = buffers[roots[buffer]].offset;
}

}  // namespace ortlite
