#include "runtime/passes/graph_builder.h"

#include <algorithm>
#include <utility>

#include "core/convert.h"
#include "core/elements.h"
#include "core/panels.h"
#include "core/threads.h"
#include "ops/registry.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/constant.h"
#include "ops/tensor/reshape.h"

namespace ortlite {
namespace {

class FoldingContext final : public OpContext {
 public:
  Threads& threads() override { return *threads_; }
  uint64_t NextSeed() override { Unsupported("a random operator cannot be folded"); }

 private:
  std::unique_ptr<Threads> threads_ = Threads::Create(1);
};

std::vector<ValueId> IdsOf(const std::vector<Wire>& wires) {
  std::vector<ValueId> ids;
  ids.reserve(wires.size());
  for (const Wire& wire : wires) ids.push_back(wire.id());
  return ids;
}

bool IsHalf(const Wire& wire) { return wire && kHalfTypes.Has(wire.dtype()); }

bool AllEmpty(const std::vector<TensorType>& types) {
  return std::all_of(types.begin(), types.end(), [](const TensorType& type) { return ElementCount(type.shape) == 0; });
}

}  // namespace

void GraphBuilder::SetSource(const Node& source) {
  source_name_ = source.name;
  source_op_type_ = source.op_type;
}

std::vector<Wire> GraphBuilder::AddNode(const Node& source, const std::vector<Wire>& inputs) {
  SetSource(source);
  try {
    return AddChecked(source, inputs);
  } catch (const Error& error) {
    RethrowIn(source, error);
  }
}

Wire GraphBuilder::Constant(Tensor tensor) { return WireOf(graph_.AddValue("", std::move(tensor))); }

std::vector<Wire> GraphBuilder::AddMany(std::string_view op_type, int outputs, const std::vector<Wire>& inputs,
                                        Attributes attributes) {
  std::vector<ValueId> named(outputs);
  for (ValueId& output : named) output = graph_.AddValue("");
  const Node node = MakeNode(graph_, source_name_, {"", std::string(op_type), kNewestOpset, std::move(attributes)},
                             IdsOf(inputs), std::move(named));
  std::vector<Wire> parsed_inputs;
  parsed_inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) parsed_inputs.push_back(WireOf(input));
  return AddChecked(node, std::move(parsed_inputs));
}

std::vector<Wire> GraphBuilder::AddChecked(const Node& node, std::vector<Wire> inputs) {
  if (!inputs.empty() && inputs[0] && !node.first_input_types.Has(inputs[0].dtype())) {
    Invalid("the first input is {}, but must be {}", Name(inputs[0].dtype()), ToString(node.first_input_types));
  }
  if (dynamic_cast<const CompositeOp*>(node.op.get()) != nullptr && std::ssize(inputs) < node.max_inputs) {
    inputs.resize(node.max_inputs);
  }
  std::vector<Wire> outputs = AddOp(node.op, inputs);
  if (outputs.size() < node.outputs.size()) {
    Invalid("it names {} outputs, but gives {}", node.outputs.size(), outputs.size());
  }
  return outputs;
}

std::vector<Wire> GraphBuilder::AddOp(OpPointer op, const std::vector<Wire>& inputs) {
  if (dynamic_cast<const IdentityOp*>(op.get()) != nullptr) return {inputs[0]};
  if (const auto* constant = dynamic_cast<const ConstantOp*>(op.get())) return {Constant(constant->value())};
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (inputs[index] && op->ReadsValue(index) && !HasElements(inputs[index].tensor())) {
      Unsupported("a shape inside this operator depends on data that is computed during the run");
    }
  }
  if (const auto* composite = dynamic_cast<const CompositeOp*>(op.get())) return composite->Expand(*this, inputs);
  const auto* tensor_op = dynamic_cast<const TensorOp*>(op.get());
  if (tensor_op == nullptr) Unsupported("an operator whose shapes depend on data cannot be part of another");

  const Inputs tensors = TensorInputs(inputs);
  const std::vector<TensorType> types = tensor_op->Infer(tensors);
  for (const TensorType& type : types) ByteCount(type.dtype, ElementCount(type.shape));
  if (const std::string_view caveat = tensor_op->Caveat(tensors); !caveat.empty()) context_.Warn(caveat);
  if (AllEmpty(types) || ShouldFold(*tensor_op, tensors, types)) return Fold(*tensor_op, tensors, types);
  if (context_.optimize && op->AllowsWidening() && std::any_of(inputs.begin(), inputs.end(), IsHalf)) {
    return AddWidened(op, inputs, types);
  }
  return Emit(op, inputs, types);
}

