// Tensors, but for the elements of strings.
#include <memory>
#include <utility>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/arguments.h"
#include "bindings/onnxruntime/types.h"
#include "bindings/onnxruntime/value.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"
#include "ortlite/device.h"
#include "runtime/plugin.h"

namespace ortlite::onnxruntime {
namespace {

DType DefinedType(ElementType type) {
  if (type == ElementType::kUndefined) Invalid("a tensor needs a type of element");
  return ToDType(type);
}

Tensor BorrowBuffer(const OrtMemoryInfo& memory, void* data, size_t bytes, Shape shape, ElementType type) {
  const DType dtype = DefinedType(type);
  if (dtype == DType::kString) Invalid("a tensor of strings cannot lie in the caller's buffer");
  Tensor tensor = Tensor::Borrow(dtype, std::move(shape), data, memory.ToDevice());
  if (bytes < static_cast<size_t>(tensor.byte_size())) {
    Invalid("{} needs {} bytes, but the buffer has {}", ToString(TypeOf(tensor)), tensor.byte_size(), bytes);
  }
  if (data == nullptr && tensor.size() > 0) Invalid("the buffer for {} is NULL", ToString(TypeOf(tensor)));
  return tensor;
}

// A tensor's elements are shared, so a constant tensor leads to them as any other does.
void* DataOf(const OrtValue& value) { return const_cast<void*>(value.value.tensor().data()); }

}  // namespace

OrtValue* NewCopy(const Tensor& tensor, OrtAllocator& allocator) {
  const Tensor copy = AllocateTensor(allocator, tensor.dtype(), tensor.shape());
  CopyTensor(tensor, copy);
  return new OrtValue{copy, MemoryOf(allocator)};
}

void CreateTensorAsOrtValue(OrtAllocator& allocator, const int64_t* shape, size_t rank, ElementType type,
                            OrtValue*& value) {
  value = new OrtValue{AllocateTensor(allocator, DefinedType(type), ShapeOf(shape, rank)), MemoryOf(allocator)};
}

void CreateTensorWithDataAsOrtValue(const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* shape,
                                    size_t rank, ElementType type, OrtValue*& value) {
  value = new OrtValue{BorrowBuffer(memory, data, bytes, ShapeOf(shape, rank), type), memory};
}

void CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator& allocator, void* data, size_t bytes, const int64_t* shape,
                                              size_t rank, ElementType type, OrtValue*& value) {
  if (allocator.free == nullptr) Invalid("the allocator lacks Free");
  const OrtMemoryInfo& memory = MemoryOf(allocator);
  const Tensor view = BorrowBuffer(memory, data, bytes, ShapeOf(shape, rank), type);
  // The buffer stays the caller's until nothing can fail.
  const auto owner = std::make_shared<Allocated<void>>(nullptr, FreeWith{&allocator});
  value = new OrtValue{Tensor::Borrow(view.dtype(), view.shape(), data, view.device(), owner), memory};
  owner->reset(data);
}

void ReleaseValue(OrtValue* value) noexcept { delete value; }

void IsTensor(const OrtValue& value, int& answer) { answer = value.value.kind() == ValueKind::kTensor ? 1 : 0; }
void IsSparseTensor(const OrtValue& /*value*/, int& answer) { answer = 0; }

void GetTensorMutableData(OrtValue& value, void*& data) { data = DataOf(value); }
void GetTensorData(const OrtValue& value, const void*& data) { data = DataOf(value); }

void GetTensorSizeInBytes(const OrtValue& value, size_t& bytes) {
  const Tensor& tensor = value.value.tensor();
  if (tensor.dtype() == DType::kString) Invalid("a tensor of strings has no size in bytes");
  bytes = tensor.byte_size();
}

void GetTensorMemoryInfo(const OrtValue& value, const OrtMemoryInfo*& memory) {
  value.value.tensor();
  memory = &value.memory;
}

void GetTensorTypeAndShape(const OrtValue& value, OrtTensorTypeAndShapeInfo*& tensor) {
  tensor = new OrtTensorTypeAndShapeInfo(DescribeTensor(value.value.tensor()));
}

void GetTensorElementTypeAndShapeDataReference(const OrtValue& value, ElementType& type, const int64_t*& shape,
                                               size_t& rank) {
  const Tensor& tensor = value.value.tensor();
  type = ToElementType(tensor.dtype());
  rank = tensor.shape().size();
  shape = rank > 0 ? tensor.shape().data() : nullptr;
}

void TensorAt(OrtValue& value, const int64_t* index, size_t rank, void*& element) {
  const Tensor& tensor = value.value.tensor();
  if (!IsPlain(tensor.dtype())) Invalid("an element of {} has no address", Name(tensor.dtype()));
  const std::span place = ListOf(index, rank, "the index");
  if (!std::ranges::equal(place, tensor.shape(), [](int64_t at, int64_t size) { return at >= 0 && at < size; })) {
    Invalid("the shape {} has no element {}", ToString(tensor.shape()), ToString(place));
  }
  int64_t position = 0;
  for (size_t axis = 0; axis < rank; ++axis) position = position * tensor.shape()[axis] + place[axis];
  element = static_cast<std::byte*>(DataOf(value)) + ByteCount(tensor.dtype(), position);
}

void CopyTensors(const OrtEnv& /*env*/, const OrtValue* const* from, OrtValue* const* to, OrtSyncStream* stream,
                 size_t count) {
  if (stream != nullptr) Invalid("the stream is none of ortlite's");
  PointersOf(from, count, "the sources");
  PointersOf(to, count, "the destinations");
  for (size_t index = 0; index < count; ++index) CopyTensor(from[index]->value.tensor(), to[index]->value.tensor());
}

}  // namespace ortlite::onnxruntime
