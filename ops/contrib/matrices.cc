// Inverse and CDist.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <utility>

#include "core/backend/weight.h"
#include "core/graph/builder.h"
#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/ml/distances.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// A singular matrix gives infinities and NaNs.
class InverseOp final : public TensorOp {
 public:
  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Shape& shape = inputs[0].shape();
    if (shape.size() < 2 || shape.back() != shape.end()[-2])
      Invalid("only square matrices have an inverse, but the input has the shape {}", ToString(shape));
    return {TypeOf(inputs[0])};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const int64_t order = inputs[0].shape().back();
    const int64_t size = order * order;
    context.threads().ParallelFor(inputs[0].size() / size, CheckedMultiply(size, order),
                                  [&](int64_t begin, int64_t end, int /*worker*/) {
                                    std::vector<double> matrix = ScratchVector<double>(size);
                                    for (int64_t index = begin; index < end; ++index) {
                                      Widen<double>(inputs[0], index * size, matrix);
                                      Invert(matrix, order);
                                      Narrow<double>(matrix, outputs[0], index * size);
                                    }
                                  });
  }

 private:
  // Gauss-Jordan elimination in place, with the largest element of each column as its pivot.
  static void Invert(std::vector<double>& matrix, int64_t order) {
    const auto row = [&](int64_t index) { return std::span(matrix).subspan(index * order, order); };
    Ints pivots(order);
    for (int64_t step = 0; step < order; ++step) {
      CountWork(order * order);
      int64_t& pivot = pivots[step] = step;
      for (int64_t other = step + 1; other < order; ++other) {
        if (std::abs(row(other)[step]) > std::abs(row(pivot)[step])) pivot = other;
      }
      const std::span<double> own = row(step);
      if (pivot != step) std::ranges::swap_ranges(own, row(pivot));
      const double divisor = std::exchange(own[step], 1);
      for (double& element : own) element /= divisor;
      for (int64_t other = 0; other < order; ++other) {
        if (other == step) continue;
        const std::span<double> changed = row(other);
        const double factor = std::exchange(changed[step], 0);
        for (int64_t column = 0; column < order; ++column) changed[column] -= factor * own[column];
      }
    }
    // Swapping the rows of a matrix swaps the columns of its inverse.
    for (int64_t step = order; step-- > 0;) {
      for (int64_t index = 0; index < order; ++index) std::swap(row(index)[step], row(index)[pivots[step]]);
    }
  }
};

// SquaredDistancesOp for what its fast kernel does not take: float64, and points that are fed.
class PlainDistancesOp final : public TensorOp {
 public:
  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.RequireSameType(0, 2);
    const Shape& a = inputs.Ranked(0, "A", 2).shape();
    const int64_t others = inputs.Ranked(1, "B", 2).shape()[0];
    RequireShape(inputs, 1, "B", {others, a[1]});
    return {{inputs[0].dtype(), {a[0], others}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    inputs[0].dtype() == DType::kFloat32 ? Measure<float>(inputs, outputs[0], context.threads())
                                         : Measure<double>(inputs, outputs[0], context.threads());
  }

 private:
  // So many rows of B are transposed into a panel, where each has a lane of the compiler's vectors.
  static constexpr int64_t kPanel = 16;

  template <typename Real>
  void Measure(const Inputs& inputs, Tensor& output, Threads& threads) const {
    const int64_t rows = output.shape()[0];
    const int64_t others = output.shape()[1];
    const int64_t depth = inputs[0].shape()[1];
    const Real* a = inputs[0].values<Real>().data();
    const Real* b = inputs[1].values<Real>().data();
    Real* distances = output.values<Real>().data();
    threads.ParallelFor(CeilDiv(others, kPanel), CheckedMultiply(rows, kPanel * (depth + 1)),
                        [&](int64_t begin, int64_t end, int /*worker*/) {
                          std::vector<Real> panel = ScratchVector<Real>(kPanel * depth);
                          for (int64_t first = begin * kPanel; first < end * kPanel; first += kPanel) {
                            const int64_t count = std::min(kPanel, others - first);
                            for (int64_t lane = 0; lane < count; ++lane) {
                              for (int64_t k = 0; k < depth; ++k)
                                panel[k * kPanel + lane] = b[(first + lane) * depth + k];
                            }
                            for (int64_t row = 0; row < rows; ++row) {
                              const std::array<Real, kPanel> sums = SquaresTo(a + row * depth, panel.data(), depth);
                              for (int64_t lane = 0; lane < count; ++lane)
                                distances[row * others + first + lane] = sums[lane];
                            }
                          }
                        });
  }

  template <typename Real>
  static std::array<Real, kPanel> SquaresTo(const Real* point, const Real* panel, int64_t depth) {
    std::array<Real, kPanel> sums{};
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kPanel; ++lane) {
        const Real difference = point[k] - panel[k * kPanel + lane];
        sums[lane] += difference * difference;
      }
    }
    return sums;
  }
};

// The distance of each row of A to each row of B.
class DistancesOp final : public CompositeOp {
 public:
  explicit DistancesOp(NodeDef& node) {
    const std::string metric = node.GetString("metric", "sqeuclidean");
    takes_root_ = metric == "euclidean";
    if (!takes_root_ && metric != "sqeuclidean") Unsupported("the metric {} is not supported", Quoted(metric));
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    plain_->Infer(TensorInputs(inputs));  // For its checks.
    const bool packs = inputs[0].dtype() == DType::kFloat32 && IsConstant(inputs[1].tensor());
    const Wire squares = builder.AddOp(packs ? SquaredDistancesOp::Instance() : OpPointer(plain_), inputs)[0];
    return {takes_root_ ? builder.Add("Sqrt", {squares}) : squares};
  }

 private:
  bool takes_root_;
  std::shared_ptr<const PlainDistancesOp> plain_ = std::make_shared<PlainDistancesOp>();
};

}  // namespace

void RegisterMatrices(Registry& registry) {
  registry.Add({"CDist", 1, {2, 2}, {}, {DType::kFloat32, DType::kFloat64}, Parse<DistancesOp>, kMicrosoftDomain});
  registry.Add({"Inverse", 1, {}, {}, kFloatTypes, Parse<InverseOp>, kMicrosoftDomain});
}

}  // namespace ortlite
