#include "runtime/onnx/proto_file.h"

#include <utility>
#include <vector>

#include "core/error.h"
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
