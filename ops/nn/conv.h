#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/op.h"
#include "ops/nn/window.h"

namespace ortlite {

struct ConvGeometry {
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t input_channels = 0;  // Over all groups.
  int64_t output_channels = 0;
  Window window;
};

// Inputs: data [N, C, ...], weights [M, C / groups, ...], the optional bias [M].
class ConvOp final : public TensorOp {
 public:
  explicit ConvOp(NodeDef& node);

  int64_t groups() const { return groups_; }
  ConvGeometry Geometry(const Inputs& inputs) const;

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  WindowAttributes window_;
  int64_t groups_;
};

// Inputs: data [N, C, ...], weights [C, M / groups, ...], the optional bias [M].
class ConvTransposeOp final : public TensorOp {
 public:
  explicit ConvTransposeOp(NodeDef& node);

  int64_t groups() const { return groups_; }
  ConvGeometry Geometry(const Inputs& inputs) const;

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  WindowAttributes window_;
  int64_t groups_;
  std::vector<int64_t> output_padding_;
  std::vector<int64_t> output_shape_;
};

}  // namespace ortlite
