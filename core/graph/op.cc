#include "core/graph/op.h"

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"

namespace ortlite {
namespace {

const Tensor& Single(const Tensor& tensor, std::string_view what) {
  if (tensor.size() != 1) Invalid("{} must be one element, but has the shape {}", what, ToString(tensor.shape()));
  return tensor;
}

}  // namespace

const Tensor& Inputs::operator[](int index) const {
  if (!has(index)) Invalid("input {} is missing", index);
  return *tensors_[index];
}

const Tensor& Inputs::Typed(int index, std::string_view what, TypeSet types) const {
  if (!has(index)) Invalid("{} (input {}) is missing", what, index);
  const Tensor& tensor = *tensors_[index];
  if (!types.Has(tensor.dtype())) Invalid("{} is {}, but must be {}", what, Name(tensor.dtype()), ToString(types));
  return tensor;
}

const Tensor& Inputs::Ranked(int index, std::string_view what, int rank) const {
  const Tensor& tensor = Typed(index, what, kAllTypes);
  if (tensor.rank() != rank)
    Invalid("{} must have rank {}, but has the shape {}", what, rank, ToString(tensor.shape()));
  return tensor;
}

std::vector<int64_t> Inputs::Ints(int index, std::string_view what) const {
  const Tensor& tensor = Typed(index, what, kIntegerTypes);
  if (tensor.rank() > 1) Invalid("{} must be a list, but has the shape {}", what, ToString(tensor.shape()));
  return Widen<int64_t>(tensor);
}

int64_t Inputs::Int(int index, std::string_view what) const {
  return Widen<int64_t>(Single(Typed(index, what, kIntegerTypes | kBoolType), what))[0];
}

double Inputs::Real(int index, std::string_view what) const {
  return Widen<double>(Single(Typed(index, what, kAllTypes), what))[0];
}

void Inputs::RequireSameType(int begin, int end) const {
  int first = -1;
  for (int index = begin; index < end && index < size(); ++index) {
    if (!has(index)) continue;
    if (first < 0) first = index;
    if (tensors_[index]->dtype() != tensors_[first]->dtype()) {
      Invalid("input {} is {} and input {} is {}, but they must have the same type", first,
              Name(tensors_[first]->dtype()), index, Name(tensors_[index]->dtype()));
    }
  }
}

void ViewOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const Strides strides = DenseStrides(inputs[0].shape());
  for (size_t index = 0; index < outputs.size(); ++index) {
    Tensor& output = outputs[index];
    if (output.size() == 0) continue;
    const std::optional<Layout> view = View(inputs, strides, static_cast<int>(index), output.shape());
    if (!view) Unsupported("a row-major tensor has no view of the shape {}", ToString(output.shape()));
    CopyStrided(output.shape(), inputs[0], *view, output, {0, DenseStrides(output.shape())});
  }
}

Inputs TensorInputs(const std::vector<Value>& values) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back(value.kind() == ValueKind::kNone ? nullptr : &value.tensor());
  return Inputs(std::move(tensors));
}

}  // namespace ortlite
