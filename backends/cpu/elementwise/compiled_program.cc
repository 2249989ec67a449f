#include "backends/cpu/elementwise/compiled_program.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/element_routines.h"
#include "ops/fused/typed_program.h"

namespace ortlite::cpu {
namespace {

using Kind = Argument::Kind;

constexpr TypeSet kCastTypes = kNumericTypes | kBoolType;
constexpr std::array kOneFloat = {DType::kFloat32};

// How an instruction is computed: in which type, and by a routine or else by Routines::apply.
struct Method {
  DType dtype = DType::kUndefined;  // If there is no way.
  ElementRoutine* routine = nullptr;
  bool swaps = false;
};

Method MethodOf(Isa isa, const TypedInstruction& instruction) {
  using enum Function;
  const Function given = instruction.function;
  const Function function = given == kGreater ? kLess : given == kGreaterOrEqual ? kLessOrEqual : given;
  const DType dtype = instruction.dtype;
  for (const auto find : {ArithmeticRoutine, MathRoutine}) {
    if (ElementRoutine* routine = find(isa, function, instruction.rare, dtype))
      return {dtype, routine, function != given};
  }
  if (dtype == DType::kFloat32 && function != kOther) return {dtype};
  if (!kIntegerTypes.Has(dtype) || BitWidth(dtype) >= 32) return {};
  ElementRoutine* widened = ArithmeticRoutine(isa, function, instruction.rare, DType::kInt32);
  return {widened != nullptr ? DType::kInt32 : DType::kUndefined, widened};
}

bool Same(const Argument& a, const Argument& b) {
  return a.kind == b.kind && a.kind != Kind::kConstant && a.index == b.index;
}

// Which argument of the next instruction is this one's result, if nothing else reads that. Else -1.
int SoleUse(std::span<const TypedInstruction> instructions, int position) {
  const auto is_result = [&](const Argument& argument) { return Same(argument, {Kind::kResult, position}); };
  int64_t uses = 0;
  for (const Instruction& later : instructions.subspan(position + 1))
    uses += std::ranges::count_if(later.arguments, is_result);
  if (uses != 1) return -1;
  const auto& next = instructions[position + 1].arguments;
  const auto found = std::ranges::find_if(next, is_result);
  return found == next.end() ? -1 : static_cast<int>(found - next.begin());
}

// Whether the instruction is the sigmoid, plain or hard, of x * sigmoid(x).
bool IsGate(std::span<const TypedInstruction> instructions, int position) {
  const TypedInstruction& gate = instructions[position];
  if (gate.function != Function::kSigmoid && gate.function != Function::kHardSigmoid) return false;
  const int side = SoleUse(instructions, position);
  return side >= 0 && gate.dtype == DType::kFloat32 && instructions[position + 1].function == Function::kMul &&
         Same(instructions[position + 1].arguments[1 - side], gate.arguments[0]);
}

// Whether it is the Max of Min(Max(x, low), high), which is how Clip arrives.
bool IsClamp(std::span<const TypedInstruction> instructions, int position) {
  return instructions[position].function == Function::kMax && SoleUse(instructions, position) == 0 &&
         instructions[position + 1].function == Function::kMin;
}

// Whether it is the comparison of Where(x > least, x, otherwise), which is how ThresholdedRelu arrives.
bool IsThreshold(std::span<const TypedInstruction> instructions, int position) {
  const TypedInstruction& greater = instructions[position];
  return greater.function == Function::kGreater && greater.dtype == DType::kFloat32 &&
         SoleUse(instructions, position) == 0 && instructions[position + 1].function == Function::kWhere &&
         Same(instructions[position + 1].arguments[1], greater.arguments[0]);
}

// There is one instruction set for each width of a vector.
Isa IsaOf(const Routines& simd) {
  return simd.lanes == 16 ? Isa::kAvx512 : simd.lanes == 8 ? Isa::kAvx2 : Isa::kBaseline;
}

}  // namespace

struct CompiledProgram::Step {
  // Exactly one of these is set.
  ElementRoutine* routine = nullptr;
  decltype(Routines::apply) apply = nullptr;

  // A result's index is that of its buffer, and while compiling that of its step. A constant's is among constants_.
  Instruction instruction;
  int buffer = 0;  // For its own result. The last step has none.
};

struct CompiledProgram::Constant {
  alignas(64) std::array<float, kScalarCopies> copies;
};

// Turns instructions into steps, with a cast wherever an argument has another type than its routine takes.
class CompiledProgram::Compiler {
 public:
  Compiler(const Routines& simd, std::span<const DType> inputs, CompiledProgram& compiled)
      : simd_(simd), isa_(IsaOf(simd)), inputs_(inputs), compiled_(compiled) {}

