// An operator in its one typed form, free of opset versions. There are four kinds; each derives from one class here.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/tensor/dtype.h"
#include "core/tensor/layout.h"
#include "core/tensor/shape.h"
#include "ortlite/value.h"

namespace ortlite {

class Builder;
class Threads;
class Wire;

// A node's input tensors. While planning, only those that the operator ReadsValue() are sure to have elements.
class Inputs {
 public:
  // Null stands for an absent input.
  explicit Inputs(std::vector<const Tensor*> tensors) : tensors_(std::move(tensors)) {}

  int size() const { return static_cast<int>(tensors_.size()); }
  bool has(int index) const { return index < size() && tensors_[index] != nullptr; }

  // Throws if the input is absent.
  const Tensor& operator[](int index) const;

  // These validate an input, which messages call `what`, and throw if it is absent.
  const Tensor& Typed(int index, std::string_view what, TypeSet types) const;
  const Tensor& Ranked(int index, std::string_view what, int rank) const;
  std::vector<int64_t> Ints(int index, std::string_view what) const;  // Any integer type, rank 0 or 1.
  int64_t Int(int index, std::string_view what) const;                // One integer or bool, at any rank.
  double Real(int index, std::string_view what) const;                // One number, at any rank.

  // Throws unless those of inputs [begin, end) that are present share one element type.
  void RequireSameType(int begin, int end) const;

 private:
  std::vector<const Tensor*> tensors_;
};

using Outputs = std::span<Tensor>;

// What the run offers to a reference kernel.
class OpContext {
 public:
  virtual ~OpContext() = default;

  virtual Threads& threads() = 0;

  // The next seed from the session's random stream.
  virtual uint64_t NextSeed() = 0;

  // Counts up from 0 in each session, and for each `stream`, which is any object that lives as long as the model.
  virtual uint64_t NextDraw(const void* stream) = 0;
};

class Op {
 public:
  virtual ~Op() = default;

  // Whether the shapes of the results depend on the elements of this input.
  virtual bool ReadsValue(int /*input*/) const { return false; }

  // Whether only the type and shape of this input matter, as for Shape. It may then come without elements.
  virtual bool IgnoresElements(int /*input*/) const { return false; }

  // Whether a result of constants may be computed once, ahead of the run.
  virtual bool Foldable() const { return true; }

  // Whether 16-bit float inputs may be widened to float32, to be narrowed again afterwards.
  virtual bool AllowsWidening() const { return true; }

  // Whether it is a sharp reader: the last bit of an input can choose between answers that lie far apart, as in Floor.
  virtual bool IsSharp() const { return false; }
};

using OpPointer = std::shared_ptr<const Op>;

// The usual kind: tensors in, and tensors of predictable shapes out.
class TensorOp : public Op {
 public:
  // The one shape function. It validates everything but indices in data. It returns a type for each output that the
  // node names, and may return more.
  virtual std::vector<TensorType> Infer(const Inputs& inputs) const = 0;

  // The reference kernel. The outputs are those of Infer, uninitialized; it is not called if all of them are empty.
  virtual void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const = 0;

  // A warning about inputs that Infer accepted, or nothing. Each text is reported once per model.
  virtual std::string_view Caveat(const Inputs& /*inputs*/) const { return {}; }
};

// Each output is a strided view of input 0, so a plan need not move anything.
class ViewOp : public TensorOp {
 public:
  // Where the non-empty output `output` of `shape` lies, relative to the first element of an input that has `strides`.
  // Nothing if it cannot be a view of those; row-major ones must always do.
  virtual std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int output,
                                     const Shape& shape) const = 0;

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;
};

// Defined by other operators once the input shapes are known, and so as fast as those are on every backend.
class CompositeOp : public Op {
 public:
  // `inputs` is padded with absent wires up to the most that the operator takes. Returns a wire for each output that
  // the node names, and may return more; what nothing uses is dropped.
  virtual std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const = 0;
};

class DynamicContext : public OpContext {
 public:
  // Runs one of the node's subgraphs on its declared inputs; values captured from outside are supplied.
  virtual std::vector<Value> RunSubgraph(int index, std::vector<Value> inputs) = 0;
};

// Results sized by data, sequences, optionals and control flow. Such a node ends a planned segment.
class DynamicOp : public Op {
 public:
  // An absent input is a Value of kind kNone. Results may share elements with inputs, which nobody may write to.
  // It may move from `inputs`.
  virtual std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& context) const = 0;
};

// For a DynamicOp on tensors. Refers to `values`.
Inputs TensorInputs(const std::vector<Value>& values);

}  // namespace ortlite
