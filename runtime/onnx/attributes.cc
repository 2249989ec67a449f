#include "runtime/onnx/attributes.h"

#include <array>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/tensor/dtype.h"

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
    dimension.denotation = stored.denotation();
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

// A value in the field of another type would be lost. Some writers set every field, the others to zero.
void RequireValueOfKind(const std::string& name, const AttributeProto& message, AttributeProto::AttributeType kind) {
  const std::array<std::pair<AttributeProto::AttributeType, bool>, 13> fields = {{
      {AttributeProto::FLOAT, message.f() != 0},
      {AttributeProto::INT, message.i() != 0},
      {AttributeProto::STRING, !message.s().empty()},
      {AttributeProto::TENSOR, message.t().data_type() != 0},
      {AttributeProto::SPARSE_TENSOR, message.sparse_tensor().has_values()},
      {AttributeProto::TYPE_PROTO, message.tp().value_case() != proto::TypeProto::VALUE_NOT_SET},
      {AttributeProto::FLOATS, message.floats_size() > 0},
      {AttributeProto::INTS, message.ints_size() > 0},
      {AttributeProto::STRINGS, message.strings_size() > 0},
      {AttributeProto::TENSORS, message.tensors_size() > 0},
      {AttributeProto::GRAPHS, message.graphs_size() > 0},
      {AttributeProto::SPARSE_TENSORS, message.sparse_tensors_size() > 0},
      {AttributeProto::TYPE_PROTOS, message.type_protos_size() > 0},
  }};
  for (const auto& [field, filled] : fields) {
    if (!filled || field == kind) continue;
    Invalid("attribute {} has type {}, but holds a value of type {}", Quoted(name),
            AttributeProto::AttributeType_Name(kind), AttributeProto::AttributeType_Name(field));
  }
}

}  // namespace

ValueInfo ToValueInfo(const std::string& name, const proto::TypeProto& type) {
  ValueInfo info{.name = name, .denotation = type.denotation()};
  const proto::TypeProto* inner = &type;
  if (inner->has_optional_type()) {
    info.optional = true;
    inner = &inner->optional_type().elem_type();
  }
  if (inner->has_sequence_type()) {
    info.kind = ValueKind::kSequence;
    inner = &inner->sequence_type().elem_type();
  }
  const bool is_map = inner->has_map_type();
  if (is_map) {
    info.kind = info.kind == ValueKind::kSequence ? ValueKind::kMapSequence : ValueKind::kMap;
    const int key_type = inner->map_type().key_type();
    if (key_type != proto::TensorProto::INT64 && key_type != proto::TensorProto::STRING) {
      Unsupported("{} is declared as a map with keys of type {}; only int64 (7) and string (8) are supported",
                  Quoted(name), key_type);
    }
    info.key_dtype = DTypeFromCode(key_type);
    inner = &inner->map_type().value_type();
  }
  if (inner->value_case() == proto::TypeProto::VALUE_NOT_SET) return info;
  if (!inner->has_tensor_type()) {
    Unsupported("{} is declared as {}; only dense tensors, maps, sequences of either and optionals are supported",
                Quoted(name), inner->has_sparse_tensor_type() ? "a sparse tensor" : "a nested or opaque type");
  }
  const proto::TypeProto::Tensor& tensor = inner->tensor_type();
  try {
    if (tensor.elem_type() != proto::TensorProto::UNDEFINED) info.dtype = DTypeFromCode(tensor.elem_type());
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", Quoted(name), error.what());
  }
  // A key has one value, which converters declare with all manner of shapes.
  if (tensor.has_shape() && !is_map) info.shape = ToDimensions(tensor.shape());
  return info;
}

Attribute ToAttribute(const std::string& name, const AttributeProto& message, TensorReader& tensors) {
  const AttributeProto::AttributeType kind = KindOf(message);
  RequireValueOfKind(name, message, kind);
  switch (kind) {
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
