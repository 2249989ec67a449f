#include "runtime/onnx/proto_file.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/tensor/elements.h"
#include "runtime/onnx/foreign_file.h"
#include "runtime/onnx/message_file.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {
namespace {

Value ToSequence(const proto::SequenceProto& message, DType declared, TensorReader& reader) {
  if (!message.unknown_fields().empty()) Invalid("the file holds no SequenceProto, but the model declares a sequence");
  const int others = message.sparse_tensor_values_size() + message.sequence_values_size() + message.map_values_size() +
                     message.optional_values_size();
  if (others > 0) Unsupported("only sequences of dense tensors are supported");
  std::vector<Tensor> tensors;
  for (const proto::TensorProto& tensor : message.tensor_values()) tensors.push_back(reader.Read(tensor));
  const DType dtype = tensors.empty() ? declared : tensors.front().dtype();
  return {dtype, std::move(tensors)};
}

// Each of a map's values is a tensor of one element.
Value ToMap(const proto::MapProto& message, DType declared, TensorReader& reader) {
  if (!message.unknown_fields().empty()) Invalid("the file holds no MapProto, but the model declares a map");
  Tensor keys;
  if (message.key_type() == proto::TensorProto::STRING) {
    keys = Tensor(DType::kString, {message.string_keys_size()});
    std::ranges::copy(message.string_keys(), keys.values<std::string>().begin());
  } else {
    keys = Tensor(DType::kInt64, {message.keys_size()});
    std::ranges::copy(message.keys(), keys.values<int64_t>().begin());
  }
  const Value elements =
      ToSequence(message.values(), declared == DType::kUndefined ? DType::kFloat32 : declared, reader);
  Tensor values(elements.dtype(), {std::ssize(elements.sequence())});
  int64_t position = 0;
  for (const Tensor& element : elements.sequence()) {
    if (element.size() != 1) Unsupported("each value of a map must be one element, but one has {}", element.size());
    CopyElements(element, 0, values, position++);
  }
  return Value::Map(std::move(keys), std::move(values));
}

Value ToMapSequence(const proto::SequenceProto& message, const ValueInfo& declared, TensorReader& reader) {
  if (!message.unknown_fields().empty() || message.tensor_values_size() + message.sequence_values_size() > 0)
    Invalid("the file holds no SequenceProto of maps, but the model declares one");
  if (message.map_values_size() == 0) {
    return Value::MapSequence(Tensor(declared.key_dtype == DType::kString ? DType::kString : DType::kInt64, {0}),
                              Tensor(declared.dtype == DType::kUndefined ? DType::kFloat32 : declared.dtype, {0, 0}));
  }
  const Value first = ToMap(message.map_values(0), declared.dtype, reader);
  const int64_t width = first.map_keys().size();
  Tensor values(first.dtype(), {message.map_values_size(), width});
  for (int row = 0; row < message.map_values_size(); ++row) {
    const Value map = row == 0 ? first : ToMap(message.map_values(row), declared.dtype, reader);
    if (map.dtype() != first.dtype() || !Identical(map.map_keys(), first.map_keys()))
      Unsupported("the maps of a sequence must have one type and one list of keys, but map {} differs from the first",
                  row + 1);
    CopyElements(map.map_values(), 0, values, row * width, width);
  }
  return Value::MapSequence(first.map_keys(), std::move(values));
}

Value ToOptional(const proto::OptionalProto& message, DType declared, TensorReader& reader) {
  if (message.has_tensor_value()) return reader.Read(message.tensor_value());
  if (message.has_sequence_value()) return ToSequence(message.sequence_value(), declared, reader);
  if (message.has_sparse_tensor_value() || message.has_map_value() || message.has_optional_value()) {
    Unsupported("only optionals of a dense tensor or of a sequence are supported");
  }
  return {};
}

// Parses the file afresh and converts it. Errors name the file.
template <typename Message, typename Convert>
auto ReadAs(const std::string& path, const Convert& convert) {
  MessageFile source(std::make_shared<InputFile>(path));
  RefuseFailedDownload(source.file());
  Message message;
  source.Parse(message);
  ExternalFiles external(path);
  TensorReader reader(source, external);
  try {
    return convert(message, reader);
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", Quoted(path), error.what());
  }
}

}  // namespace

Value ReadValueProto(const std::string& path, const ValueInfo& declared) {
  if (declared.kind == ValueKind::kMap) {
    return ReadAs<proto::MapProto>(path, [&](const proto::MapProto& message, TensorReader& reader) {
      return ToMap(message, declared.dtype, reader);
    });
  }
  if (declared.kind == ValueKind::kMapSequence) {
    return ReadAs<proto::SequenceProto>(path, [&](const proto::SequenceProto& message, TensorReader& reader) {
      return ToMapSequence(message, declared, reader);
    });
  }
  const bool sequence = declared.kind == ValueKind::kSequence;
  if (declared.optional) {
    const auto convert = [&](const proto::OptionalProto& message, TensorReader& reader) -> std::optional<Value> {
      // A bare tensor or sequence parses as an optional too, but as the wrong one.
      if (!message.unknown_fields().empty() || (sequence && message.has_tensor_value())) return std::nullopt;
      return ToOptional(message, declared.dtype, reader);
    };
    if (std::optional<Value> value = ReadAs<proto::OptionalProto>(path, convert)) return *std::move(value);
  }
  if (sequence) {
    return ReadAs<proto::SequenceProto>(path, [&](const proto::SequenceProto& message, TensorReader& reader) {
      return ToSequence(message, declared.dtype, reader);
    });
  }
  return ReadAs<proto::TensorProto>(
      path, [](const proto::TensorProto& message, TensorReader& reader) { return reader.Read(message); });
}

}  // namespace ortlite
