#include <Eigen/LU>

#include "core/system/allocator.h"
#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// By cofactors, which are far quicker than a factorization. For narrower floats, float64 has digits and range to spare.
double SmallDeterminant(const Eigen::MatrixXd& matrix) {
  if (matrix.rows() == 2) return Eigen::Map<const Eigen::Matrix2d>(matrix.data()).determinant();
  if (matrix.rows() == 3) return Eigen::Map<const Eigen::Matrix3d>(matrix.data()).determinant();
  return Eigen::Map<const Eigen::Matrix4d>(matrix.data()).determinant();
}

class DeterminantOp final : public TensorOp {
 public:
  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Shape& shape = inputs[0].shape();
    if (shape.size() < 2 || shape.back() != shape.end()[-2]) {
      Invalid("the input must hold square matrices, but has shape {}", ToString(shape));
    }
    return {{inputs[0].dtype(), Shape(shape.begin(), shape.end() - 2)}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const int64_t order = inputs[0].shape().back();
    RequireRoom(order * order, 2 * sizeof(double));  // With its factors.
    Eigen::MatrixXd transposed(order, order);
    std::vector<double> determinants = ScratchVector<double>(outputs[0].size(), 1);
    const bool small = order >= 2 && order <= 4 && inputs[0].dtype() != DType::kFloat64;
    for (int64_t matrix = 0; order > 0 && matrix < outputs[0].size(); ++matrix) {
      Widen(inputs[0], matrix * transposed.size(), std::span<double>(transposed.data(), transposed.size()));
      determinants[matrix] = small ? SmallDeterminant(transposed) : transposed.determinant();
      CountWork(transposed.size() * order);
    }
    Narrow(determinants, outputs[0]);
  }
};

}  // namespace

void RegisterDeterminant(Registry& registry) { registry.Add({"Det", 11, {}, {}, kFloatTypes, Parse<DeterminantOp>}); }

}  // namespace ortlite
