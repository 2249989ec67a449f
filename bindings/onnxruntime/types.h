// How clients are told a value's type.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bindings/onnxruntime/entries.h"
#include "ortlite/value.h"

namespace ortlite::onnxruntime {

struct OrtTensorTypeAndShapeInfo {
  ElementType type = ElementType::kUndefined;
  bool has_shape = false;
  Shape shape;                     // -1 where a size is open.
  std::vector<std::string> names;  // Of the first dimensions; the others have none.
};

struct OrtMapTypeInfo {
  ElementType keys = ElementType::kUndefined;
  std::shared_ptr<const OrtTypeInfo> values;
};

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> element;
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> content;
};

// Only the member of its kind is filled.
struct OrtTypeInfo {
  OnnxType kind = OnnxType::kUnknown;
  std::string denotation;
  OrtTensorTypeAndShapeInfo tensor;
  OrtMapTypeInfo map;
  OrtSequenceTypeInfo sequence;
  OrtOptionalTypeInfo optional;
};

// Throws for an unknown number.
DType ToDType(ElementType type);
ElementType ToElementType(DType dtype);

OrtTensorTypeAndShapeInfo DescribeTensor(const Tensor& tensor);
OrtTypeInfo DescribeType(const ValueInfo& declared);

}  // namespace ortlite::onnxruntime
