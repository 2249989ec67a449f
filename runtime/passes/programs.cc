#include "runtime/passes/programs.h"

#include <algorithm>
#include <utility>

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/fused/typed_program.h"

namespace ortlite {
namespace {

// A program of either kind, with the values that are its inputs.
template <typename AnyProgram>
struct Bound {
  AnyProgram program;
  std::vector<ValueId> inputs;

  Argument InputFor(ValueId value) {
    if (std::count(inputs.begin(), inputs.end(), value) == 0) inputs.push_back(value);
    return {Argument::Kind::kInput, static_cast<int>(std::find(inputs.begin(), inputs.end(), value) - inputs.begin())};
  }

  // Appends another program. Where that reads `inlined`, it gets the result so far.
  void Append(const AnyProgram& other, ValueIds other_inputs, ValueId inlined) {
    const int start = static_cast<int>(program.instructions.size());
    for (auto instruction : other.instructions) {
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

  bool IsWithinLimits(size_t most_inputs) const {
    return inputs.size() <= most_inputs && program.instructions.size() <= ElementProgram::kMostInstructions;
  }
};
using BoundProgram = Bound<ElementProgram>;

bool FitsInProgram(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kBool; }

std::optional<BoundProgram> ProgramOf(const TypedNode& node, const TypedGraph& graph) {
  const auto* op = node.As<ElementwiseOp>();
  if (op == nullptr || op->function() == Function::kOther || !FitsInProgram(graph.DTypeOf(node.outputs[0])))
    return std::nullopt;
  BoundProgram bound;
  Instruction instruction{op->function(), op->alpha(), op->beta()};
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    const ValueId input = node.inputs[index];
    const bool fits = FitsInProgram(graph.DTypeOf(input));
    if (!fits && (op->function() != Function::kPow || index != 1)) return std::nullopt;
    const bool scalar = graph.HasElements(input) && graph.HasOneElement(input);
    float number = 0;
    if (scalar) Widen<float>(graph[input], 0, {&number, 1});
    // An exponent may be of any type; a small whole one is the same in float32.
    if (!fits && !(scalar && Widen<double>(graph[input])[0] == number && std::abs(number) < 1e6F)) return std::nullopt;
    instruction.arguments.at(index) = scalar ? Argument{Argument::Kind::kConstant, 0, number} : bound.InputFor(input);
  }
  bound.program.instructions.push_back(instruction);
  return bound.inputs.empty() ? std::nullopt : std::optional(std::move(bound));
}

// A smaller input would be computed again for each element that it is broadcast to.
bool IsWorthInlining(const GraphEditor& editor, ValueId input, ValueId output) {
  const auto as_large = [](const Tensor& a, const Tensor& b) { return a.size() == b.size(); };
  return editor.HasOneUser(input) && editor.Decide(as_large, input, output);
}

void Group(GraphEditor& editor, const TypedNode& node, size_t most_inputs) {
  const ValueId output = node.outputs[0];
  const auto fuse = [&](BoundProgram bound) {
    if (!bound.IsWithinLimits(most_inputs)) return false;
    editor.Fuse(std::make_shared<ProgramOp>(std::move(bound.program)), bound.inputs);
    return true;
  };
  if (const auto* op = editor.OpOf<ProgramOp>(output)) {
    for (const ValueId input : node.inputs) {
      const auto* producer = editor.OpOf<ProgramOp>(input);
      if (producer == nullptr || !IsWorthInlining(editor, input, output)) continue;
      const ValueIds earlier = editor.Producer(input)->inputs;
      BoundProgram merged{producer->program(), {earlier.begin(), earlier.end()}};
      merged.Append(op->program(), node.inputs, input);
      if (fuse(std::move(merged))) return;
    }
  } else if (std::optional<BoundProgram> bound = ProgramOf(node, editor.graph())) {
    fuse(std::move(*bound));
  }
}

// Whether all operands are one value, or activations of it that nothing else uses, as in x * sigmoid(x).
bool IsActivationOfOneValue(const GraphEditor& editor, ValueIds inputs) {
  const auto source = [&](ValueId value) {
    const bool activation = editor.OpOf<ProgramOp>(value) != nullptr && editor.Producer(value)->inputs.size() == 1;
    return activation && editor.HasOneUser(value) ? editor.InputOf(value) : value;
  };
  return std::all_of(inputs.begin(), inputs.end(), [&](ValueId value) { return source(value) == source(inputs[0]); });
}

// Nothing for a node that rounds to 16 bits, which placement may find done already.
std::optional<TypedProgram> TypedProgramOf(const GraphEditor& editor, const TypedNode* node) {
  if (node == nullptr || !node->native_types.empty() || !IsElementwise(**node->op)) return std::nullopt;
  std::vector<DType> types;
  for (const ValueId input : node->inputs) types.push_back(editor.DTypeOf(input));
  return TypedProgramOf(**node->op, types);
}

// An error names the last node of its step, so a division that may fail ends its program.
bool MayFail(const GraphEditor& editor, const TypedProgram& program, ValueIds inputs) {
  const TypedInstruction& last = program.instructions.back();
  if (!last.DividesIntegers()) return false;
  if (last.arguments[1].kind != Argument::Kind::kInput) return true;
  const ValueId divisor = inputs[last.arguments[1].index];
  if (!editor.HasElements(divisor) || !editor.HasOneElement(divisor)) return true;
  const auto is_positive = [](const Tensor& number) { return Widen<double>(number)[0] > 0; };
  return !editor.graph().deriver().Decide(is_positive, editor.graph().TermOf(divisor));
}

}  // namespace

const TypedNode& WrappedInProgram(const TypedNode& node, TypedGraph& graph) {
  std::optional<BoundProgram> bound = ProgramOf(node, graph);
  if (!bound) return node;
  return *graph.Keep(TypedNode{graph.Keep(std::make_shared<ProgramOp>(std::move(bound->program))), node.source,
                               graph.Copy(bound->inputs), node.outputs, graph.Copy(std::array{&node})});
}

void GroupActivations(GraphEditor& editor, const TypedNode& node) {
  if (node.As<ProgramOp>() != nullptr) return Group(editor, node, node.inputs.size());
  std::optional<BoundProgram> bound = ProgramOf(node, editor.graph());
  if (!bound || !IsActivationOfOneValue(editor, bound->inputs)) return;
  editor.Fuse(std::make_shared<ProgramOp>(std::move(bound->program)), bound->inputs);
}

void GroupElementwise(GraphEditor& editor, const TypedNode& node) { Group(editor, node, ElementProgram::kMostInputs); }

// Constants stay inputs, since those that follow from a shape would tie the plan's structure to it.
void GroupMixedTypes(GraphEditor& editor, const TypedNode& node) {
  const std::optional<TypedProgram> program = TypedProgramOf(editor, &node);
  if (!program) return;
  for (const ValueId input : node.inputs) {
    const TypedNode* producer = editor.Producer(input);
    std::optional<TypedProgram> earlier = TypedProgramOf(editor, producer);
    if (!earlier || !IsWorthInlining(editor, input, node.outputs[0]) || MayFail(editor, *earlier, producer->inputs))
      continue;
    Bound<TypedProgram> merged{std::move(*earlier), {producer->inputs.begin(), producer->inputs.end()}};
    merged.Append(*program, node.inputs, input);
    if (merged.IsWithinLimits(ElementProgram::kMostInputs))
      return editor.Fuse(std::make_shared<TypedProgramOp>(std::move(merged.program)), merged.inputs);
  }
}

}  // namespace ortlite
