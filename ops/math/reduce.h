#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin, kProduct, kL1, kL2, kSumSquare, kLogSum, kLogSumExp };

// Inputs: data, the optional axes.
class ReduceOp final : public TensorOp {
 public:
  ReduceOp(NodeDef& node, Reduction reduction);

  Reduction reduction() const { return reduction_; }
  bool keep_dims() const { return keep_dims_; }

  // The reduced axes, ascending.
  std::vector<int> Axes(const Inputs& inputs) const;

  bool ReadsValue(int input) const override { return input == 1; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  Reduction reduction_;
  bool keep_dims_;
  bool noop_with_empty_axes_;
};

// The base of ArgMax and ArgMin. NaN beats every number, as in numpy.
class ArgReducingOp : public TensorOp {
 public:
  explicit ArgReducingOp(const NodeDef& node)
      : maximum_(node.op_type == "ArgMax"),
        axis_(node.GetInt("axis", 0)),
        keep_dims_(node.GetBool("keepdims", true)),
        last_(node.GetBool("select_last_index", false)) {}

  bool maximum() const { return maximum_; }
  int Axis(int rank) const { return NormalizeAxis(axis_, rank); }
  bool keep_dims() const { return keep_dims_; }
  bool takes_last() const { return last_; }

  bool IsSharp() const final { return true; }

 private:
  bool maximum_;
  int64_t axis_;
  bool keep_dims_;
  bool last_;
};

// CumSum and CumProd. Inputs: data, the axis.
class CumulativeOp final : public TensorOp {
 public:
  explicit CumulativeOp(NodeDef& node);

  bool product() const { return product_; }
  bool exclusive() const { return exclusive_; }
  bool reverse() const { return reverse_; }
  static int Axis(const Inputs& inputs) { return NormalizeAxis(inputs.Int(1, "the axis"), inputs[0].rank()); }

  bool ReadsValue(int input) const override { return input == 1; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  bool product_;
  bool exclusive_;
  bool reverse_;
};

}  // namespace ortlite
