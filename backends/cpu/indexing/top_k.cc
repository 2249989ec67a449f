// TopK. A long line is seen as the rows of a matrix, and vectors find the best element of each column. The k-th best of
// those bounds the result, so only about k columns need a closer look.
#include "ops/tensor/top_k.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/element_routines.h"
#include "backends/cpu/simd/folds.h"
#include "core/system/counted_order.h"

namespace ortlite::cpu {
namespace {

constexpr int kIndexBits = 32;

// An unsigned integer that compares as the element does, with both zeros equal and NaNs on top.
template <typename T>
auto KeyOf(T value) {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key>(value);
  if constexpr (std::is_floating_point_v<T>) {
    const Key magnitude = bits & ~kSign;
    const Key negative = Key{0} - (bits >> (8 * sizeof(T) - 1));
    return std::isnan(value) ? ~Key{0} : kSign + ((magnitude ^ negative) - negative);
  } else {
    return std::is_signed_v<T> ? bits ^ kSign : bits;
  }
}

// Keeps the smallest `count` of the candidates that it is offered, which all differ.
template <typename Candidate>
class Ranking {
 public:
  static constexpr Candidate kNone = ~Candidate{0};

  // The candidates that its memory must have room for.
  static int64_t Room(int64_t count) { return 2 * count; }

  // At least `count` candidates must lie below the bound.
  Ranking(Candidate* memory, int64_t count, Candidate bound = kNone) : best_(memory), count_(count), bound_(bound) {
    if (count <= kMostInserted) std::fill_n(best_, count, kNone);
  }

  void Offer(Candidate candidate) {
    if (candidate < bound_) Keep(candidate);
  }

  // The worst of those that are kept. Call it, or Sorted, once after all offers.
  Candidate Last() {
    if (count_ > kMostInserted) ThinOut();
    return best_[count_ - 1];
  }

  const Candidate* Sorted() {
    if (held_ > count_) ThinOut();
    if (count_ >= kLeastByDigits) return SortByDigits();
    if (count_ > kMostInserted) std::sort(best_, best_ + count_);
    return best_;
  }

 private:
  static constexpr int64_t kMostBranchless = 16;
  static constexpr int64_t kMostInserted = 64;
  static constexpr int64_t kLeastByDigits = 256;

  // Few are kept sorted. Of many, up to twice as many are collected, and then cut back.
  [[gnu::noinline]] void Keep(Candidate candidate) {
    Candidate* best = best_;
    if (count_ > kMostInserted) {
      best[held_++] = candidate;
      if (held_ == Room(count_)) ThinOut();
      return;
    }
    int64_t place = count_ - 1;
    if (count_ <= kMostBranchless) {
      for (; place > 0; --place) best[place] = std::min(best[place], std::max(best[place - 1], candidate));
      best[0] = std::min(best[0], candidate);
    } else {
      for (; place > 0 && candidate < best[place - 1]; --place) best[place] = best[place - 1];
      best[place] = candidate;
    }
    bound_ = std::min(bound_, best[count_ - 1]);
  }

  void ThinOut() {
    CountedOrder order;
    std::nth_element(best_, best_ + count_ - 1, best_ + held_, std::ref(order));
    held_ = count_;
    bound_ = best_[count_ - 1];
  }

  // A radix sort, between the two halves of the memory. It skips the bytes in which all agree.
  const Candidate* SortByDigits() {
    std::span<Candidate> from(best_, count_);
    std::span<Candidate> to(best_ + count_, count_);
    Candidate varying = 0;
    for (const Candidate candidate : from) varying |= candidate ^ from[0];
    for (size_t shift = 0; shift < 8 * sizeof(Candidate); shift += 8) {
      const auto digit = [shift](Candidate candidate) { return static_cast<uint8_t>(candidate >> shift); };
      if (digit(varying) == 0) continue;
      std::array<uint32_t, 256> places{};
      for (const Candidate candidate : from) ++places[digit(candidate)];
      uint32_t before = 0;
      for (uint32_t& place : places) before += std::exchange(place, before);
      constexpr int64_t kReported = 1 << 14;
      for (int64_t first = 0; first < count_; first += kReported) {
        const std::span<Candidate> part = from.subspan(first, std::min(kReported, count_ - first));
        for (const Candidate candidate : part) to[places[digit(candidate)]++] = candidate;
        CountWork(16 * std::ssize(part));
      }
      std::swap(from, to);
    }
    return from.data();
  }

