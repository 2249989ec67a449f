// Moving elements of any type, strings and packed ones included, by their width alone.
#pragma once

#include <cstdint>

#include "core/tensor/layout.h"
#include "ortlite/tensor.h"

namespace ortlite {

// A tensor's type and shape without elements: what shape functions see of data that is yet to be computed.
inline Tensor Placeholder(DType dtype, Shape shape) { return Tensor::Borrow(dtype, std::move(shape), nullptr); }

inline bool HasElements(const Tensor& tensor) {
  return tensor.data() != nullptr || (tensor.size() == 0 && tensor.dtype() != DType::kUndefined);
}

// For a result whose every element is about to be written.
Tensor UninitializedTensor(DType dtype, Shape shape);

// Copies `count` consecutive elements between tensors of one type. The caller has checked the positions.
void CopyElements(const Tensor& from, int64_t from_position, Tensor& to, int64_t to_position, int64_t count = 1);

// Copies an array of `shape` between two strided views. The caller has checked that they stay inside.
void CopyStrided(const Shape& shape, const Tensor& from, const Layout& from_layout, Tensor& to,
                 const Layout& to_layout);

// Sets every element to the first of `value`, or to zero bits and empty strings.
void Fill(Tensor& tensor, const Tensor& value);
void FillZero(Tensor& tensor);

// The raw bits of an element of a type that is narrower than a byte.
uint8_t PackedElement(const Tensor& tensor, int64_t position);
void SetPackedElement(Tensor& tensor, int64_t position, uint8_t bits);

// Equal type, shape and bits.
bool Identical(const Tensor& a, const Tensor& b);

}  // namespace ortlite
