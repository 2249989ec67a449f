#include "ops/tensor/concat.h"

#include <algorithm>

#include "core/tensor/elements.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// The input that the others must match: the first with elements, or else the first of the highest rank.
const Tensor& Pattern(const Inputs& inputs) {
  const Tensor* pattern = &inputs[0];
  for (int index = 0; index < inputs.size(); ++index) {
    if (inputs[index].size() > 0) return inputs[index];
    if (inputs[index].rank() > pattern->rank()) pattern = &inputs[index];
  }
  return *pattern;
}

bool EqualBesides(int axis, const Shape& a, const Shape& b) {
  return a.size() == b.size() && std::equal(a.begin(), a.begin() + axis, b.begin()) &&
         std::equal(a.begin() + axis + 1, a.end(), b.begin() + axis + 1);
}

}  // namespace

ConcatOp::ConcatOp(NodeDef& node) : axis_(node.opset < 4 ? node.GetInt("axis", 1) : node.GetInt("axis")) {}

std::vector<TensorType> ConcatOp::Infer(const Inputs& inputs) const {
  inputs.RequireSameType(0, inputs.size());
  const Tensor& pattern = Pattern(inputs);
  const int axis = Axis(pattern.rank());
  TensorType type = TypeOf(pattern);
  type.shape[axis] = 0;
  for (int index = 0; index < inputs.size(); ++index) {
    const Tensor& input = inputs[index];
    if (EqualBesides(axis, input.shape(), pattern.shape())) {
      type.shape[axis] = CheckedAdd(type.shape[axis], input.shape()[axis]);
    } else if (input.size() > 0) {
      Invalid("input {} has shape {}, which may differ from {} only on axis {}", index, ToString(input.shape()),
              ToString(pattern.shape()), axis);
    }
  }
  return {type};
}

void ConcatOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  Tensor& output = outputs[0];
  const int axis = Axis(output.rank());
  Layout place{0, DenseStrides(output.shape())};
  for (int index = 0; index < inputs.size(); ++index) {
    const Tensor& input = inputs[index];
    if (input.size() == 0) continue;
    CopyStrided(input.shape(), input, {0, DenseStrides(input.shape())}, output, place);
    place.offset += input.shape()[axis] * place.strides[axis];
  }
}

void RegisterConcat(Registry& registry) { registry.Add({"Concat", 1, {1, kVariadic}, {}, kAllTypes, Parse<ConcatOp>}); }

}  // namespace ortlite
