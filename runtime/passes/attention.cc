#include <algorithm>
#include <cmath>
#include <utility>

#include "core/backend/backend.h"
#include "ops/fused/fused_ops.h"
#include "ops/math/softmax.h"
#include "ops/tensor/reshape.h"
#include "ops/transformer/attention_parts.h"
#include "runtime/passes/rules.h"

namespace ortlite {
namespace {

using enum Function;

// Looks through a multiplication or division by a constant that nothing else needs, and collects it in `scale`.
ValueId UnscaledOnce(const GraphEditor& editor, ValueId value, double& scale) {
  const bool divides = editor.Is(value, kDiv);
  if (!editor.HasOneUser(value) || !(divides || editor.Is(value, kMul))) return value;
  for (int side = divides ? 1 : 0; side < 2; ++side) {
    const std::optional<double> constant = editor.ScalarOf(editor.InputOf(value, side));
    const ValueId other = editor.InputOf(value, 1 - side);
    if (!constant || !editor.HaveOneShape(other, value)) continue;
    // Within these, a product that overflows before it is scaled would have been far from any finite score anyway.
    const double merged = divides ? scale / *constant : scale * *constant;
    if (!(std::abs(merged) >= 0x1p-20 && std::abs(merged) <= 0x1p20)) continue;
    scale = merged;
    return other;
  }
  return value;
}

ValueId Unscaled(const GraphEditor& editor, ValueId value, double& scale) {
  for (ValueId earlier = kNoValue; value != earlier;)
    earlier = std::exchange(value, UnscaledOnce(editor, value, scale));
  return value;
}

// p, if the value is Where(IsNaN(p), 0, p).
ValueId BeforeNanGuard(const GraphEditor& editor, ValueId value) {
  if (!editor.Is(value, kWhere) || editor.ScalarOf(editor.InputOf(value, 1)) != 0.0) return kNoValue;
  const ValueId test = editor.InputOf(value, 0);
  const ValueId weights = editor.InputOf(value, 2);
  const bool guards = editor.Is(test, kIsNan) && editor.InputOf(test) == weights && editor.HaveOneShape(weights, value);
  return guards ? weights : kNoValue;
}

Shape HeadsOf(const GraphEditor& editor, ValueId value) {
  return editor.Decide([](const Tensor& tensor) { return Shape(tensor.shape().begin(), tensor.shape().end() - 2); },
                       value);
}

// Whether a reshape that nothing else needs computes the value, and leaves its matrices as they are.
bool RegroupsHeads(const GraphEditor& editor, ValueId value) {
  if (editor.OpOf<ReshapingOp>(value) == nullptr || !editor.HasOneUser(value)) return false;
  const auto same_matrices = [](const Tensor& from, const Tensor& to) {
    return from.rank() >= 2 && std::equal(from.shape().end() - 2, from.shape().end(), to.shape().end() - 2);
  };
  return editor.Decide(same_matrices, editor.InputOf(value), value);
}

bool IsOneForEachHead(const GraphEditor& editor, ValueId value) {
  const auto has_no_matrices = [](const Tensor& tensor) {
    return ElementCount(tensor.shape(), std::max(tensor.rank() - 2, 0), tensor.rank()) == 1;
  };
  return editor.Decide(has_no_matrices, value);
}

// An attention, as far as it has been read backwards from its second product.
struct Reading {
  AttentionOp op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> heads;  // For each input, a value that has the heads that it broadcasts to.
  ValueId current_heads = kNoValue;

  // Steps back over a reshape of the heads, unless the second product repeats them.
  bool Regroup(const GraphEditor& editor, ValueId& value) {
    if (!RegroupsHeads(editor, value) || HeadsOf(editor, value) != HeadsOf(editor, current_heads)) return false;
    current_heads = value = editor.InputOf(value);
    return true;
  }

