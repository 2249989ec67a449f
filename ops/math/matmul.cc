#include "ops/math/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/graph/builder.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

Shape BatchShape(const Tensor& matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

// The operands are widened a tile at a time, so that no wide copy of large weights is needed.
constexpr int64_t kTile = 32;

template <typename Wide>
using Tile = std::array<std::array<Wide, kTile>, kTile>;

template <typename Wide>
void LoadTile(const Tensor& matrices, int64_t first, int64_t rows, int64_t columns, Tile<Wide>& tile) {
  for (int64_t row = 0; row < rows; ++row) {
    Widen(matrices, first + row * matrices.shape().back(), std::span<Wide>(tile[row]).first(columns));
  }
}

template <typename Wide>
void AddProduct(const Tile<Wide>& a, const Tile<Wide>& b, int64_t rows, int64_t depth, int64_t columns,
                Tile<Wide>& sums) {
  constexpr int64_t kStrip = 16;  // So many sums stay in vector registers.
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kStrip) {
      std::array<Wide, kStrip> strip{};
      for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < kStrip; ++i) strip[i] += a[row][k] * b[k][column + i];
      }
      for (int64_t i = 0; i < kStrip; ++i) sums[row][column + i] += strip[i];
    }
  }
}

template <typename Wide>
void Multiply(const Tensor& a, const Tensor& b, Tensor& product, Threads& threads) {
  const Shape batches = BatchShape(product);
  const Strides a_strides = BroadcastStrides(BatchShape(a), batches);
  const Strides b_strides = BroadcastStrides(BatchShape(b), batches);
  const int64_t m = product.shape().end()[-2];
  const int64_t n = product.shape().back();
  const int64_t depth = a.shape().back();
  const int64_t column_tiles = CeilDiv(n, kTile);
  const int64_t tiles = CeilDiv(m, kTile) * column_tiles;
  const int64_t cost = std::min(m, kTile) * kTile * (depth + 1);
  threads.ParallelFor(ElementCount(batches) * tiles, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
    Tile<Wide> a_tile{};
    Tile<Wide> b_tile{};
    for (int64_t item = begin; item < end; ++item) {
      const int64_t batch = item / tiles;
      const int64_t top = item % tiles / column_tiles * kTile;
      const int64_t left = item % column_tiles * kTile;
      const int64_t rows = std::min(kTile, m - top);
      const int64_t columns = std::min(kTile, n - left);
      const int64_t a_first = (OffsetAt(batch, batches, a_strides) * m + top) * depth;
      const int64_t b_first = OffsetAt(batch, batches, b_strides) * depth * n + left;
      Tile<Wide> sums{};
      for (int64_t k = 0; k < depth; k += kTile) {
        const int64_t count = std::min(kTile, depth - k);
        LoadTile(a, a_first + k, rows, count, a_tile);
        LoadTile(b, b_first + k * n, count, columns, b_tile);
        AddProduct(a_tile, b_tile, rows, count, columns, sums);
      }
      for (int64_t row = 0; row < rows; ++row) {
        Narrow(std::span<const Wide>(sums[row]).first(columns), product, (batch * m + top + row) * n + left);
      }
    }
  });
}

Wire AddMatMul(Builder& builder, const Wire& a, const Wire& b) {
  return builder.AddOp(std::make_shared<MatMulOp>(), {a, b})[0];
}

// The MatMul operator: a vector counts as one row on the left and as one column on the right.
class VectorMatMulOp final : public ProductOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& a = inputs[0];
    const Wire& b = inputs[1];
    const Wire product = AddMatMul(builder, a.rank() == 1 ? builder.Reshape(a, {1, a.shape()[0]}) : a,
                                   b.rank() == 1 ? builder.Reshape(b, {b.shape()[0], 1}) : b);
    Shape shape = product.shape();
    if (a.rank() == 1) shape.erase(shape.end() - 2);
    if (b.rank() == 1) shape.pop_back();
    return {builder.Reshape(product, shape)};
  }
};

// alpha * A * B + beta * C, where C is optional.
class GemmOp final : public ProductOp {
 public:
  explicit GemmOp(NodeDef& node)
      : alpha_(node.GetFloat("alpha", 1)),
        beta_(node.GetFloat("beta", 1)),
        transpose_a_(node.GetBool("transA", false)),
        transpose_b_(node.GetBool("transB", false)),
        takes_any_rank_(node.opset >= 29) {
    node.Ignore({"broadcast"});  // Before version 7, C needed this permission.
  }

  bool TransposesRight() const override { return transpose_b_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    if (!takes_any_rank_) tensors.Ranked(0, "A", 2);
    tensors.Ranked(1, "B", 2);
    tensors.RequireSameType(0, 3);
    Ints order(inputs[0].rank());
    std::iota(order.begin(), order.end(), 0);
    if (transpose_a_ && order.size() > 1) std::swap(order.end()[-2], order.back());
    const Wire product = VectorMatMulOp().Expand(
        builder,
        {builder.Transpose(inputs[0], order), transpose_b_ ? builder.Transpose(inputs[1], {1, 0}) : inputs[1]})[0];
    const Wire& c = inputs[2];
    if (c && !BroadcastsTo(c.shape(), product.shape())) {
      Invalid("C of shape {} does not broadcast to the product's {}", ToString(c.shape()), ToString(product.shape()));
    }

    // Integers that are scaled by a fraction are truncated once, at the end.
    const bool whole = alpha_ == std::trunc(alpha_) && (!c || beta_ == std::trunc(beta_));
    const DType dtype = whole || kFloatTypes.Has(product.dtype()) ? product.dtype() : DType::kFloat64;
    const auto scaled = [&](const Wire& term, double factor) {
      const Wire cast = builder.Cast(term, dtype);
      return factor == 1 ? cast : builder.Add("Mul", {cast, builder.Scalar(dtype, factor)});
    };
    Wire result = scaled(product, alpha_);
    if (c && beta_ != 0) result = builder.Add("Add", {result, scaled(c, beta_)});
    return {builder.Cast(result, product.dtype())};
  }

 private:
  double alpha_;
  double beta_;
  bool transpose_a_;
  bool transpose_b_;
  bool takes_any_rank_;
};

}  // namespace

std::vector<TensorType> MatMulOp::Infer(const Inputs& inputs) const {
  const Tensor& a = inputs.Typed(0, "the left operand", kNumericTypes);
  const Tensor& b = inputs[1];
  inputs.RequireSameType(0, 2);
  if (a.rank() < 2 || b.rank() < 2 || a.shape().back() != b.shape().end()[-2]) {
    Invalid("matrices of shapes {} and {} cannot be multiplied", ToString(a.shape()), ToString(b.shape()));
  }
  Shape shape = BroadcastShapes(BatchShape(a), BatchShape(b));
  shape.push_back(a.shape().end()[-2]);
  shape.push_back(b.shape().back());
  return {{a.dtype(), shape}};
}

void MatMulOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  if (kFloatTypes.Has(inputs[0].dtype())) return Multiply<double>(inputs[0], inputs[1], outputs[0], context.threads());
  Multiply<uint64_t>(inputs[0], inputs[1], outputs[0], context.threads());
}

void RegisterMatMul(Registry& registry) {
  registry.Add({"MatMul", 1, {2, 2}, {}, kNumericTypes, Parse<VectorMatMulOp>});
  registry.Add({"Gemm", 1, {2, 3}, {}, kNumericTypes, Parse<GemmOp>});
}

}  // namespace ortlite
