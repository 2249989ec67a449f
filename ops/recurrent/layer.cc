#include "ops/recurrent/layer.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include "ops/require_shape.h"

namespace ortlite {
namespace {

using Kind = GateActivation::Kind;

struct NamedActivation {
  std::string_view name;
  GateActivation defaults;
  int parameters = 0;  // None, alpha, or alpha and beta.
};

constexpr std::array<NamedActivation, 11> kActivations = {{
    {"sigmoid", {Kind::kSigmoid}},
    {"tanh", {Kind::kTanh}},
    {"relu", {Kind::kRelu}},
    {"affine", {Kind::kAffine, 1, 0}, 2},
    {"leakyrelu", {Kind::kLeakyRelu, 0.01F}, 1},
    {"thresholdedrelu", {Kind::kThresholdedRelu, 1}, 1},
    {"scaledtanh", {Kind::kScaledTanh, 1, 1}, 2},
    {"hardsigmoid", {Kind::kHardSigmoid, 0.2F, 0.5F}, 2},
    {"elu", {Kind::kElu, 1}, 1},
    {"softsign", {Kind::kSoftsign}},
    {"softplus", {Kind::kSoftplus}},
}};

// Exporters differ in their use of capitals.
const NamedActivation& FindActivation(const std::string& name) {
  std::string lower = name;
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  for (const NamedActivation& activation : kActivations) {
    if (activation.name == lower) return activation;
  }
  Invalid("{} is not a known activation", Quoted(name));
}

std::vector<GateActivation> ParseActivations(const NodeDef& node, const RecurrenceSettings& settings) {
  const int each = settings.activations_per_direction();
  const int count = each * settings.directions();
  std::vector<std::string> names = node.GetStrings("activations");
  if (names.empty()) {
    for (int i = 0; i < count; ++i) names.emplace_back(each > 1 && i % each == 0 ? "sigmoid" : "tanh");
  }
  // The schema's default for RNN lists two, whatever the direction.
  if (count == 1 && names.size() == 2) names.pop_back();
  if (std::ssize(names) != count) Invalid("activations must list {} functions, not {}", count, names.size());

  const std::vector<float> alphas = node.GetFloats("activation_alpha");
  const std::vector<float> betas = node.GetFloats("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateActivation> activations;
  for (const std::string& name : names) {
    const NamedActivation& named = FindActivation(name);
    GateActivation& activation = activations.emplace_back(named.defaults);
    if (named.parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (named.parameters == 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

}  // namespace

RecurrentLayerOp::RecurrentLayerOp(const NodeDef& node, Cell cell, bool quantizes_state)
    : batch_first_(node.GetBool("layout", false)) {
  node.Ignore({"output_sequence"});  // In the first versions it said whether the node must name its first output.
  settings_.cell = cell;
  settings_.direction = node.GetChoice("direction", {"forward", "reverse", "bidirectional"}, Direction::kForward);
  settings_.activations = ParseActivations(node, settings_);
  settings_.clip = node.GetFloat("clip", settings_.clip);
  if (!(settings_.clip > 0)) Invalid("clip must be positive, not {}", settings_.clip);
  settings_.input_forget = cell == Cell::kLstm && node.GetBool("input_forget", false);
  settings_.linear_before_reset = cell == Cell::kGru && node.GetInt("linear_before_reset", 0) != 0;
  settings_.quantizes_state = quantizes_state;
  if (node.Has("hidden_size")) hidden_size_ = node.GetInt("hidden_size");
}

RecurrenceSizes RecurrentLayerOp::Validate(const Inputs& inputs) const {
  const Shape& data = inputs.Ranked(kData, "X", 3).shape();
  const int64_t hidden = inputs.Ranked(kRecurrentWeights, "R", 3).shape()[2];
  if (hidden_size_ && *hidden_size_ != hidden) {
    Invalid("hidden_size is {}, but R has the shape {}", *hidden_size_, ToString(inputs[kRecurrentWeights].shape()));
  }
  const int64_t directions = settings_.directions();
  const int64_t batch = data[batch_first_ ? 0 : 1];
  const int64_t width = CheckedMultiply(settings_.gates(), hidden);
  const Shape state = batch_first_ ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  inputs.RequireSameType(kData, kLengths);
  RequireShape(inputs, kWeights, "W", {directions, width, data[2]});
  RequireShape(inputs, kRecurrentWeights, "R", {directions, width, hidden});
  RequireShape(inputs, kBias, "B", {directions, CheckedMultiply(2, width)});
  RequireShape(inputs, kInitialHidden, "initial_h", state);
  RequireShape(inputs, kInitialCell, "initial_c", state);
  if (inputs.has(kLengths)) inputs.Typed(kLengths, "sequence_lens", kIndexTypes);
  return {data[batch_first_ ? 1 : 0], batch, directions, hidden};
}

std::vector<Wire> RecurrentLayerOp::Expand(Builder& builder, const std::vector<Wire>& inputs) const {
  const auto [steps, batch, directions, hidden] = Validate(TensorInputs(inputs));
  const int64_t width = settings_.gates() * hidden;
  const int64_t features = inputs[kData].shape()[2];
  const auto swap_batch = [&](const Wire& wire) {
    return wire && batch_first_ ? builder.Transpose(wire, {1, 0, 2}) : wire;
  };

  std::vector<Wire> operands(RecurrenceOp::kResetBias + 1);
  const Wire rows = builder.Reshape(swap_batch(inputs[kData]), {CheckedMultiply(steps, batch), features});
  const Wire weights = builder.Transpose(builder.Reshape(inputs[kWeights], {directions * width, features}), {1, 0});
  Wire projected = builder.Add("MatMul", {rows, weights});
  if (const Wire& both = inputs[kBias]) {
    Wire bias = builder.Add("Add", {builder.Slice(both, 1, 0, width), builder.Slice(both, 1, width, 2 * width)});
    if (settings_.linear_before_reset) {
      bias = builder.Add("Concat", {builder.Slice(bias, 1, 0, 2 * hidden), builder.Slice(both, 1, 2 * hidden, width)},
                         {{"axis", 1}});
      operands[RecurrenceOp::kResetBias] = builder.Slice(both, 1, 2 * width - hidden, 2 * width);
    }
    projected = builder.Add("Add", {projected, builder.Reshape(bias, {directions * width})});
  }
  operands[RecurrenceOp::kProjected] = builder.Reshape(projected, {steps, batch, directions, width});
  operands[RecurrenceOp::kWeights] = inputs[kRecurrentWeights];
  if (inputs[kLengths]) operands[RecurrenceOp::kLengths] = builder.Cast(inputs[kLengths], DType::kInt32);
  operands[RecurrenceOp::kInitialHidden] = swap_batch(inputs[kInitialHidden]);
  if (settings_.cell == Cell::kLstm) {
    operands[RecurrenceOp::kInitialCell] = swap_batch(inputs[kInitialCell]);
    operands[RecurrenceOp::kPeepholes] = inputs[kPeepholes];
  }

  std::vector<Wire> results = builder.AddOp(std::make_shared<RecurrenceOp>(settings_), operands);
  results[0] = builder.Transpose(results[0], batch_first_ ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3});
  std::transform(results.begin() + 1, results.end(), results.begin() + 1, swap_batch);
  return results;
}

}  // namespace ortlite