  void Compile(std::span<const TypedInstruction> instructions, DType output) {
    for (const DType dtype : inputs_) FitBlock(dtype);
    compiled_.steps_.reserve(instructions.size());
    for (int position = 0; position < std::ssize(instructions); ++position) {
      const TypedInstruction& instruction = instructions[position];
      if (instruction.IsCast()) {
        results_[position] = Fetch(instruction.arguments[0], instruction.dtype);
      } else if (IsGate(instructions, position)) {
        results_[++position] = Emit({nullptr, simd_.apply_gate, instruction}, DType::kFloat32, DType::kFloat32);
      } else if (IsClamp(instructions, position)) {
        Step step{ClampRoutine(isa_, instruction.dtype), nullptr, instruction};
        step.instruction.arguments[2] = instructions[++position].arguments[1];
        results_[position] = Emit(step, instruction.dtype, instruction.dtype);
      } else if (IsThreshold(instructions, position)) {
        Step step{ThresholdRoutine(isa_), nullptr, instruction};
        step.instruction.arguments[2] = instructions[++position].arguments[2];
        results_[position] = Emit(step, DType::kFloat32, DType::kFloat32);
      } else {
        results_[position] = Compute(instruction);
      }
    }
    // Only the last step writes to the output, and a cast may have been done before, or never.
    const Value result = Converted(results_[instructions.size() - 1], output);
    if (!Same(result.place, {Kind::kResult, static_cast<int>(compiled_.steps_.size()) - 1})) EmitCast(result, output);
    AssignBuffers();
  }

 private:
  struct Value {
    Argument place;
    DType dtype = DType::kUndefined;
  };

  void FitBlock(DType dtype) { compiled_.block_ = std::min(compiled_.block_, kBlockBytes * 8 / BitWidth(dtype)); }

  Value Append(const Step& step, DType result) {
    FitBlock(result);
    compiled_.steps_.push_back(step);
    return {{Kind::kResult, static_cast<int>(compiled_.steps_.size()) - 1}, result};
  }

  // Takes a step that still has the arguments of its instruction.
  Value Emit(Step step, DType dtype, DType result) {
    for (int slot = 0; slot < 3; ++slot) {
      Argument& argument = step.instruction.arguments[slot];
      const bool is_condition = slot == 0 && step.instruction.function == Function::kWhere;
      if (argument.kind != Kind::kNone) argument = Fetch(argument, is_condition ? DType::kBool : dtype).place;
    }
    return Append(step, result);
  }

  Value Compute(const TypedInstruction& instruction) {
    const Method method = MethodOf(isa_, instruction);
    Step step{method.routine, method.routine == nullptr ? simd_.apply : nullptr, instruction};
    if (method.swaps) std::swap(step.instruction.arguments[0], step.instruction.arguments[1]);
    const Value result = Emit(step, method.dtype, instruction.IsPredicate() ? DType::kBool : method.dtype);
    return Converted(result, instruction.result_type());
  }

  // A constant is wanted as float32 or as bool, since only an ElementProgram has any.
  Value Fetch(const Argument& argument, DType dtype) {
    if (argument.kind == Kind::kInput) return Converted({argument, inputs_[argument.index]}, dtype);
    if (argument.kind == Kind::kResult) return Converted(results_[argument.index], dtype);
    auto& copies = compiled_.constants_.emplace_back().copies;
    copies.fill(argument.value);
    if (dtype == DType::kBool) std::memset(copies.data(), argument.value != 0 ? 1 : 0, kScalarCopies);
    return {{Kind::kConstant, static_cast<int>(compiled_.constants_.size()) - 1}, dtype};
  }

  Value Converted(const Value& value, DType to) {
    if (value.dtype == to) return value;
    for (const auto& [source, converted] : conversions_) {
      if (Same(source, value.place) && converted.dtype == to) return converted;
    }
    // The type in between holds the value exactly, or else is the one that the reference kernel takes.
    const DType between = BitWidth(value.dtype) < 32 ? DType::kFloat32 : DType::kFloat64;
    const Value result =
        EmitCast(CastRoutine(isa_, value.dtype, to) != nullptr ? value : Converted(value, between), to);
    conversions_.emplace_back(value.place, result);
    return result;
  }

