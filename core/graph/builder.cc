#include "core/graph/builder.h"

#include <algorithm>

#include "core/tensor/convert.h"

namespace ortlite {

const Tensor& Wire::tensor() const {
  if (id_ < 0) Invalid("a required input is missing");
  return *tensor_;
}

Inputs TensorInputs(const std::vector<Wire>& wires) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(wires.size());
  for (const Wire& wire : wires) tensors.push_back(wire ? &wire.tensor() : nullptr);
  return Inputs(std::move(tensors));
}

Wire Builder::Add(std::string_view op_type, const std::vector<Wire>& inputs, Attributes attributes) {
  return AddMany(op_type, 1, inputs, std::move(attributes))[0];
}

Wire Builder::Scalar(DType dtype, double value) { return Constant(ScalarTensor(dtype, value)); }

Wire Builder::IntList(const std::vector<int64_t>& values) { return Constant(IntsTensor(values)); }

Wire Builder::Reshape(const Wire& wire, const Shape& shape) {
  return wire.shape() == shape ? wire : Add("Reshape", {wire, IntList(shape)}, {{"allowzero", 1}});
}

Wire Builder::Transpose(const Wire& wire, const std::vector<int64_t>& permutation) {
  const AxisOrder identity = RowMajorOrder(wire.rank());
  if (std::equal(permutation.begin(), permutation.end(), identity.begin(), identity.end())) return wire;
  return Add("Transpose", {wire}, {{"perm", permutation}});
}

Wire Builder::Cast(const Wire& wire, DType dtype) {
  return wire.dtype() == dtype ? wire : Add("Cast", {wire}, {{"to", dtype}});
}

Wire Builder::Slice(const Wire& wire, int64_t axis, int64_t begin, int64_t end) {
  if (begin == 0 && end >= wire.shape()[NormalizeAxis(axis, wire.rank())]) return wire;
  return Add("Slice", {wire, IntList({begin}), IntList({end}), IntList({axis})});
}

}  // namespace ortlite
