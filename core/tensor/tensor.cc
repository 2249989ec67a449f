#include "ortlite/tensor.h"

#include <string>

#include "core/error.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"

namespace ortlite {

Tensor::Tensor(DType dtype, Shape shape) : Tensor(UninitializedTensor(dtype, std::move(shape))) { FillZero(*this); }

Tensor Tensor::Borrow(DType dtype, Shape shape, const void* data, Device device, std::shared_ptr<void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  tensor.size_ = ElementCount(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::ViewOf(DType dtype, Shape shape, const void* values, int64_t count) {
  if (dtype == DType::kUndefined) Invalid("a tensor cannot hold this C++ type");
  if (ElementCount(shape) != count) Invalid("{} values cannot fill the shape {}", count, ToString(shape));
  return Borrow(dtype, std::move(shape), values);
}

int64_t Tensor::byte_size() const { return ByteCount(dtype_, size_); }

void* Tensor::CheckedData(DType wanted) const {
  if (wanted != dtype_) Invalid("a tensor of {} was read as {}", Name(dtype_), Name(wanted));
  if (device_ != Device::kCpu || !HasElements(*this)) Invalid("the tensor's elements are not in host memory");
  return data_;
}

Tensor Tensor::Reshaped(Shape shape) const {
  if (ElementCount(shape) != size_) Invalid("cannot reshape {} to {}", ToString(shape_), ToString(shape));
  return Borrow(dtype_, std::move(shape), data_, device_, owner_);
}

Tensor Tensor::Clone() const {
  if (dtype_ == DType::kUndefined) return {};
  CheckedData(dtype_);
  Tensor copy = UninitializedTensor(dtype_, shape_);
  CopyElements(*this, 0, copy, 0, size_);
  return copy;
}

}  // namespace ortlite
