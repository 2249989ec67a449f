// The rules of the optimizer; see GraphEditor::Rule. None of them knows an opset, a rank or a model.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/passes/graph_editor.h"

namespace ortlite {

// Whether a Conv, ConvTranspose or MatMul may give exact sums that matter, as with weights that are not
// constant: see EpilogueOp::plain_sums.
bool NeedsPlainSums(const GraphEditor& editor, const TypedNode& product);

// Those of a ReduceOp's node, ascending.
std::vector<int> ReducedAxes(const GraphEditor& editor, const TypedNode& reduction);

// Before a sharp reader, a convolution's bias is added to the finished sum, and does not round each part of it.
void SeparateBias(GraphEditor& editor, const TypedNode& node);

// Norms and GELU that are spelled out in primitive operators become one.
void RecognizeNorms(GraphEditor& editor, const TypedNode& node);
void RecognizeGelu(GraphEditor& editor, const TypedNode& node);

// Graphs from channels-last frameworks put a Transpose on each side of each convolution. Moved past the operators in
// between, those meet and cancel, and no longer stand in the way of fusion.
class TransposeMover {
 public:
  void operator()(GraphEditor& editor, const TypedNode& node) const;

 private:
  bool Sinks(const GraphEditor& editor, ValueId value) const;
  void Sink(GraphEditor& editor, const TypedNode& node) const;

  mutable std::unordered_set<ValueId> sunk_;  // Values that a Transpose has been moved past.
};

// Products of int8, as integer operators or as float ones between DequantizeLinears, become IntegerProductOps. Once
// they have their epilogues, a QuantizeLinear goes into them, and then the addition of a quantized residual.
bool IsQuantized(const TypedGraph& graph);  // If not, these rules have nothing to do.
void StartIntegerProducts(GraphEditor& editor, const TypedNode& node);
void FuseQuantization(GraphEditor& editor, const TypedNode& node);

// A pointwise convolution changes places with an average pool after it or an enlargement before it, so that it runs
// on the fewer pixels.
void MovePointwiseConv(GraphEditor& editor, const TypedNode& node);

// The gate of a squeeze-and-excitation block scales the weights of the pointwise convolution after it, if those are far
// fewer than its data.
void GateWeights(GraphEditor& editor, const TypedNode& node);

// A pool whose large windows overlap becomes one pool for each axis.
void SeparatePool(GraphEditor& editor, const TypedNode& node);

// A Gather of one constant index becomes a view, and a Pad of nothing goes. A Concat whose first inputs are those of an
// earlier one takes that one's result in their place, so that all of them can lie in one buffer.
class CopyRemover {
 public:
  void operator()(GraphEditor& editor, const TypedNode& node) const;

 private:
  struct Joining {
    int axis = 0;
    std::vector<ValueId> parts;
    ValueId whole = kNoValue;
  };

  void ExtendConcat(GraphEditor& editor, const TypedNode& node, int axis) const;

  mutable std::unordered_map<ValueId, Joining> joinings_;  // The latest, by its first part.
};

// An activation goes ahead of the reshapes and transposes that part it from a product, and so can be its epilogue.
void HoistActivation(GraphEditor& editor, const TypedNode& node);

// Conv, ConvTranspose, MatMul and Standardize on float32 become EpilogueOps.
void StartFusions(GraphEditor& editor, const TypedNode& node);

// Whether a backend would make an offer for an operator on these values.
bool Takes(const Backend& backend, const OpPointer& op, ValueIds inputs, ValueIds outputs, const TypedGraph& graph);

// An AttentionOp that the preferred backend declines becomes simpler operators, which it may take.
void SpellOutAttention(GraphEditor& editor, const TypedNode& node, const Backend& preferred);

// A product, a softmax and a product, with any scales and masks between them, become an AttentionOp.
void FuseAttention(GraphEditor& editor, const TypedNode& node);

// The Concat of a cache and the repetition of its heads, as exporters spell them out, go into the attention.
class CacheFuser {
 public:
  explicit CacheFuser(const Backend& preferred) : preferred_(preferred) {}

  void operator()(GraphEditor& editor, const TypedNode& node) const;

 private:
  const Backend& preferred_;
  mutable OpPointer latest_;  // Like layers share it, and so are expanded once.
};

// Constant scales and biases; and the Reshapes around a group norm.
void FuseAffine(GraphEditor& editor, const TypedNode& node);
void FuseResidualAndActivation(GraphEditor& editor, const TypedNode& node);

// A sum or a mean of products, such as a weighted average, never writes the products.
void FuseProductSum(GraphEditor& editor, const TypedNode& node);

// Pads, and Slices and Concats that act as such, go into a convolution's addressing; then an activation or a norm
// into its load.
void FuseConvInput(GraphEditor& editor, const TypedNode& node);

// So does a scale and a bias by channel, which is what remains of a BatchNormalization, once they are one ProgramOp.
void FuseConvInputAffine(GraphEditor& editor, const TypedNode& node);

// An Add that no product has taken, and that would be a step of its own, goes into the norm that reads it.
void FuseAddIntoNorm(GraphEditor& editor, const TypedNode& node);

// A pointwise convolution goes into the depthwise one that follows it.
void FuseExpansion(GraphEditor& editor, const TypedNode& node);

}  // namespace ortlite