  void Set(int index, ValueId value) {
    inputs[index] = value;
    heads[index] = current_heads;
  }
};

// Finishes the reading if the scores are a product, then scaled, then masked.
std::optional<Reading> ReadScores(const GraphEditor& editor, ValueId scores, Reading reading, bool may_mask) {
  constexpr size_t kMostInputs = AttentionOp::kFirstMask + 3;
  for (ValueId earlier = kNoValue; scores != earlier;) {
    earlier = scores;
    if (reading.Regroup(editor, scores)) continue;
    scores = Unscaled(editor, scores, reading.op.scale);
    may_mask = may_mask && scores == earlier;
  }
  if (!editor.HasOneUser(scores)) return std::nullopt;
  if (editor.OpOf<FusedMatMulOp>(scores) != nullptr) {
    for (int side = 0; side < 2; ++side)
      reading.Set(side, Unscaled(editor, editor.InputOf(scores, side), reading.op.scale));
    return reading;
  }
  const bool masks = editor.Is(scores, kAdd) && may_mask && reading.inputs.size() < kMostInputs;
  const bool multiplies = editor.Is(scores, kMul) && reading.inputs[AttentionOp::kFactor] == kNoValue;
  for (int side = 0; side < 2 && (masks || multiplies); ++side) {
    const ValueId rest = editor.InputOf(scores, side);
    const ValueId term = editor.InputOf(scores, 1 - side);
    if (rest == term || !editor.HaveOneShape(rest, scores)) continue;
    if (multiplies && !IsOneForEachHead(editor, term)) continue;
    Reading longer = reading;
    if (masks) {
      longer.inputs.insert(longer.inputs.begin() + AttentionOp::kFirstMask, kNoValue);
      longer.heads.emplace(longer.heads.begin() + AttentionOp::kFirstMask);
    }
    longer.Set(masks ? AttentionOp::kFirstMask : AttentionOp::kFactor, term);
    if (std::optional<Reading> whole = ReadScores(editor, rest, std::move(longer), masks)) return whole;
  }
  return std::nullopt;
}

// A constant that the graph multiplies the queries by joins the operator's own scale.
void AbsorbScale(GraphEditor& editor, const TypedNode& node, AttentionOp op) {
  const ValueId queries = node.inputs[AttentionOp::kQueries];
  if (editor.DTypeOf(queries) != DType::kFloat32 || std::ranges::count(node.inputs, queries) > 1) return;
  std::vector<ValueId> inputs(node.inputs.begin(), node.inputs.end());
  inputs[AttentionOp::kQueries] = Unscaled(editor, queries, op.scale);
  if (inputs[AttentionOp::kQueries] != queries) editor.Fuse(std::make_shared<AttentionOp>(std::move(op)), inputs);
}

// Layouts are not settled yet, but a backend that takes a node can ask for any.
std::vector<Operand> RowMajorOperands(const Inputs& tensors) {
  std::vector<Operand> operands(tensors.size());
  for (int index = 0; index < tensors.size(); ++index) {
    if (!tensors.has(index)) continue;
    operands[index].tensor = tensors[index];
    operands[index].storage = tensors[index].dtype();
    operands[index].strides = DenseStrides(tensors[index].shape());
  }
  return operands;
}

}  // namespace

bool Takes(const Backend& backend, const OpPointer& op, ValueIds inputs, ValueIds outputs, const TypedGraph& graph) {
  const auto takes = [](const Backend* asked, const OpPointer& wanted, const Inputs& read, const Inputs& written) {
    return asked->Consider(wanted, {RowMajorOperands(read), RowMajorOperands(written)}).has_value();
  };
  return graph.deriver().Decide(takes, &backend, op, graph.TermsOf(inputs), graph.TermsOf(outputs));
}

void SpellOutAttention(GraphEditor& editor, const TypedNode& node, const Backend& preferred) {
  const auto* attention = node.As<AttentionOp>();
  if (attention == nullptr) return;
  if (Takes(preferred, *node.op, node.inputs, node.outputs, editor.graph())) return;
  std::vector<Wire> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(editor.WireOf(input));
  std::vector<ValueId> outputs;
  for (const Wire& output : SpellOut(editor.builder(), *attention, std::move(inputs)).outputs)
    outputs.push_back(output.id());
  editor.Replace(outputs);
}

void FuseAttention(GraphEditor& editor, const TypedNode& node) {
  if (const auto* attention = node.As<AttentionOp>(); attention != nullptr && node.parts.empty())
    return AbsorbScale(editor, node, *attention);
  if (node.As<FusedMatMulOp>() == nullptr || !editor.HasOneUser(node.inputs[0])) return;
  ValueId weights = node.inputs[0];
  while (RegroupsHeads(editor, weights)) weights = editor.InputOf(weights);
  const ValueId guarded = editor.HasOneUser(weights) ? BeforeNanGuard(editor, weights) : kNoValue;
  if (guarded == kNoValue && !editor.HasOneUser(weights)) return;
  const ValueId normalized = guarded == kNoValue ? weights : guarded;
  const auto* softmax = editor.OpOf<SoftmaxOp>(normalized);
  if (softmax == nullptr || softmax->logarithm() || softmax->axis() != editor.RankOf(normalized) - 1) return;

  const ValueId output = node.outputs[0];
  Reading reading{
      {}, std::vector(AttentionOp::kFirstMask, kNoValue), std::vector(AttentionOp::kFirstMask, output), output};
  reading.inputs[AttentionOp::kValues] = node.inputs[1];
  if (guarded != kNoValue) reading.op.without_keys = AttentionOp::WithoutKeys::kZeroWeights;
  for (ValueId value = node.inputs[0]; value != weights;) {
    if (!reading.Regroup(editor, value)) return;
  }
  std::optional<Reading> whole = ReadScores(editor, editor.InputOf(normalized), std::move(reading), true);
  if (!whole) return;
  whole->op.exact = node.source->exact;
  if (whole->current_heads != output) {
    for (const ValueId value : whole->heads) whole->op.regrouped_heads.push_back(HeadsOf(editor, value));
  }
  editor.Fuse(std::make_shared<AttentionOp>(std::move(whole->op)), whole->inputs);
}

}  // namespace ortlite
