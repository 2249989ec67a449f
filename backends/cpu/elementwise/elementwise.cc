// Casts, element-wise functions and programs of them, in one pass over operands of any types and strides.
#include "backends/cpu/elementwise/elementwise.h"

#include <numeric>
#include <utility>

#include "backends/cpu/elementwise/blocks.h"
#include "backends/cpu/elementwise/compiled_program.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kBlockBytes = CompiledProgram::kBlockBytes;
constexpr int64_t kBufferBytes = kBlockBytes + kSpreadExcess;
constexpr int64_t kMostListedColumns = 32;
constexpr int64_t kBlocksInLongRun = 8;
constexpr int64_t kLargeInput = 512;  // In elements.
constexpr int kMostInputs = ElementProgram::kMostInputs;

std::vector<DType> TypesOf(const std::vector<Operand>& operands, bool stored) {
  std::vector<DType> types;
  types.reserve(operands.size());
  for (const Operand& operand : operands) types.push_back(stored ? operand.storage : operand.dtype());
  return types;
}

// By the first type that it computes in, other than bool.
std::string NameOf(const TypedProgram& program, const Operands& operands) {
  const auto& instructions = program.instructions;
  if (instructions.size() == 1 && instructions[0].IsCast())
    return fmt::format("cast {} to_{}", Name(operands.inputs[0].dtype()), Name(instructions[0].dtype));
  const auto main = std::ranges::find_if(instructions, [](const auto& one) { return one.dtype != DType::kBool; });
  return fmt::format("elementwise {}", Name(main != instructions.end() ? main->dtype : DType::kBool));
}

class ProgramKernel final : public Kernel {
 public:
  ProgramKernel(const Cpu& cpu, const TypedProgram& program, const Operands& operands, std::string name)
      : program_(cpu.simd, program, TypesOf(operands.inputs, true), operands.outputs[0].storage),
        inputs_(static_cast<int>(operands.inputs.size())) {
    const Operand& output = operands.outputs[0];
    std::vector<Strides> strides;
    for (const Operand& input : operands.inputs)
      strides.push_back(BroadcastStrides(input.shape(), input.strides, output.shape()));
    strides.push_back(output.strides);
    nest_ = Coalesce(output.shape(), OrderOf(output), strides);
    if (nest_.sizes.size() == 1) {
      nest_.sizes.insert(nest_.sizes.begin(), 1);
      for (Strides& array : nest_.strides) array.insert(array.begin(), 0);
    }
    // Inner axes that together are still short all count as a block's columns, whose offsets are then listed.
    outer_axes_ = nest_.sizes.size() - 2;
    whole_ = {nest_.sizes[outer_axes_], nest_.sizes.back()};
    while (outer_axes_ > 0 && whole_.rows * whole_.columns <= kMostListedColumns) {
      whole_ = {nest_.sizes[--outer_axes_], whole_.rows * whole_.columns};
    }
    for (int array = 0; array <= inputs_; ++array)
      layouts_.push_back(LayoutOf(cpu.isa, nest_.strides[array], array < inputs_ ? operands.inputs[array] : output));
    step_ = LargestBlock();
    info_.name = std::move(name);
    info_.worker_scratch_bytes = (inputs_ + 1) * kBufferBytes + program_.buffers() * kBlockBytes;
  }

  void Run(const KernelContext& context) const override {
    const int64_t down = CeilDiv(whole_.rows, step_.rows);
    const int64_t across = CeilDiv(whole_.columns, step_.columns);
    const int64_t blocks = ElementCount(nest_.sizes, 0, static_cast<int>(outer_axes_)) * down * across;
    const int64_t bytes = step_.rows * step_.columns * (kBlockBytes / program_.block());
    context.threads().ParallelFor(
        blocks, bytes / 16 * (program_.length() + 1), [&](int64_t begin, int64_t end, int worker) {
          Walk walk{.buffers = context.scratch_of(worker)};
          int64_t row = begin / across % down * step_.rows;
          int64_t column = begin % across * step_.columns;
          for (int64_t index = begin, outer = begin / across / down; index < end; ++outer, row = 0) {
            for (int array = 0; array <= inputs_; ++array)
              walk.corners[array] = OffsetIn(nest_, array, outer, outer_axes_);
            for (; row < whole_.rows && index < end; row += step_.rows, column = 0) {
              for (; column < whole_.columns && index < end; column += step_.columns, ++index)
                RunBlock(context, row, column, walk);
            }
          }
        });
  }

 private:
  // What one thread keeps from block to block. An input that repeats, as a scale by channel does, is gathered once.
  struct Walk {
    struct Gathered {
      int64_t offset = 0;
      Block block{0, 0};
    };

    std::byte* buffers = nullptr;                    // One for each input, one for the output, and then the program's.
    std::array<int64_t, kMostInputs + 1> corners{};  // The offsets of row 0 and column 0.
    std::array<Gathered, kMostInputs> gathered;
    std::array<Elements, kMostInputs> inputs;
  };

  BlockLayout LayoutOf(Isa isa, const Strides& strides, const Operand& operand) const {
    const int64_t bytes = BitWidth(operand.storage) / 8;
    BlockLayout layout{bytes, strides[outer_axes_], strides.back(), {}, SpreadRoutineFor(isa, bytes)};
    const auto sizes = std::span(nest_.sizes).subspan(outer_axes_ + 1);
    bool even = true;
    for (int64_t column = 0; column < whole_.columns && sizes.size() > 1; ++column) {
      layout.columns.push_back(OffsetAt(column, sizes, std::span(strides).subspan(outer_axes_ + 1)));
      even = even && layout.columns.back() == column * layout.column_stride;
    }
    if (even) layout.columns.clear();
    return layout;
  }