  // To the value's own type, that is a copy.
  Value EmitCast(const Value& value, DType to) {
    const int bits = BitWidth(to);
    const DType word = bits == 8    ? DType::kUint8
                       : bits == 16 ? DType::kUint16
                       : bits == 32 ? DType::kUint32
                                    : DType::kUint64;
    ElementRoutine* routine = value.dtype == to ? CastRoutine(isa_, word, word) : CastRoutine(isa_, value.dtype, to);
    return Append({routine, nullptr, {.arguments = {value.place}}}, to);
  }

  // A buffer is free again after its last reader, and so never that reader's own.
  void AssignBuffers() {
    std::vector<Step>& steps = compiled_.steps_;
    if (steps.size() == 1) return;
    std::vector<int> last_readers(steps.size());
    for (int position = 0; position < std::ssize(steps); ++position) {
      for (const Argument& argument : steps[position].instruction.arguments) {
        if (argument.kind == Kind::kResult) last_readers[argument.index] = position;
      }
    }
    std::vector<int> busy_until;  // By buffer.
    for (int position = 0; position < std::ssize(steps); ++position) {
      for (Argument& argument : steps[position].instruction.arguments) {
        if (argument.kind == Kind::kResult) argument.index = steps[argument.index].buffer;
      }
      if (position + 1 == std::ssize(steps)) break;
      const auto buffer =
          std::ranges::find_if(busy_until, [&](int reader) { return reader < position; }) - busy_until.begin();
      if (buffer == std::ssize(busy_until)) busy_until.emplace_back();
      busy_until[buffer] = last_readers[position];
      steps[position].buffer = static_cast<int>(buffer);
    }
    compiled_.buffers_ = std::ssize(busy_until);
  }

  const Routines& simd_;
  Isa isa_;
  std::span<const DType> inputs_;
  CompiledProgram& compiled_;
  std::array<Value, ElementProgram::kMostInstructions> results_;  // By instruction.
  std::vector<std::pair<Argument, Value>> conversions_;
};

bool CompiledProgram::CanRun(Isa isa, const TypedProgram& program, std::span<const DType> inputs) {
  return std::ranges::all_of(inputs, [](DType dtype) { return kCastTypes.Has(dtype); }) &&
         std::ranges::all_of(program.instructions, [&](const TypedInstruction& instruction) {
           return kCastTypes.Has(instruction.dtype) &&
                  (instruction.IsCast() || MethodOf(isa, instruction).dtype != DType::kUndefined);
         });
}

CompiledProgram::CompiledProgram(const Routines& simd, const TypedProgram& program, std::span<const DType> inputs,
                                 DType output) {
  Compiler(simd, inputs, *this).Compile(program.instructions, output);
}

CompiledProgram::CompiledProgram(const Routines& simd, const ElementProgram& program)
    : CompiledProgram(simd, WithTypes(program, kOneFloat), kOneFloat, DType::kFloat32) {}

CompiledProgram::CompiledProgram(const CompiledProgram& other) = default;
CompiledProgram::CompiledProgram(CompiledProgram&& other) noexcept = default;
CompiledProgram::~CompiledProgram() = default;

int64_t CompiledProgram::length() const { return std::ssize(steps_); }

void CompiledProgram::Run(const Elements* inputs, void* output, int64_t count, std::byte* buffers) const {
  for (const Step& step : steps_) {
    const Instruction& instruction = step.instruction;
    const auto find = [&](int slot) -> Elements {
      const Argument& argument = instruction.arguments[slot];
      if (argument.kind == Kind::kInput) return inputs[argument.index];
      if (argument.kind == Kind::kResult) return {buffers + argument.index * kBlockBytes};
      return {argument.kind == Kind::kConstant ? constants_[argument.index].copies.data() : nullptr, 0};
    };
    void* result = &step == &steps_.back() ? output : buffers + step.buffer * kBlockBytes;
    if (step.routine != nullptr) {
      step.routine({{find(0), find(1), find(2)}, result, count, instruction.alpha, instruction.beta});
      continue;
    }
    const auto floats = [](Elements elements) {
      return Stream{static_cast<const float*>(elements.data), elements.mask};
    };
    const std::array streams = {floats(find(0)), floats(find(1))};
    step.apply(instruction.function, instruction.alpha, instruction.beta, streams.data(), static_cast<float*>(result),
               count);
  }
}

void CompiledProgram::RunInPlace(float* values, int64_t count) const {
  // Each value that waits for its reader takes an instruction to make, and at least half of one to read.
  alignas(64) std::byte buffers[ElementProgram::kMostInstructions * kBlockBytes];
  const int64_t step = buffers_ == 0 ? count : block_;
  for (int64_t done = 0; done < count; done += step) {
    const Elements input{values + done};
    Run(&input, values + done, std::min(step, count - done), buffers);
  }
}

}  // namespace ortlite::cpu
