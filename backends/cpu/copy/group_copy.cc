#include "backends/cpu/copy/group_copy.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "core/tensor/shape.h"
#include "core/tensor/units.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kBytes = ShuffleBlock::kBytes;

// Each unit or block is a pass over a stretch of the output, which must stay in the first cache meanwhile.
constexpr int64_t kStretchBytes = 4096;

// Covers the 16 `sources` with windows that end at `end` or before. False if that takes too many.
bool FindWindows(std::span<const int64_t> sources, int64_t end, ShuffleBlock& block) {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  for (int64_t covered = std::numeric_limits<int64_t>::min();; ++block.windows) {
    int64_t lowest = kNone;
    for (const int64_t source : sources) lowest = source >= covered ? std::min(lowest, source) : lowest;
    if (lowest == kNone) return true;
    if (block.windows == ShuffleBlock::kMostWindows) return false;
    const int64_t start = block.starts[block.windows] = std::min(lowest, end - kBytes);
    covered = start + kBytes;
    std::ranges::transform(sources, block.picks[block.windows].begin(), [&](int64_t source) {
      return source >= lowest && source < covered ? static_cast<uint8_t>(source - start) : ShuffleBlock::kSkip;
    });
  }
}

}  // namespace

GroupCopy::GroupCopy(const ShuffleRoutines& simd, std::span<const Unit> units, int64_t unit_bytes, int64_t from_step,
                     int64_t to_step)
    : simd_(simd), unit_count_(std::ssize(units)), unit_bytes_(unit_bytes), from_step_(from_step), to_step_(to_step) {
  std::ranges::copy(units, units_.begin());
  if (!PlanShuffles()) period_ = 0;
}

bool GroupCopy::PlanShuffles() {
  if (unit_bytes_ >= kBytes || to_step_ != unit_count_ * unit_bytes_ || from_step_ == 0) return false;
  for (int64_t unit = 0; unit < unit_count_; ++unit) {
    if (units_[unit].to != unit * unit_bytes_) return false;
  }
  // A period is whole blocks, and its sources span a window at least.
  const int64_t least = CeilDiv(kBytes - unit_bytes_, std::abs(from_step_)) + 1;
  period_ = RoundUp(least, kBytes / std::gcd(kBytes, to_step_));
  if (period_ * to_step_ > kMostBlocks * kBytes) return false;

  std::array<int64_t, kMostBlocks * kBytes> storage;
  const std::span<int64_t> sources(storage.data(), period_ * to_step_);
  auto source = sources.begin();
  for (int64_t group = 0; group < period_; ++group) {
    for (int64_t unit = 0; unit < unit_count_; ++unit, source += unit_bytes_)
      std::iota(source, source + unit_bytes_, group * from_step_ + units_[unit].from);
  }
  const int64_t end = std::ranges::max(sources) + 1;
  for (int64_t block = 0; block * kBytes < std::ssize(sources); ++block) {
    if (!FindWindows(sources.subspan(block * kBytes, kBytes), end, blocks_[block])) return false;
  }
  return true;
}

void GroupCopy::Shuffle(const std::byte* from, std::byte* to, int64_t periods) const {
  const int64_t period_bytes = period_ * to_step_;
  for (int64_t block = 0; block * kBytes < period_bytes; ++block)
    simd_.shuffle(blocks_[block], from, period_ * from_step_, to + block * kBytes, period_bytes, periods);
}

void GroupCopy::Run(const std::byte* from, std::byte* to, int64_t groups) const {
  if (period_ == 0 || groups < period_) {
    const int64_t stretch = unit_count_ == 1 ? groups : std::max<int64_t>(kStretchBytes / to_step_, 16);
    for (int64_t first = 0; first < groups; first += stretch) {
      for (const Unit& unit : std::span(units_).first(unit_count_)) {
        CopyUnits(from + first * from_step_ + unit.from, from_step_, to + first * to_step_ + unit.to, to_step_,
                  std::min(stretch, groups - first), unit_bytes_);
      }
    }
    return;
  }
  const int64_t periods = groups / period_;
  const int64_t stretch = kStretchBytes / (period_ * to_step_);
  for (int64_t first = 0; first < periods; first += stretch)
    Shuffle(from + first * period_ * from_step_, to + first * period_ * to_step_, std::min(stretch, periods - first));
  // The last period overlaps the one before it.
  if (periods * period_ < groups)
    Shuffle(from + (groups - period_) * from_step_, to + (groups - period_) * to_step_, 1);
}

}  // namespace ortlite::cpu
