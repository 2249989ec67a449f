// The fast methods scale the scores after their product, and divide after they have summed the values, so either may
// overflow where the graph's own steps would not. A query whose result is not finite is therefore done again, in
// float64. That also settles what a NaN, an infinity or a row that is all masked come to.
#pragma once

#include <span>

#include "backends/cpu/attention/method.h"

namespace ortlite::cpu {

class CarefulAttention {
 public:
  CarefulAttention(const AttentionProblem& problem, ScratchLayout& worker)
      : problem_(problem), weights_(worker.Add<double>(problem.keys)), sums_(worker.Add<double>(problem.width)) {}

  // Looks at the results of the queries from `first` on, whose weights had the sums `totals`.
  void Mend(const KernelContext& context, int64_t head, int64_t first, std::span<const float> totals,
            std::byte* scratch) const;

 private:
  bool Weigh(const KernelContext& context, int64_t head, int64_t query, std::span<double> weights) const;
  void Blend(const StridedMatrix& values, std::span<const double> weights, float* result, std::byte* scratch) const;

  const AttentionProblem& problem_;
  ScratchLayout::Part<double> weights_;
  ScratchLayout::Part<double> sums_;
};

}  // namespace ortlite::cpu
