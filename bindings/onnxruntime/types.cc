#include "bindings/onnxruntime/types.h"

#include <algorithm>
#include <array>
#include <utility>

#include "bindings/onnxruntime/arguments.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

namespace ortlite::onnxruntime {
namespace {

// onnxruntime came to these in another order than ONNX did.
constexpr std::array<std::pair<int32_t, DType>, 3> kRenumbered = {
    {{24, DType::kUint2}, {25, DType::kInt2}, {26, DType::kFloat8E8M0}}};

std::shared_ptr<const OrtTypeInfo> Shared(OrtTypeInfo type) { return std::make_shared<OrtTypeInfo>(std::move(type)); }

}  // namespace

DType ToDType(ElementType type) {
  if (type == ElementType::kUndefined) return DType::kUndefined;
  for (const auto& [number, dtype] : kRenumbered) {
    if (type == ElementType{number}) return dtype;
  }
  return DTypeFromCode(static_cast<int32_t>(type));
}

ElementType ToElementType(DType dtype) {
  for (const auto& [number, renumbered] : kRenumbered) {
    if (dtype == renumbered) return ElementType{number};
  }
  return static_cast<ElementType>(dtype);
}

OrtTensorTypeAndShapeInfo DescribeTensor(const Tensor& tensor) {
  return {.type = ToElementType(tensor.dtype()), .has_shape = true, .shape = tensor.shape()};
}

// From the inside out, as in optional(sequence(map(key, tensor))).
OrtTypeInfo DescribeType(const ValueInfo& declared) {
  OrtTypeInfo type{.kind = OnnxType::kTensor, .tensor = {.type = ToElementType(declared.dtype)}};
  if (declared.kind == ValueKind::kMap || declared.kind == ValueKind::kMapSequence) {
    type = {.kind = OnnxType::kMap, .map = {ToElementType(declared.key_dtype), Shared(type)}};
  } else if (declared.shape) {
    type.tensor.has_shape = true;
    for (const Dimension& dimension : *declared.shape) {
      type.tensor.shape.push_back(dimension.size.value_or(-1));
      type.tensor.names.push_back(dimension.size ? "" : dimension.name);
    }
  }
  if (declared.kind == ValueKind::kSequence || declared.kind == ValueKind::kMapSequence) {
    type = {.kind = OnnxType::kSequence, .sequence = {Shared(type)}};
  }
  if (declared.optional) type = {.kind = OnnxType::kOptional, .optional = {Shared(type)}};
  type.denotation = declared.denotation;
  return type;
}

void ReleaseTypeInfo(OrtTypeInfo* type) noexcept { delete type; }
void GetOnnxTypeFromTypeInfo(const OrtTypeInfo& type, OnnxType& kind) { kind = type.kind; }

void GetDenotationFromTypeInfo(const OrtTypeInfo& type, const char*& denotation, size_t& size) {
  denotation = type.denotation.c_str();
  size = type.denotation.size();
}

void CastTypeInfoToTensorInfo(const OrtTypeInfo& type, const OrtTensorTypeAndShapeInfo*& tensor) {
  tensor = type.kind == OnnxType::kTensor ? &type.tensor : nullptr;
}

void CastTypeInfoToMapTypeInfo(const OrtTypeInfo& type, const OrtMapTypeInfo*& map) {
  map = type.kind == OnnxType::kMap ? &type.map : nullptr;
}

void CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo& type, const OrtSequenceTypeInfo*& sequence) {
  sequence = type.kind == OnnxType::kSequence ? &type.sequence : nullptr;
}

void CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo& type, const OrtOptionalTypeInfo*& optional) {
  optional = type.kind == OnnxType::kOptional ? &type.optional : nullptr;
}

void GetMapKeyType(const OrtMapTypeInfo& map, ElementType& type) { type = map.keys; }
void GetMapValueType(const OrtMapTypeInfo& map, OrtTypeInfo*& type) { type = new OrtTypeInfo(*map.values); }

void GetSequenceElementType(const OrtSequenceTypeInfo& sequence, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(*sequence.element);
}

void GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo& optional, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(*optional.content);
}

void CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo*& tensor) { tensor = new OrtTensorTypeAndShapeInfo; }
void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo* tensor) noexcept { delete tensor; }

void SetTensorElementType(OrtTensorTypeAndShapeInfo& tensor, ElementType type) {
  tensor.type = ToElementType(ToDType(type));
}

void SetDimensions(OrtTensorTypeAndShapeInfo& tensor, const int64_t* shape, size_t rank) {
  const std::span sizes = ListOf(shape, rank, "the shape");
  tensor.shape.assign(sizes.begin(), sizes.end());
  tensor.has_shape = true;
}

void SetSymbolicDimensions(OrtTensorTypeAndShapeInfo& tensor, const char** names, size_t rank) {
  const std::span given = PointersOf(names, rank, "the names");
  tensor.names.assign(given.begin(), given.end());
  if (tensor.shape.size() < rank) tensor.shape.resize(rank, -1);
  tensor.has_shape = true;
}

void GetTensorElementType(const OrtTensorTypeAndShapeInfo& tensor, ElementType& type) { type = tensor.type; }
void GetDimensionsCount(const OrtTensorTypeAndShapeInfo& tensor, size_t& rank) { rank = tensor.shape.size(); }

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* tensor) noexcept {
  return tensor != nullptr && tensor->has_shape;
}

void GetDimensions(const OrtTensorTypeAndShapeInfo& tensor, int64_t* shape, size_t room) {
  const std::span sizes = ListOf(shape, std::min(room, tensor.shape.size()), "the shape");
  std::copy_n(tensor.shape.begin(), sizes.size(), sizes.begin());
}

void GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo& tensor, const char** names, size_t room) {
  const std::span places = ListOf(names, std::min(room, tensor.shape.size()), "the names");
  for (size_t axis = 0; axis < places.size(); ++axis) {
    places[axis] = axis < tensor.names.size() ? tensor.names[axis].c_str() : "";
  }
}

void GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo& tensor, size_t& count) {
  const bool is_open = std::ranges::any_of(tensor.shape, [](int64_t size) { return size < 0; });
  count = static_cast<size_t>(is_open ? -1 : ElementCount(tensor.shape));
}

}  // namespace ortlite::onnxruntime
