// A constant that is not held as row-major elements: it is still in its file, packed for a backend, or quantized.
//
// A graph holds a weight as a tensor without data that owns it, which shape functions treat like data of the run. A
// kernel that knows the weight's class reads it as it is. Any other reader gets a form that is made from its elements,
// once for the model.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "core/backend/weight_cache.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"

namespace ortlite {

struct Operand;

class Weight : public std::enable_shared_from_this<Weight> {
 public:
  explicit Weight(TensorType type) : type_(std::move(type)) {}
  virtual ~Weight() = default;

  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }

  // The axis of a product's output channels, where the way that it is held tells.
  virtual std::optional<int> channel_axis() const { return std::nullopt; }

  // The element at a row-major position.
  virtual float At(int64_t position) const = 0;

  // All of them, row-major and made anew. `dtype` is its own, or float32 in place of a 16-bit float.
  virtual Tensor Elements(DType dtype) const = 0;

  // What `make` gave, or now gives, for this weight and `key`.
  virtual std::shared_ptr<void> Form(WeightCache& cache, FormKey key, WeightCache::Maker make) const;

  // How a graph holds it. `dtype` is as for Elements.
  Tensor AsTensor(DType dtype) const;
  Tensor AsTensor() const { return AsTensor(dtype()); }

 private:
  TensorType type_;
};

// Null unless the tensor came from Weight::AsTensor.
inline std::shared_ptr<const Weight> WeightOf(const Tensor& tensor) {
  return HasElements(tensor) ? nullptr : std::static_pointer_cast<const Weight>(tensor.owner());
}

inline bool IsConstant(const Tensor& tensor) { return HasElements(tensor) || tensor.owner() != nullptr; }

// The tensor itself, unless it is a weight. Then its elements: made anew, or once for all that share `cache`.
Tensor WithElements(const Tensor& tensor);
Tensor WithElements(const Tensor& tensor, WeightCache& cache);

// What `make` gave, or now gives, for a constant operand and `key`. It gets the address of the operand's first element.
// A weight has its elements only during that call, so the form is all that the model comes to hold.
std::shared_ptr<void> FormOf(const Operand& constant, WeightCache& cache, FormKey key,
                             FunctionRef<std::shared_ptr<void>(const void* first)> make);

}  // namespace ortlite
