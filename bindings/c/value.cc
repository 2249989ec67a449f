#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "bindings/c/handles.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"
#include "runtime/plugin.h"

OrtliteValue::OrtliteValue(ortlite::Value given) : value(std::move(given)) { RefreshView(); }

void OrtliteValue::RefreshView() {
  if (value.kind() == ortlite::ValueKind::kTensor) view = ortlite::ArrayOf(value.tensor(), strings);
}

namespace ortlite::c_api {
namespace {

void CheckBuffer(DType dtype, const Shape& shape, const void* data, size_t bytes) {
  const int64_t count = ElementCount(shape);
  const int64_t needed =
      dtype == DType::kString ? CheckedMultiply(count, sizeof(OrtliteString)) : ByteCount(dtype, count);
  if (std::cmp_not_equal(bytes, needed)) {
    Invalid("a tensor of {} {} takes {} bytes, but {} were given", Name(dtype), ToString(shape), needed, bytes);
  }
  if (bytes > 0) NotNull(data, "data");
}

Tensor CopyOf(DType dtype, const Shape& shape, const void* data) {
  if (dtype != DType::kString) return Tensor::Borrow(dtype, shape, data).Clone();
  Tensor tensor(dtype, shape);
  const auto* given = static_cast<const OrtliteString*>(data);
  std::transform(given, given + tensor.size(), tensor.values<std::string>().begin(), StringOf);
  return tensor;
}

// A handle lists where its strings lie, so no other may change them.
Tensor ForAnotherHandle(const Tensor& tensor) { return tensor.dtype() == DType::kString ? tensor.Clone() : tensor; }

// The keys are copied both ways: written through a view, they could come to repeat, or change those of the model.
OrtliteValue* NewMaps(Value (*make)(Tensor, Tensor), const OrtliteValue* keys, const OrtliteValue* values) {
  const Tensor& own_keys = NotNull(keys, "keys")->value.tensor();
  if (own_keys.device() != Device::kCpu) Invalid("the keys of a map must be in host memory");
  return new OrtliteValue(make(own_keys.Clone(), ForAnotherHandle(NotNull(values, "values")->value.tensor())));
}

}  // namespace

extern "C" {

ORTLITE_API OrtliteStatus OrtliteTensorCreate(OrtliteDType dtype, const int64_t* shape, size_t rank, const void* data,
                                              size_t bytes, OrtliteValue** tensor) {
  return Create(tensor, "tensor", [&] {
    const DType type = DTypeFromCode(dtype);
    const Shape sizes = ShapeOf(shape, rank);
    if (data == nullptr && bytes == 0) return new OrtliteValue(Tensor(type, sizes));
    CheckBuffer(type, sizes, data, bytes);
    return new OrtliteValue(CopyOf(type, sizes, data));
  });
}

ORTLITE_API OrtliteStatus OrtliteTensorBorrow(OrtliteDType dtype, const int64_t* shape, size_t rank, const void* data,
                                              size_t bytes, OrtliteDevice device, OrtliteValue** tensor) {
  return Create(tensor, "tensor", [&] {
    const DType type = DTypeFromCode(dtype);
    if (type == DType::kString) Invalid("strings cannot be borrowed; copy them with OrtliteTensorCreate");
    const Shape sizes = ShapeOf(shape, rank);
    CheckBuffer(type, sizes, data, bytes);
    const bool is_complex = type == DType::kComplex64 || type == DType::kComplex128;
    const int alignment = std::max(1, BitWidth(type) / (is_complex ? 16 : 8));
    if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
      Invalid("borrowed elements of {} must lie at a multiple of {} bytes", Name(type), alignment);
    }
    return new OrtliteValue(Tensor::Borrow(type, sizes, data, UpTo(Device::kCuda, device, "the device")));
  });
}

ORTLITE_API OrtliteStatus OrtliteTensorView(const OrtliteValue* tensor, OrtliteArray* view) {
  return Guard([&] {
    *NotNull(view, "view") = {};
    NotNull(tensor, "tensor")->value.tensor();  // Throws for another kind.
    *view = tensor->view;
  });
}

ORTLITE_API OrtliteStatus OrtliteSequenceCreate(OrtliteDType dtype, OrtliteValue* const* tensors, size_t count,
                                                OrtliteValue** sequence) {
  return Create(sequence, "sequence", [&] {
    std::vector<Tensor> elements;
    for (const OrtliteValue* tensor : ListOf(tensors, count, "tensors")) {
      elements.push_back(ForAnotherHandle(NotNull(tensor, "tensors[i]")->value.tensor()));
    }
    return new OrtliteValue(Value(DTypeFromCode(dtype), std::move(elements)));
  });
}

ORTLITE_API OrtliteStatus OrtliteSequenceLength(const OrtliteValue* sequence, size_t* length) {
  return Guard([&] { *NotNull(length, "length") = NotNull(sequence, "sequence")->value.sequence().size(); });
}

ORTLITE_API OrtliteStatus OrtliteSequenceAt(const OrtliteValue* sequence, size_t index, OrtliteValue** tensor) {
  return Create(tensor, "tensor", [&] {
    const std::vector<Tensor>& elements = NotNull(sequence, "sequence")->value.sequence();
    if (index >= elements.size()) Invalid("a sequence of {} tensors has none at {}", elements.size(), index);
    return new OrtliteValue(ForAnotherHandle(elements[index]));
  });
}

ORTLITE_API OrtliteStatus OrtliteMapCreate(const OrtliteValue* keys, const OrtliteValue* values, OrtliteValue** map) {
  return Create(map, "map", [&] { return NewMaps(Value::Map, keys, values); });
}

ORTLITE_API OrtliteStatus OrtliteMapSequenceCreate(const OrtliteValue* keys, const OrtliteValue* values,
                                                   OrtliteValue** maps) {
  return Create(maps, "maps", [&] { return NewMaps(Value::MapSequence, keys, values); });
}

ORTLITE_API OrtliteStatus OrtliteMapKeys(const OrtliteValue* map, OrtliteValue** keys) {
  return Create(keys, "keys", [&] { return new OrtliteValue(NotNull(map, "map")->value.map_keys().Clone()); });
}

ORTLITE_API OrtliteStatus OrtliteMapValues(const OrtliteValue* map, OrtliteValue** values) {
  return Create(values, "values",
                [&] { return new OrtliteValue(ForAnotherHandle(NotNull(map, "map")->value.map_values())); });
}

ORTLITE_API OrtliteStatus OrtliteNoneCreate(OrtliteValue** none) {
  return Create(none, "none", [] { return new OrtliteValue(Value()); });
}

ORTLITE_API OrtliteStatus OrtliteValueType(const OrtliteValue* value, OrtliteValueKind* kind, OrtliteDType* dtype) {
  return Guard([&] {
    *NotNull(kind, "kind") = static_cast<OrtliteValueKind>(NotNull(value, "value")->value.kind());
    *NotNull(dtype, "dtype") = static_cast<OrtliteDType>(value->value.dtype());
  });
}

ORTLITE_API void OrtliteValueRelease(OrtliteValue* value) { delete value; }

}  // extern "C"
}  // namespace ortlite::c_api
