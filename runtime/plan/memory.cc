#include "runtime/plan/memory.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/system/allocator.h"
#include "runtime/plan/packing.h"

namespace ortlite {
namespace {

struct Lifetime {
  int first = -1;  // Steps, both inclusive.
  int last = -1;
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
    for (const Location& location : step.inputs) touch(location.buffer);
    for (const Location& location : step.outputs) touch(location.buffer);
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
  for (int home = 0; home < backend_count; ++home) {
    std::vector<int> members;
    for (int buffer = 0; buffer < std::ssize(buffers); ++buffer) {
      if (roots[buffer] == buffer && lifetimes[buffer].first >= 0 && buffers[buffer].home == home)
        members.push_back(buffer);
    }
    std::ranges::sort(members, {}, [&](int buffer) { return std::pair(lifetimes[buffer].first, buffer); });
    std::vector<Block> blocks;
    blocks.reserve(members.size());
    for (const int buffer : members) {
      const int64_t extent = CheckedMultiply(CeilDiv(buffers[buffer].bytes, kAlignment), kAlignment);
      blocks.push_back({CheckedAdd(extent, 2 * guard_bytes), lifetimes[buffer].first, lifetimes[buffer].last});
    }
    const Packing packing = Pack(blocks);
    for (size_t index = 0; index < members.size(); ++index)
      buffers[members[index]].offset = packing.offsets[index] + guard_bytes;
    plan.arena_bytes.push_back(packing.bytes);
    plan.least_arena_bytes.push_back(packing.least_bytes);
  }
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) buffers[buffer].offset = buffers[roots[buffer]].offset;
}

}  // namespace ortlite
