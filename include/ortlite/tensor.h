#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "ortlite/dtype.h"

namespace ortlite {

using Shape = std::vector<int64_t>;

enum class Device : uint8_t { kCpu, kCuda };

struct TensorType {
  DType dtype = DType::kUndefined;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

// A dense row-major array. Copies of a Tensor share its elements; Clone() makes new ones.
class ORTLITE_API Tensor {
 public:
  // No tensor: its type is DType::kUndefined.
  Tensor() = default;

  // Owns zeroed elements, or empty strings, on the CPU.
  Tensor(DType dtype, Shape shape);

  // Owns a copy of `values`.
  template <typename T>
  static Tensor From(Shape shape, std::span<const T> values) {
    return Borrow(std::move(shape), values).Clone();
  }
  template <typename T>
  static Tensor From(Shape shape, std::initializer_list<T> values) {
    return From<T>(std::move(shape), std::span<const T>(values.begin(), values.size()));
  }

  // Refers to memory that the caller, or else `owner`, keeps alive. A run never writes to its inputs.
  static Tensor Borrow(DType dtype, Shape shape, const void* data, Device device = Device::kCpu,
                       std::shared_ptr<void> owner = nullptr);

  // The same for host memory, which must have as many elements as the shape.
  template <typename T, size_t kExtent>
  static Tensor Borrow(Shape shape, std::span<T, kExtent> values) {
    return ViewOf(kDTypeOf<std::remove_const_t<T>>, std::move(shape), values.data(), std::ssize(values));
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t byte_size() const;
  Device device() const { return device_; }
  const std::shared_ptr<void>& owner() const { return owner_; }

  const void* data() const { return data_; }
  void* data() { return data_; }

  // The elements. Throws unless T is the element type and they are on the CPU.
  template <typename T>
  std::span<const T> values() const {
    return {static_cast<const T*>(CheckedData(kDTypeOf<T>)), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<T> values() {
    return {static_cast<T*>(CheckedData(kDTypeOf<T>)), static_cast<size_t>(size_)};
  }

  // The same elements under another shape of equal size.
  Tensor Reshaped(Shape shape) const;
  Tensor Clone() const;

 private:
  static Tensor ViewOf(DType dtype, Shape shape, const void* values, int64_t count);
  void* CheckedData(DType wanted) const;

  DType dtype_ = DType::kUndefined;
  Device device_ = Device::kCpu;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace ortlite
