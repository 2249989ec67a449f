#include "runtime/onnx/attributes.h"

#include <vector>

#include "core/dtype.h"
#include "core/error.h"

namespace ortlite {
namespace {

using AttributeProto = proto::AttributeProto;

std::vector<Dimension> ToDimensions(const proto::TensorShapeProto& shape) {
  std::vector<Dimension> dimensions;
  for (const proto::TensorShapeProto::Dimension& stored : shape.dim()) {
    Dimension& dimension = dimensions.emplace_back();
    // Exporters write -1 or 0 for a size that they do not know.
    if (stored.dim_value() > 0) dimension.size = stored.dim_value();
    dimension.name = stored.dim_param();
  }
  return dimensions;
}

// The first IR version had no type field.
AttributeProto::AttributeType KindOf(const AttributeProto& message) {
  if (message.type() != AttributeProto::UNDEFINED) return message.type();
  if (message.has_f()) return AttributeProto::FLOAT;
  if (message.has_i()) return AttributeProto::INT;
  if (message.has_s()) return AttributeProto::STRING;
  if (message.has_t()) return AttributeProto::TENSOR;
  if (message.floats_size() > 0) return AttributeProto::FLOATS;
  if (message.strings_size() > 0) return AttributeProto::STRINGS;
  return AttributeProto::INTS;
}

}  // namespace

ValueInfo ToValueInfo(const std::string& name, const proto::TypeProto& type) {
  ValueInfo info{.name = name};
  const proto::TypeProto* inner = &type;
  if (inner->has_optional_type()) {
    info.optional = true;
    inner = &inner->optional_type().elem_type();
  }
  if (inner->has_sequence_type()) {
    info.kind = ValueKind::kSequence;
    inner = &inner->sequence_type().elem_type();
  }
  if (inner->value_case() == proto::TypeProto::VALUE_NOT_SET) return info;
  if (!inner->has_tensor_type()) {
    Unsupported("{} is declared as {}; only dense tensors, sequences of them and optionals of either are supported",
                Quoted(name),
                inner->has_map_type()             ? "a map"
                : inner->has_sparse_tensor_type() ? "a sparse tensor"
                                                  : "a nested or opaque type");
  }
  const proto::TypeProto::Tensor& tensor = inner->tensor_type();
  try {
    if (tensor.elem_type() != proto::TensorProto::UNDEFINED) info.dtype = DTypeFromCode(tensor.elem_type());
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", Quoted(name), error.what());
  }
  if (tensor.has_shape()) info.shape = ToDimensions(tensor.shape());
  return info;
}

Attribute ToAttribute(const std::string& name, const AttributeProto& message, TensorReader& tensors) {
  switch (KindOf(message)) {
    case AttributeProto::FLOAT:
      return {name, static_cast<double>(message.f())};
    case AttributeProto::INT:
      return {name, static_cast<int64_t>(message.i())};
    case AttributeProto::STRING:
      return {name, message.s()};
    case AttributeProto::FLOATS:
      return {name, std::vector<float>(message.floats().begin(), message.floats().end())};
    case AttributeProto::INTS:
      return {name, std::vector<int64_t>(message.ints().begin(), message.ints().end())};
    case AttributeProto::STRINGS:
      return {name, std::vector<std::string>(message.strings().begin(), message.strings().end())};
    case AttributeProto::TENSOR:
      return {name, tensors.Read(message.t())};
    case AttributeProto::SPARSE_TENSOR:
      return {name, tensors.ReadAsDense(message.sparse_tensor())};
    case AttributeProto::TYPE_PROTO:
      return {name, ToValueInfo(name, message.tp())};
    default:
      Unsupported("attribute {} has type {} and no value that an operator could take", Quoted(name),
                  AttributeProto::AttributeType_Name(message.type()));
  }
}

}  // namespace ortlite
