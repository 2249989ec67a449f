#include "runtime/passes/programs.h"

#include <algorithm>
#include <utility>

#include "core/convert.h"
#include "core/elements.h"
#include "ops/fused/element_program.h"

namespace ortlite {
namespace {

struct BoundProgram {
  ElementProgram program;
  std::vector<ValueId> inputs;

  Argument InputFor(ValueId value) {
    if (std::count(inputs.begin(), inputs.end(), value) == 0) inputs.push_back(value);
    return {Argument::Kind::kInput, static_cast<int>(std::find(inputs.begin(), inputs.end(), value) - inputs.begin())};
  }

  // Appends another program. Where that reads `inlined`, it gets the result so far.
  void Append(const ElementProgram& other, const std::vector<ValueId>& other_inputs, ValueId inlined) {
    const int start = static_cast<int>(program.instructions.size());
    for (Instruction instruction : other.instructions) {
      for (Argument& argument : instruction.arguments) {
        if (argument.kind == Argument::Kind::kResult) {
          argument.index += start;
        } else if (argument.kind == Argument::Kind::kInput) {
          const ValueId value = other_inputs[argument.index];
          argument = value == inlined ? Argument{Argument::Kind::kResult, start - 1} : InputFor(value);
        }
      }
      program.instructions.push_back(instruction);
    }
  }
};

bool FitsInProgram(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kBool; }

std::optional<BoundProgram> ProgramOf(const Node& node, const Inputs& inputs, const Tensor& output) {
  const auto* op = dynamic_cast<const ElementwiseOp*>(node.op.get());
  if (op == nullptr || op->function() == Function::kOther || !FitsInProgram(output.dtype())) return std::nullopt;
  BoundProgram bound;
  Instruction instruction{op->function(), op->alpha(), op->beta()};
  for (int index = 0; index < inputs.size(); ++index) {
    const Tensor& input = inputs[index];
    const bool scalar = input.size() == 1 && HasElements(input);
    // An exponent may be of any type; a small whole one is the same in float32.
    const bool exponent = scalar && op->function() == Function::kPow && index == 1 &&
                          Widen<double>(input)[0] == Widen<float>(input)[0] && std::abs(Widen<float>(input)[0]) < 1e6F;
    if (!FitsInProgram(input.dtype()) && !exponent) return std::nullopt;
    instruction.arguments.at(index) =
        scalar ? Argument{Argument::Kind::kConstant, 0, Widen<float>(input)[0]} : bound.InputFor(node.inputs[index]);
  }
  bound.program.instructions.push_back(instruction);
  return bound.inputs.empty() ? std::nullopt : std::optional(std::move(bound));
}

void Group(GraphEditor& editor, const Node& node, size_t most_inputs) {
  const ValueId output = node.outputs[0];
  const auto fuse = [&](BoundProgram bound) {
    if (bound.inputs.size() > most_inputs || bound.program.instructions.size() > ElementProgram::kMostInstructions)
      return false;
    editor.Fuse(std::make_shared<ProgramOp>(std::move(bound.program)), std::move(bound.inputs));
    return true;
  };
  if (const auto* op = editor.OpOf<ProgramOp>(output)) {
    for (const ValueId input : node.inputs) {
      // A smaller producer would be computed again for each element that it is broadcast to.
      const auto* producer = editor.OpOf<ProgramOp>(input);
      if (producer == nullptr || !editor.HasOneUser(input) ||
          editor.TensorOf(input).size() != editor.TensorOf(output).size())
        continue;
      BoundProgram merged{producer->program(), editor.Producer(input)->inputs};
      merged.Append(op->program(), node.inputs, input);
      if (fuse(std::move(merged))) return;
    }
  } else if (std::optional<BoundProgram> bound = ProgramOf(node, editor.InputsOf(node), editor.TensorOf(output))) {
    fuse(std::move(*bound));
  }
}

// Whether all operands are one value, or activations of it that nothing else uses, as in x * sigmoid(x).
bool IsActivationOfOneValue(const GraphEditor& editor, const std::vector<ValueId>& inputs) {
  const auto source = [&](ValueId value) {
    const bool activation = editor.OpOf<ProgramOp>(value) != nullptr && editor.Producer(value)->inputs.size() == 1;
    return activation && editor.HasOneUser(value) ? editor.InputOf(value) : value;
  };
  return std::all_of(inputs.begin(), inputs.end(), [&](ValueId value) { return source(value) == source(inputs[0]); });
}

}  // namespace

void WrapInProgram(const Graph& graph, Node& node) {
  std::optional<BoundProgram> bound = ProgramOf(node, graph.InputsOf(node), graph.values[node.outputs[0]].tensor);
  if (!bound) return;
  node.parts = {node};
  node.op = std::make_shared<ProgramOp>(std::move(bound->program));
  node.inputs = std::move(bound->inputs);
}

void GroupActivations(GraphEditor& editor, const Node& node) {
  if (dynamic_cast<const ProgramOp*>(node.op.get()) == nullptr) {
    const std::optional<BoundProgram> bound = ProgramOf(node, editor.InputsOf(node), editor.TensorOf(node.outputs[0]));
    if (bound && IsActivationOfOneValue(editor, bound->inputs)) Group(editor, node, bound->inputs.size());
  } else {
    Group(editor, node, node.inputs.size());
  }
}

void GroupElementwise(GraphEditor& editor, const Node& node) { Group(editor, node, ElementProgram::kMostInputs); }

}  // namespace ortlite