  Candidate* best_;
  int64_t count_;
  int64_t held_ = 0;
  Candidate bound_;  // Nothing from here on can be among the best.
};

// It compares elements of type T, to which narrower integers are widened.
template <typename T>
class TopKKernel final : public Kernel {
 public:
  TopKKernel(const Cpu& cpu, const RankingOp& op, const Operands& operands, int axis)
      : largest_(op.largest()),
        bytes_(BitWidth(operands.inputs[0].dtype()) / 8),
        length_(operands.inputs[0].shape()[axis]),
        count_(operands.outputs[0].shape()[axis]),
        lines_(operands.inputs[0].tensor.size() / length_),
        fold_(FoldRoutineFor(cpu.isa, Fold::kMax, kDTypeOf<T>)),
        widen_(bytes_ == sizeof(T) ? nullptr : CastRoutine(cpu.isa, operands.inputs[0].dtype(), kDTypeOf<T>)) {
    // So many columns make looking at each of them take as long as looking into k.
    const auto balanced = static_cast<int64_t>(std::sqrt(static_cast<double>(count_) * static_cast<double>(length_)));
    if (length_ >= 16 * count_ && length_ >= 4 * kMostLanes) columns_ = RoundUp(balanced, kMostLanes);
    ScratchLayout worker;
    best_ = worker.Add<Candidate>(Ranking<Candidate>::Room(count_));
    widened_ = worker.Add<T>(widen_ != nullptr ? length_ : 0);
    extremes_ = worker.Add<T>(columns_);
    chosen_ = worker.Add<uint32_t>(columns_);
    info_ = {fmt::format("top_k {}", Name(operands.inputs[0].dtype())), 0, worker.bytes()};
  }

  void Run(const KernelContext& context) const override {
    context.threads().ParallelFor(lines_, length_ / 2 + 100 * count_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t line = begin; line < end; ++line) {
        const std::byte* input = context.input<std::byte>(0) + line * length_ * bytes_;
        const Candidate* best = Rank(input, context.scratch_of(worker));
        for (int64_t at = line * count_; at < (line + 1) * count_; ++at, ++best) {
          const int64_t index = context.output<int64_t>(1)[at] = static_cast<uint32_t>(*best);
          if (widen_ == nullptr) {
            context.output<T>()[at] = reinterpret_cast<const T*>(input)[index];
          } else {
            std::memcpy(context.output<std::byte>() + at * bytes_, input + index * bytes_, bytes_);
          }
        }
      }
    });
  }

 private:
  // A key above an index, so that the smallest comes first in the result.
  using Candidate = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
  using Key = decltype(KeyOf(T()));

  // The columns that may hold one of the best elements, which all lie below the bound.
  struct Shortlist {
    std::span<const uint32_t> columns;
    Candidate bound = Ranking<Candidate>::kNone;
  };

  Candidate CandidateOf(T value, int64_t index) const {
    return Candidate{KeyOf(value) ^ (largest_ ? ~Key{0} : 0)} << kIndexBits | static_cast<uint32_t>(index);
  }

