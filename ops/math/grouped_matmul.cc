// GroupedMatMul: each row times the matrices that its indices select, as in a mixture of experts.
#include <vector>

#include "core/error.h"
#include "core/graph/builder.h"
#include "core/system/scratch.h"
#include "core/tensor/shape.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// The constant 0, step, 2 * step, ...
Wire Multiples(Builder& builder, int64_t count, int64_t step) {
  Ints values = ScratchVector<int64_t>(count);
  for (int64_t index = 0; index < count; ++index) values[index] = index * step;
  return builder.IntList(values);
}

// Inputs: rows [M, K], weights [G, K, N] or [G, N, K], indices [M, S], the optional bias [G, N]. Gives [M, S, N].
class GroupedMatMulOp final : public CompositeOp {
 public:
  explicit GroupedMatMulOp(NodeDef& node) : transposed_(node.GetBool("transB", false)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& rows = tensors.Ranked(kRows, "input", 2).shape();
    const Shape& weights = tensors.Ranked(kWeights, "weights", 3).shape();
    const int64_t groups = weights[0];
    const int64_t columns = weights[transposed_ ? 1 : 2];
    tensors.RequireSameType(kRows, kIndices);
    RequireShape(tensors, kWeights, "weights",
                 transposed_ ? Shape{groups, columns, rows[1]} : Shape{groups, rows[1], columns});
    const int64_t selections = tensors.Ranked(kIndices, "group_indices", 2).shape()[1];
    tensors.Typed(kIndices, "group_indices", kIndexTypes);
    RequireShape(tensors, kIndices, "group_indices", {rows[0], selections});
    if (inputs[kBias]) tensors.Typed(kBias, "bias", {inputs[kRows].dtype()});
    RequireShape(tensors, kBias, "bias", {groups, columns});

    // Gather would count a negative index from the end. Moved below the range, it is an error there.
    const Wire given = builder.Cast(inputs[kIndices], DType::kInt64);
    const Wire indices = builder.Add("Where", {builder.Add("Less", {given, builder.Scalar(DType::kInt64, 0)}),
                                               builder.IntList({-groups - 1}), given});
    // Either way, no more than the size of the weights is copied.
    const Wire products = tensors[kIndices].size() <= groups
                              ? WithSelectedGroups(builder, inputs[kRows], inputs[kWeights], indices)
                              : WithAllGroups(builder, inputs[kRows], inputs[kWeights], indices);
    if (!inputs[kBias]) return {products};
    return {builder.Add("Add", {products, builder.Add("Gather", {inputs[kBias], indices})})};
  }

 private:
  enum Input : uint8_t { kRows, kWeights, kIndices, kBias };

  // For few rows, as in decoding: the other groups' weights are never read.
  Wire WithSelectedGroups(Builder& builder, const Wire& rows, const Wire& weights, const Wire& indices) const {
    const Wire selected = builder.Add("Gather", {weights, indices});
    const Wire products = builder.Add("MatMul", {builder.Reshape(rows, {rows.shape()[0], 1, 1, rows.shape()[1]}),
                                                 transposed_ ? builder.Transpose(selected, {0, 1, 3, 2}) : selected});
    return builder.Reshape(products, {indices.shape()[0], indices.shape()[1], products.shape()[3]});
  }

  // For many rows: each group multiplies them all, and the wanted products are picked from the [G, M, N].
  Wire WithAllGroups(Builder& builder, const Wire& rows, const Wire& weights, const Wire& indices) const {
    const Wire products = builder.Add("MatMul", {rows, transposed_ ? builder.Transpose(weights, {0, 2, 1}) : weights});
    const int64_t groups = products.shape()[0];
    const int64_t count = products.shape()[1];
    const Wire starts = builder.Add("Gather", {Multiples(builder, groups, count), indices});
    const Wire places = builder.Add("Add", {starts, builder.Reshape(Multiples(builder, count, 1), {count, 1})});
    return builder.Add("Gather", {builder.Reshape(products, {groups * count, products.shape()[2]}), places});
  }

  bool transposed_;
};

}  // namespace

void RegisterGroupedMatMul(Registry& registry) {
  registry.Add({"GroupedMatMul", 29, {3, 4}, {}, kFloatTypes, Parse<GroupedMatMulOp>});
}

}  // namespace ortlite
