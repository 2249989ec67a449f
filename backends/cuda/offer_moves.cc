// Copies, which also serve Slice, Transpose, Concat and Expand; Pad; and Gather.
#include <algorithm>
#include <cstring>

#include "backends/cuda/kernels/moves.h"
#include "backends/cuda/offers.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"

namespace ortlite::cuda {
namespace {

constexpr int kWidestElement = 16;
constexpr int kFillInput = 2;

// An axis of a move, whose input lies `before` elements into the output.
struct Axis {
  int64_t size;
  int64_t before;
  int64_t kept;
  int64_t from_stride;
  int64_t to_stride;

  bool padded() const { return kept != size; }
};

// A move in elements that may be several of the tensor's own.
struct Move {
  std::vector<Axis> axes;  // Innermost first.
  int element_bytes = 0;
  int64_t skipped_bytes = 0;  // Of the input, by cropping.
};

Move PlanMove(const Operand& from, const Operand& to, const std::vector<PadAxis>& pads) {
  Move move{.element_bytes = BitWidth(from.dtype()) / 8};
  AxisOrder order = OrderOf(to);
  std::ranges::reverse(order);
  for (const int index : order) {
    const PadAxis& pad = pads[index];
    const Axis axis{pad.size(), pad.before, pad.kept, from.strides[index], to.strides[index]};
    if (pad.kept > 0) move.skipped_bytes += pad.first * axis.from_stride * move.element_bytes;
    if (axis.size == 1 && !axis.padded()) continue;
    Axis* inner = move.axes.empty() ? nullptr : &move.axes.back();
    if (inner != nullptr && !inner->padded() && !axis.padded() && axis.to_stride == inner->to_stride * inner->size &&
        axis.from_stride == inner->from_stride * inner->size) {
      inner->kept = inner->size *= axis.size;
    } else {
      move.axes.push_back(axis);
    }
  }
  return move;
}

// Takes two elements as one, for as long as everything stays aligned.
void Widen(Move& move, int64_t from_byte, int64_t to_byte, Border border) {
  if (move.axes.empty()) return;
  Axis& inner = move.axes[0];
  if (inner.from_stride != 1 || inner.to_stride != 1 || (inner.padded() && border != Border::kFill)) return;
  const std::span outer = std::span(move.axes).subspan(1);
  const auto even = [](const Axis& axis) { return axis.from_stride % 2 == 0 && axis.to_stride % 2 == 0; };
  while (move.element_bytes < kWidestElement && (from_byte | to_byte) % (2 * move.element_bytes) == 0 &&
         (inner.size | inner.before | inner.kept) % 2 == 0 && std::ranges::all_of(outer, even)) {
    move.element_bytes *= 2;
    inner = {inner.size / 2, inner.before / 2, inner.kept / 2, 1, 1};
    for (Axis& axis : outer) axis = {axis.size, axis.before, axis.kept, axis.from_stride / 2, axis.to_stride / 2};
  }
}

// Nothing unless input and output are consecutive along different axes, both long enough to fill tiles.
std::unique_ptr<Kernel> PrepareTranspose(const Move& move) {
  constexpr int64_t kTile = TransposeArguments::kTile;
  const auto rows = std::ranges::find(move.axes, 1, &Axis::from_stride);
  if (move.element_bytes != 4 || std::ssize(move.axes) > kMostAxes || rows == move.axes.end()) return nullptr;
  const auto columns = move.axes.begin();
  if (rows == columns || columns->to_stride != 1 || std::min(rows->size, columns->size) < kTile / 4) return nullptr;
  Shape tiles;
  std::vector<Strides> strides(TransposeArguments::kArrays);
  for (auto axis = move.axes.end(); axis-- != move.axes.begin();) {
    const int64_t step = axis == rows || axis == columns ? kTile : 1;
    tiles.push_back(CeilDiv(axis->size, step));
    strides[TransposeArguments::kFrom].push_back(step * axis->from_stride);
    strides[TransposeArguments::kTo].push_back(step * axis->to_stride);
    strides[TransposeArguments::kRow].push_back(axis == rows ? kTile : 0);
    strides[TransposeArguments::kColumn].push_back(axis == columns ? kTile : 0);
  }
  const TransposeArguments prepared{
      .tiles = MakeNest<TransposeArguments::kArrays>(tiles, RowMajorOrder(static_cast<int>(tiles.size())), strides),
      .rows = rows->size,
      .columns = columns->size,
      .from_column_stride = columns->from_stride,
      .to_row_stride = rows->to_stride};
  return MakeKernel({"transpose"}, [prepared](const KernelContext& context, Queue& queue) {
    TransposeArguments arguments = prepared;
    arguments.from = context.input<uint32_t>(0);
    arguments.to = context.output<uint32_t>();
    return Enqueue(arguments, queue.stream());
  });
}

// `prepared` has its border and its constant fill value.
std::unique_ptr<Kernel> PrepareMove(const char* name, Move move, MoveArguments prepared, const Operands& operands,
                                    bool computed_fill) {
  if (!computed_fill) {
    Widen(move, operands.inputs[0].offset * move.element_bytes + move.skipped_bytes,
          operands.outputs[0].offset * move.element_bytes, prepared.border);
  }
  if (std::ssize(move.axes) > MoveArguments::kMostAxes) {
    Unsupported("the shape {} has too many axes for CUDA", ToString(operands.outputs[0].shape()));
  }
  prepared.element_bytes = move.element_bytes;
  for (const Axis& axis : move.axes) {
    prepared.axes[prepared.rank++] = {MakeDivider(axis.size), axis.before, axis.kept, axis.from_stride, axis.to_stride};
    prepared.count *= axis.size;
  }
  return MakeKernel({name}, [=, skipped = move.skipped_bytes](const KernelContext& context, Queue& queue) {
    MoveArguments arguments = prepared;
    arguments.from = context.input<std::byte>(0) + skipped;
    arguments.to = context.outputs[0];
    if (computed_fill) arguments.computed_fill = context.inputs[kFillInput];
    return Enqueue(arguments, queue.stream());
  });
}

std::unique_ptr<Kernel> PrepareCopy(const Operands& operands, WeightCache& /*weights*/) {
  std::vector<PadAxis> whole;
  for (const int64_t size : operands.inputs[0].shape()) whole.push_back({.kept = size});
  const Move move = PlanMove(operands.inputs[0], operands.outputs[0], whole);
  if (std::unique_ptr<Kernel> transpose = PrepareTranspose(move)) return transpose;
  return PrepareMove("copy", move, {}, operands, false);
}

Border BorderOf(PadMode mode) {
  if (mode == PadMode::kConstant) return Border::kFill;
  if (mode == PadMode::kReflect) return Border::kReflect;
  return mode == PadMode::kEdge ? Border::kEdge : Border::kWrap;
}

std::optional<Offer> OfferPad(const PadOp& op, const Operands& operands) {
  const DType dtype = operands.inputs[0].dtype();
  const LayoutNeed any = LayoutNeed::AnyStrides(OrderOf(operands.inputs[0]));
  Offer offer{{any}, {any}};
  MoveArguments prepared{.border = BorderOf(op.mode())};
  bool computed_fill = false;
  if (op.mode() == PadMode::kConstant && PadOp::HasFill(operands.Tensors())) {
    const Operand& fill = operands.inputs[kFillInput];
    computed_fill = fill.constant == nullptr;
    if (computed_fill) {
      if (fill.dtype() != dtype) return std::nullopt;
      offer.inputs = {any, {}, LayoutNeed::AnyStrides(RowMajorOrder(fill.rank()))};
    } else {
      const Tensor value = CastTensor(Tensor::Borrow(fill.dtype(), {}, fill.constant), dtype);
      for (int64_t byte = 0; byte < kWidestElement; byte += value.byte_size()) {
        std::memcpy(reinterpret_cast<std::byte*>(&prepared.fill) + byte, value.data(), value.byte_size());
      }
    }
  }
  offer.prepare = [=, pads = op.Axes(operands.Tensors())](const Operands& placed, WeightCache&) {
    return PrepareMove("pad", PlanMove(placed.inputs[0], placed.outputs[0], pads), prepared, placed, computed_fill);
  };
  return offer;
}

std::unique_ptr<Kernel> PrepareGather(int axis, bool takes_slices, const Operands& operands) {
  const Operand& data = operands.inputs[0];
  const Operand& indices = operands.inputs[1];
  const Operand& output = operands.outputs[0];
  Strides data_strides = data.strides;
  Strides index_strides = indices.strides;
  data_strides[axis] = 0;
  if (takes_slices) {
    data_strides.insert(data_strides.erase(data_strides.begin() + axis), indices.rank(), 0);
    index_strides.insert(index_strides.begin(), axis, 0);
    index_strides.resize(output.rank(), 0);
  }
  const GatherArguments prepared{.element_bytes = BitWidth(data.dtype()) / 8,
                                 .index_bytes = BitWidth(indices.dtype()) / 8,
                                 .outputs = MakeNest<GatherArguments::kArrays>(
                                     output.shape(), OrderOf(output), {data_strides, index_strides, output.strides}),
                                 .axis = axis,
                                 .axis_size = data.shape()[axis],
                                 .axis_stride = data.strides[axis]};
  return MakeKernel({"gather"}, [prepared](const KernelContext& context, Queue& queue) {
    GatherArguments arguments = prepared;
    arguments.data = context.inputs[0];
    arguments.indices = context.inputs[1];
    arguments.output = context.outputs[0];
    arguments.fault = queue.fault();
    return Enqueue(arguments, queue.stream());
  });
}

LayoutNeed AnyStrides(const Operand& operand) { return LayoutNeed::AnyStrides(RowMajorOrder(operand.rank())); }

}  // namespace

std::optional<Offer> OfferMove(const Op& op, const Operands& operands) {
  if (const auto* pad = dynamic_cast<const PadOp*>(&op)) return OfferPad(*pad, operands);
  if (dynamic_cast<const CopyOp*>(&op) == nullptr) return std::nullopt;
  return Offer{{AnyStrides(operands.inputs[0])}, {AnyStrides(operands.outputs[0])}, {}, PrepareCopy};
}

std::optional<Offer> OfferGather(const Op& op, const Operands& operands) {
  const auto* gather = dynamic_cast<const GatheringOp*>(&op);
  if (gather == nullptr) return std::nullopt;
  const auto prepare = [gather, axis = gather->Axis(operands.Tensors())](const Operands& placed, WeightCache&) {
    return PrepareGather(axis, gather->takes_slices(), placed);
  };
  return Offer{
      {AnyStrides(operands.inputs[0]), AnyStrides(operands.inputs[1])}, {AnyStrides(operands.outputs[0])}, {}, prepare};
}

}  // namespace ortlite::cuda
