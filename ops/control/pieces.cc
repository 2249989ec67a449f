#include "ops/control/pieces.h"

#include <algorithm>
#include <utility>

#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "ops/tensor/concat.h"

namespace ortlite {
namespace {

// Gives pieces of one type and shape a new axis of size 1, and returns its number.
int InsertAxis(std::vector<Tensor>& pieces, int64_t axis) {
  const TensorType type = TypeOf(pieces[0]);
  const int inserted = NormalizeAxis(axis, pieces[0].rank() + 1);
  Shape shape = type.shape;
  shape.insert(shape.begin() + inserted, 1);
  for (Tensor& piece : pieces) {
    if (TypeOf(piece) != type) Invalid("cannot stack {} and {}", ToString(type), ToString(TypeOf(piece)));
    piece = piece.Reshaped(shape);
  }
  return inserted;
}

Tensor StackOnDevice(std::vector<Tensor> pieces, int64_t axis, Device device, TensorMover& mover) {
  const int inserted = InsertAxis(pieces, axis);
  TensorType type = TypeOf(pieces[0]);
  type.shape[inserted] = std::ssize(pieces);
  Tensor whole = mover.Allocate(type, device);
  Layout target{0, DenseStrides(type.shape)};
  for (const Tensor& piece : pieces) {
    mover.CopyStrided(piece.shape(), mover.MovedTo(piece, device), {0, DenseStrides(piece.shape())}, whole, target);
    target.offset += target.strides[inserted];
  }
  return whole;
}

}  // namespace

void RequireRoomForPieces(int64_t count, int64_t lists) {
  constexpr int64_t kBytesPerTensor = 256;  // With its shape, its owner and the heap's padding.
  RequireRoom(count, lists * kBytesPerTensor);
}

Tensor CopyRange(const Tensor& tensor, int axis, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  shape[axis] = count;
  Tensor range = UninitializedTensor(tensor.dtype(), shape);
  if (range.size() == 0) return range;
  const Strides strides = DenseStrides(tensor.shape());
  CopyStrided(shape, tensor, {first * strides[axis], strides}, range, {0, DenseStrides(shape)});
  return range;
}

Tensor CopySlice(const Tensor& tensor, int axis, int64_t index) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + axis);
  return CopyRange(tensor, axis, index, 1).Reshaped(std::move(shape));
}

Tensor CopySlice(const Tensor& tensor, int axis, int64_t index, FlowContext& context) {
  if (tensor.device() == Device::kCpu) return CopySlice(tensor, axis, index);
  TensorType type = TypeOf(tensor);
  Layout source{0, DenseStrides(type.shape)};
  source.offset = index * source.strides[axis];
  source.strides.erase(source.strides.begin() + axis);
  type.shape.erase(type.shape.begin() + axis);
  Tensor slice = context.mover().Allocate(type, tensor.device());
  context.mover().CopyStrided(type.shape, tensor, source, slice, {0, DenseStrides(type.shape)});
  return slice;
}

Tensor Concatenate(const std::vector<Tensor>& pieces, int64_t axis, OpContext& context) {
  std::vector<const Tensor*> pointers;
  pointers.reserve(pieces.size());
  for (const Tensor& piece : pieces) pointers.push_back(&piece);
  const Inputs inputs(std::move(pointers));
  const ConcatOp concat(axis);
  const TensorType type = concat.Infer(inputs)[0];
  Tensor whole = UninitializedTensor(type.dtype, type.shape);
  if (whole.size() > 0) concat.Compute(inputs, {&whole, 1}, context);
  return whole;
}

Tensor Stack(std::vector<Tensor> pieces, int64_t axis, OpContext& context) {
  InsertAxis(pieces, axis);
  return Concatenate(pieces, axis, context);
}

Tensor StackIterations(std::vector<Tensor> pieces, int64_t axis, const ValueInfo& declared, FlowContext& context) {
  const auto away = std::ranges::find_if(pieces, [](const Tensor& piece) { return piece.device() != Device::kCpu; });
  if (away != pieces.end()) {
    const Device device = away->device();
    return StackOnDevice(std::move(pieces), axis, device, context.mover());
  }
  if (!pieces.empty()) return Stack(std::move(pieces), axis, context);
  if (declared.dtype == DType::kUndefined) {
    Unsupported("the body never ran, and does not declare the type of its output {}", Quoted(declared.name));
  }
  if (!declared.shape) return {declared.dtype, {0}};
  Shape shape;
  for (const Dimension& dimension : *declared.shape) shape.push_back(dimension.size.value_or(0));
  shape.insert(shape.begin() + NormalizeAxis(axis, static_cast<int>(shape.size()) + 1), 0);
  return {declared.dtype, shape};
}

int64_t IntegerIn(const Value& value, std::string_view what) { return Inputs({&value.tensor()}).Int(0, what); }

SubgraphInfo CheckedGraph(const NodeDef& node, std::string_view name, int inputs, int outputs) {
  const SubgraphInfo& graph = node.GetGraph(name);
  if (std::ssize(graph.inputs) != inputs || std::ssize(graph.outputs) != outputs) {
    Invalid("{} must have {} inputs and {} outputs, but has {} and {}", name, inputs, outputs, graph.inputs.size(),
            graph.outputs.size());
  }
  return graph;
}

}  // namespace ortlite
