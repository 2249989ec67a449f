#include "ops/ml/coupling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "ops/ml/scores.h"

namespace ortlite {
namespace {

class MajorityVoteOp final : public TensorOp {
 public:
  explicit MajorityVoteOp(Tensor labels) : labels_(std::move(labels)) {}

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{labels_.dtype(), {inputs[0].shape()[0]}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const float* decision = inputs[0].values<float>().data();
    std::vector<int> wins(labels_.size());
    WriteLabels(labels_, outputs[0], [&](int64_t /*row*/) {
      std::ranges::fill(wins, 0);
      for (size_t first = 0; first < wins.size(); ++first) {
        for (size_t second = first + 1; second < wins.size(); ++second) {
          const int first_wins = *decision++ > 0 ? 1 : 0;
          wins[first] += first_wins;
          wins[second] += 1 - first_wins;
        }
      }
      return std::ranges::max_element(wins) - wins.begin();
    });
  }

 private:
  Tensor labels_;
};

// The second method of Wu, Lin and Weng (2004). With r[i][j] the probability that i beats j, it finds the p of sum 1
// that minimizes the sum of (r[j][i] p[i] - r[i][j] p[j])^2, which is p'Qp, one coordinate at a time. It stops where
// LIBSVM does, so early that the rule shows in the results.
class PairwiseCouplingOp final : public TensorOp {
 public:
  PairwiseCouplingOp(int64_t classes, Tensor slopes, Tensor offsets)
      : classes_(classes), slopes_(std::move(slopes)), offsets_(std::move(offsets)) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{DType::kFloat32, {inputs[0].shape()[0], classes_}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const float* decisions = inputs[0].values<float>().data();
    float* results = outputs[0].values<float>().data();
    const int64_t cycles = 40 * classes_ * classes_;
    context.threads().ParallelFor(inputs[0].shape()[0], cycles, [&](int64_t begin, int64_t end, int) {
      std::vector<double> memory = ScratchVector<double>((classes_ + 2) * classes_);
      const std::span<double> p = std::span(memory).first(classes_);
      const std::span<double> qp = std::span(memory).subspan(classes_, classes_);
      const std::span<double> q = std::span(memory).subspan(2 * classes_);
      for (int64_t row = begin; row < end; ++row) {
        FillMatrix(decisions + row * slopes_.size(), q);
        Minimize(q, p, qp);
        std::ranges::transform(p, results + row * classes_, [](double value) { return static_cast<float>(value); });
      }
    });
  }

 private:
  void FillMatrix(const float* decisions, std::span<double> q) const {
    constexpr double kLeast = 1e-7;
    const float* slope = slopes_.values<float>().data();
    const float* offset = offsets_.values<float>().data();
    std::ranges::fill(q, 0);
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        const double wins = std::clamp(1 / (1.0 + std::exp(*slope++ * *decisions++ + *offset++)), kLeast, 1 - kLeast);
        const double loses = 1 - wins;
        q[i * classes_ + i] += loses * loses;
        q[j * classes_ + j] += wins * wins;
        q[i * classes_ + j] = q[j * classes_ + i] = -wins * loses;
      }
    }
  }

  // At the minimum, every element of Qp equals p'Qp.
  void Minimize(std::span<const double> q, std::span<double> p, std::span<double> qp) const {
    constexpr int kMostSweeps = 100;
    const double tolerance = 0.005 / static_cast<double>(classes_);
    const auto dot = [&](const double* other) { return std::inner_product(p.begin(), p.end(), other, 0.0); };
    std::ranges::fill(p, 1 / static_cast<double>(classes_));
    for (int64_t i = 0; i < classes_; ++i) qp[i] = dot(&q[i * classes_]);
    double objective = dot(qp.data());
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      if (std::ranges::none_of(qp, [&](double value) { return std::abs(value - objective) >= tolerance; })) return;
      for (int64_t i = 0; i < classes_; ++i) {
        const double* row = &q[i * classes_];
        const double step = (objective - qp[i]) * (1 / row[i]);
        const double shrink = 1 / (1 + step);  // Brings the sum back to 1.
        objective = (objective + step * (step * row[i] + 2 * qp[i])) * shrink * shrink;
        for (int64_t j = 0; j < classes_; ++j) {
          qp[j] = (qp[j] + step * row[j]) * shrink;
          p[j] *= shrink;
        }
        p[i] += step * shrink;
      }
    }
  }

  int64_t classes_;
  Tensor slopes_;
  Tensor offsets_;
};

}  // namespace

OpPointer MakeMajorityVote(Tensor labels) { return std::make_shared<MajorityVoteOp>(std::move(labels)); }

OpPointer MakePairwiseCoupling(int64_t classes, Tensor slopes, Tensor offsets) {
  return std::make_shared<PairwiseCouplingOp>(classes, std::move(slopes), std::move(offsets));
}

}  // namespace ortlite
