// How a CompositeOp spells itself out.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// A value in the graph that is being built, or an absent input.
class Wire {
 public:
  Wire() = default;
  Wire(int id, const Tensor& tensor) : id_(id), tensor_(&tensor) {}  // The graph keeps the tensor.

  explicit operator bool() const { return id_ >= 0; }
  int id() const { return id_; }

  // It has elements if the value is constant, as inputs that the operator ReadsValue() are. Throws if absent.
  const Tensor& tensor() const;
  DType dtype() const { return tensor().dtype(); }
  const Shape& shape() const { return tensor().shape(); }
  int rank() const { return tensor().rank(); }

 private:
  int id_ = -1;
  const Tensor* tensor_ = nullptr;
};

// For the checks that Inputs offers. Refers to `wires`.
Inputs TensorInputs(const std::vector<Wire>& wires);

// Each added node is validated and its shapes inferred at once. Dynamic operators cannot be added.
class Builder {
 public:
  virtual ~Builder() = default;

  virtual Wire Constant(Tensor tensor) = 0;
  virtual std::vector<Wire> AddOp(OpPointer op, const std::vector<Wire>& inputs) = 0;

  // A default-domain operator in its newest version.
  virtual std::vector<Wire> AddMany(std::string_view op_type, int outputs, const std::vector<Wire>& inputs,
                                    Attributes attributes) = 0;
  Wire Add(std::string_view op_type, const std::vector<Wire>& inputs, Attributes attributes = {});

  // Whether a sharp reader depends on the results (Node::exact), so that a formula must keep its order.
  virtual bool exact() const = 0;

  Wire Scalar(DType dtype, double value);
  Wire IntList(const std::vector<int64_t>& values);

  // These add nothing where they would change nothing.
  Wire Reshape(const Wire& wire, const Shape& shape);  // 0 means zero; one size may be -1.
  Wire Transpose(const Wire& wire, const std::vector<int64_t>& permutation);
  Wire Cast(const Wire& wire, DType dtype);
  Wire Slice(const Wire& wire, int64_t axis, int64_t begin, int64_t end);
};

}  // namespace ortlite