  const Candidate* Rank(const std::byte* line, std::byte* scratch) const {
    if (widen_ != nullptr) widen_({.arguments = {{{line}}}, .output = widened_.In(scratch), .count = length_});
    const T* values = widen_ != nullptr ? widened_.In(scratch) : reinterpret_cast<const T*>(line);
    const int64_t rows = columns_ == 0 ? 0 : length_ / columns_;
    const auto [chosen, bound] = rows == 0 ? Shortlist() : ChooseColumns(values, rows, scratch);
    Ranking<Candidate> ranking(best_.In(scratch), count_, bound);
    // From the end where the line seems to improve, so that few candidates push others out.
    const bool backwards = CandidateOf(values[length_ - 1], 0) < CandidateOf(values[0], 0);
    const auto offer = [&](int64_t index) { ranking.Offer(CandidateOf(values[index], index)); };
    for (int64_t index = rows * columns_; index < length_; ++index) offer(index);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = (backwards ? rows - 1 - row : row) * columns_;
      for (const uint32_t column : chosen) offer(first + column);
    }
    return ranking.Sorted();
  }

  // A NaN hides a column's minimum, so such a column is always chosen.
  Shortlist ChooseColumns(const T* values, int64_t rows, std::byte* scratch) const {
    T* extremes = extremes_.In(scratch);
    fold_({values, extremes, rows, columns_}, largest_ ? Fold::kMax : Fold::kMin, kDTypeOf<T>);
    Ranking<Candidate> ranking(best_.In(scratch), count_);
    for (int64_t column = 0; column < columns_; ++column) ranking.Offer(CandidateOf(extremes[column], column));
    const Candidate bound = ranking.Last() | UINT32_MAX;
    uint32_t* chosen = chosen_.In(scratch);
    size_t count = 0;
    for (int64_t column = 0; column < columns_; ++column) {
      chosen[count] = static_cast<uint32_t>(column);
      count += CandidateOf(extremes[column], 0) <= bound || std::isnan(extremes[column]) ? 1 : 0;
    }
    return {{chosen, count}, bound};
  }

  bool largest_;
  int64_t bytes_;
  int64_t length_;
  int64_t count_;
  int64_t lines_;
  int64_t columns_ = 0;  // 0 for a line that is too short for them.
  FoldRoutine* fold_;
  ElementRoutine* widen_;
  ScratchLayout::Part<Candidate> best_;
  ScratchLayout::Part<T> widened_;
  ScratchLayout::Part<T> extremes_;
  ScratchLayout::Part<uint32_t> chosen_;
};

std::unique_ptr<Kernel> MakeKernel(const Cpu& cpu, const RankingOp& op, const Operands& operands, int axis) {
  switch (operands.inputs[0].dtype()) {
    case DType::kFloat32:
      return std::make_unique<TopKKernel<float>>(cpu, op, operands, axis);
    case DType::kFloat64:
      return std::make_unique<TopKKernel<double>>(cpu, op, operands, axis);
    case DType::kUint64:
      return std::make_unique<TopKKernel<uint64_t>>(cpu, op, operands, axis);
    case DType::kUint32:
    case DType::kInt64:
      return std::make_unique<TopKKernel<int64_t>>(cpu, op, operands, axis);
    default:
      return std::make_unique<TopKKernel<int32_t>>(cpu, op, operands, axis);
  }
}

}  // namespace

std::optional<Offer> ConsiderTopK(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* top = As<RankingOp>(op);
  if (top == nullptr || FoldRoutineFor(cpu.isa, Fold::kMax, operands.inputs[0].dtype()) == nullptr) return std::nullopt;
  const int axis = top->Axis(operands.inputs[0].rank());
  if (operands.inputs[0].shape()[axis] >= UINT32_MAX) return std::nullopt;
  const LayoutNeed lines = LayoutNeed::Dense(WithInnermost(OrderOf(operands.inputs[0]), axis));
  return Offer{{lines}, {lines, lines}, {}, [&cpu, top, axis](const Operands& placed, WeightCache&) {
                 return MakeKernel(cpu, *top, placed, axis);
               }};
}

}  // namespace ortlite::cpu