  Block LargestBlock() const {
    const int64_t block = program_.block();
    if (whole_.columns < block / 2) {
      // Short rows are taken several at a time, which is worth gathering those operands that then have gaps. If they
      // can, they fill whole vectors of any type.
      const int64_t rows = block / whole_.columns;
      const int64_t unit = kScalarCopies / std::gcd(kScalarCopies, whole_.columns);
      return {std::min(whole_.rows, rows >= unit ? rows / unit * unit : rows), whole_.columns};
    }
    const auto needs_no_buffer = [](const BlockLayout& layout) { return layout.Steps(1) || layout.Steps(0); };
    const bool direct = program_.buffers() == 0 && std::ranges::all_of(layouts_, needs_no_buffer);
    return {1, std::min(whole_.columns, direct ? kBlocksInLongRun * block : block)};
  }

  void RunBlock(const KernelContext& context, int64_t row, int64_t column, Walk& walk) const {
    const Block block{std::min(step_.rows, whole_.rows - row), std::min(step_.columns, whole_.columns - column)};
    const auto bytes_into = [&](int array) {
      const BlockLayout& layout = layouts_[array];
      return (walk.corners[array] + row * layout.row_stride + column * layout.column_stride) * layout.element_bytes;
    };
    for (int input = 0; input < inputs_; ++input) {
      const int64_t offset = bytes_into(input);
      Walk::Gathered& earlier = walk.gathered[input];
      if (earlier.offset == offset && earlier.block.columns == block.columns && earlier.block.rows >= block.rows)
        continue;
      earlier = {offset, block};
      walk.inputs[input] =
          Gather(context.input<std::byte>(input) + offset, layouts_[input], block, walk.buffers + input * kBufferBytes);
    }
    std::byte* output = context.output<std::byte>() + bytes_into(inputs_);
    std::byte* buffer = walk.buffers + inputs_ * kBufferBytes;
    const bool direct = block.IsOneRunIn(layouts_.back());
    program_.Run(walk.inputs.data(), direct ? output : buffer, block.rows * block.columns, buffer + kBufferBytes);
    if (!direct) Scatter(buffer, block, layouts_.back(), output);
  }

  CompiledProgram program_;
  int inputs_;
  LoopNest nest_;  // The inputs, then the output. It has at least two axes.
  size_t outer_axes_ = 0;
  Block whole_;
  Block step_;
  std::vector<BlockLayout> layouts_;
};

// The output takes the axis order of the largest input that is not constant. Among equals, an order that a kernel chose
// wins over the row-major default.
AxisOrder OutputOrder(const Operands& operands) {
  const Shape& shape = operands.outputs[0].shape();
  const AxisOrder row_major = RowMajorOrder(static_cast<int>(shape.size()));
  AxisOrder best = row_major;
  int64_t best_size = 0;
  for (const Operand& input : operands.inputs) {
    const int64_t size = input.tensor.size();
    if (input.constant != nullptr || size < best_size || (size == best_size && best != row_major)) continue;
    best = ortlite::OrderOf(shape, BroadcastStrides(input.shape(), input.strides, shape));
    best_size = size;
  }
  return best;
}

// A large input that is broadcast from another order, as the cosines of a rotary embedding are to each head, would be
// gathered element by element for each repetition.
LayoutNeed NeedOfOther(const Operand& input, const Operand& output, const AxisOrder& order) {
  const int64_t size = input.tensor.size();
  if (!input.is_constant() && size > kLargeInput && size < output.tensor.size()) {
    const int axis = order.back() - (output.rank() - input.rank());
    if (axis >= 0 && input.shape()[axis] >= kMostLanes && input.strides[axis] > 1) {
      return LayoutNeed::UnitStride(WithInnermost(OrderOf(input), axis));
    }
  }
  return LayoutNeed::AnyStrides(RowMajorOrder(input.rank()));
}

// A float32 that lies in 16 bits is converted block by block.
LayoutNeed InAnyStorage(LayoutNeed need, const Operand& operand) {
  if (operand.dtype() == DType::kFloat32) need.storage = kHalfTypes;
  return need;
}

}  // namespace

std::unique_ptr<Kernel> MakeProgramKernel(const Cpu& cpu, const TypedProgram& program, const Operands& operands,
                                          std::string name) {
  return std::make_unique<ProgramKernel>(cpu, program, operands, std::move(name));
}

std::optional<Offer> ConsiderProgram(const Cpu& cpu, const Op& op, const Operands& operands) {
  if (!IsElementwise(op)) return std::nullopt;
  const std::vector<DType> types = TypesOf(operands.inputs, false);
  std::optional<TypedProgram> program = TypedProgramOf(op, types);
  if (!program || !CompiledProgram::CanRun(cpu.isa, *program, types)) return std::nullopt;
  const Operand& output = operands.outputs[0];
  const AxisOrder order = OutputOrder(operands);
  Offer offer{{}, {InAnyStorage(LayoutNeed::AnyStrides(order), output)}};
  for (const Operand& input : operands.inputs) {
    // A large input in another order is transposed faster by a copy than element by element.
    const bool full = input.shape() == output.shape();
    const bool transposed = full && input.tensor.size() > kLargeInput && OrderOf(input).back() != order.back();
    if (full) offer.overwritable.push_back(static_cast<int>(offer.inputs.size()));
    offer.inputs.push_back(
        InAnyStorage(transposed ? LayoutNeed::UnitStride(order) : NeedOfOther(input, output, order), input));
  }
  offer.prepare = [&cpu, program = std::move(*program)](const Operands& placed, WeightCache&) {
    return MakeProgramKernel(cpu, program, placed, NameOf(program, placed));
  };
  return offer;
}

}  // namespace ortlite::cpu