bool GraphBuilder::ShouldFold(const TensorOp& op, const Inputs& inputs, const std::vector<TensorType>& types) const {
  if (!op.Foldable()) return false;
  int64_t read = 0;
  for (int index = 0; index < inputs.size(); ++index) {
    if (!inputs.has(index) || op.IgnoresElements(index)) continue;
    if (!HasElements(inputs[index])) return false;
    read += inputs[index].size();
  }
  int64_t written = 0;
  for (const TensorType& type : types) written = CheckedAdd(written, ElementCount(type.shape));
  if (written <= kSmallValue || dynamic_cast<const ReshapingOp*>(&op) != nullptr) return true;
  // A view of large weights costs nothing, and is applied while they are packed.
  if (context_.optimize && dynamic_cast<const ViewOp*>(&op) != nullptr && IsPlain(types[0].dtype)) return false;
  return written <= 2 * read;
}

std::vector<Wire> GraphBuilder::Fold(const TensorOp& op, const Inputs& inputs, const std::vector<TensorType>& types) {
  if (dynamic_cast<const ReshapingOp*>(&op) != nullptr) return {Constant(inputs[0].Reshaped(types[0].shape))};
  std::vector<Tensor> results;
  results.reserve(types.size());
  for (const TensorType& type : types) results.push_back(UninitializedTensor(type.dtype, type.shape));
  FoldingContext folding;
  if (!AllEmpty(types)) op.Compute(inputs, results, folding);
  std::vector<Wire> outputs;
  outputs.reserve(results.size());
  for (Tensor& result : results) outputs.push_back(Constant(std::move(result)));
  return outputs;
}

std::vector<Wire> GraphBuilder::Emit(const OpPointer& op, const std::vector<Wire>& inputs,
                                     const std::vector<TensorType>& types) {
  Node node{source_name_, source_op_type_, op};
  node.inputs = IdsOf(inputs);
  std::vector<Wire> outputs;
  for (const TensorType& type : types) {
    node.outputs.push_back(graph_.AddValue("", Placeholder(type.dtype, type.shape)));
    outputs.push_back(WireOf(node.outputs.back()));
  }
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

// The narrow results are dead, and so never computed, as long as every user takes the wide twin instead.
std::vector<Wire> GraphBuilder::AddWidened(const OpPointer& op, const std::vector<Wire>& inputs,
                                           const std::vector<TensorType>& types) {
  const auto* cast = dynamic_cast<const CastOp*>(op.get());
  if (cast != nullptr && cast->to() == DType::kFloat32) return {Widened(inputs[0])};
  std::vector<Wire> wide_inputs = inputs;
  for (Wire& input : wide_inputs) {
    if (IsHalf(input)) input = Widened(input);
  }
  std::vector<TensorType> wide_types;
  try {
    wide_types = static_cast<const TensorOp&>(*op).Infer(TensorInputs(wide_inputs));
  } catch (const Error&) {
    return Emit(op, inputs, types);  // An attribute insists on the narrow type.
  }
  std::vector<Wire> outputs = Emit(op, wide_inputs, wide_types);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].dtype() == types[index].dtype) continue;
    const Wire narrow = EmitCast(outputs[index], types[index].dtype);
    widened_[narrow.id()] = outputs[index].id();
    outputs[index] = narrow;
  }
  return outputs;
}

Wire GraphBuilder::Widened(const Wire& wire) {
  if (const auto found = widened_.find(wire.id()); found != widened_.end()) return WireOf(found->second);
  const Tensor& narrow = wire.tensor();
  Wire wide;
  if (HasElements(narrow)) {
    const std::shared_ptr<void> memory =
        context_.weights.Get(narrow.owner(), narrow.data(), "float32 " + ToString(TypeOf(narrow)), [&] {
          Tensor converted = UninitializedTensor(DType::kFloat32, narrow.shape());
          Widen<float>(narrow, 0, converted.values<float>());
          return converted.owner();
        });
    wide = Constant(Tensor::Borrow(DType::kFloat32, narrow.shape(), memory.get(), Device::kCpu, memory));
  } else if (const std::shared_ptr<const Panels> panels = PanelsOf(narrow)) {
    wide = Constant(panels->AsTensor());
  } else {
    wide = EmitCast(wire, DType::kFloat32);
  }
  widened_[wire.id()] = wide.id();
  return wide;
}

Wire GraphBuilder::EmitCast(const Wire& wire, DType dtype) {
  return Emit(std::make_shared<CastOp>(dtype), {wire}, {{dtype, wire.shape()}})[0];
}

}  // namespace ortlite
