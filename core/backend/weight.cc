#include "core/backend/weight.h"

#include "core/backend/backend.h"

namespace ortlite {
namespace {

struct ElementsKey {
  DType dtype;

  bool operator==(const ElementsKey&) const = default;
};

struct ViewKey {
  DType dtype;
  int64_t offset;
  FormKey form;

  bool operator==(const ViewKey&) const = default;
};

}  // namespace

std::shared_ptr<void> Weight::Form(WeightCache& cache, FormKey key, WeightCache::Maker make) const {
  return cache.Get(std::const_pointer_cast<Weight>(shared_from_this()), this, std::move(key), make);
}

Tensor Weight::AsTensor(DType dtype) const {
  return Tensor::Borrow(dtype, shape(), nullptr, Device::kCpu, std::const_pointer_cast<Weight>(shared_from_this()));
}

Tensor WithElements(const Tensor& tensor) {
  const std::shared_ptr<const Weight> weight = WeightOf(tensor);
  return weight == nullptr ? tensor : weight->Elements(tensor.dtype());
}

Tensor WithElements(const Tensor& tensor, WeightCache& cache) {
  const std::shared_ptr<const Weight> weight = WeightOf(tensor);
  if (weight == nullptr) return tensor;
  const std::shared_ptr<void> memory = weight->Form(cache, FormKey(ElementsKey{tensor.dtype()}),
                                                    [&] { return weight->Elements(tensor.dtype()).owner(); });
  return Tensor::Borrow(tensor.dtype(), tensor.shape(), memory.get(), Device::kCpu, memory);
}

std::shared_ptr<void> FormOf(const Operand& constant, WeightCache& cache, FormKey key,
                             FunctionRef<std::shared_ptr<void>(const void*)> make) {
  if (constant.weight == nullptr) {
    return cache.Get(constant.constant_owner, constant.constant, std::move(key),
                     [&] { return make(constant.constant); });
  }
  return constant.weight->Form(cache, FormKey(ViewKey{constant.dtype(), constant.offset, std::move(key)}), [&] {
    const Tensor elements = constant.weight->Elements(constant.dtype());
    return make(static_cast<const std::byte*>(elements.data()) + ByteCount(constant.dtype(), constant.offset));
  });
}

}  // namespace ortlite
