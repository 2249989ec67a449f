#include "runtime/onnx/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "runtime/onnx/foreign_file.h"

namespace ortlite {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores numbers little-endian, and none are swapped");

[[noreturn]] void RethrowInTensor(const std::string& name, const Error& error) {
  if (name.empty()) throw Error(error);
  Fail(error.kind(), "tensor {}: {}", Quoted(name), error.what());
}

int64_t BytesOf(const TensorType& type) { return ByteCount(type.dtype, ElementCount(type.shape)); }

// Sizes are compared before allocating, so that a damaged shape costs no memory.
void RequireBytes(const TensorType& type, int64_t stored_bytes) {
  if (type.dtype == DType::kString) Invalid("strings cannot be stored as raw or external data");
  if (stored_bytes != BytesOf(type)) {
    Invalid("{} takes {} bytes, but {} are stored", ToString(type), BytesOf(type), stored_bytes);
  }
}

// One that Normalize may change is read at once, like a small one.
Tensor FromRange(const TensorType& type, const std::shared_ptr<DataFile>& file, FileRange range) {
  RequireBytes(type, range.bytes);
  if (range.bytes == 0) return {type.dtype, type.shape};
  const Tensor stored = std::make_shared<StoredTensor>(type, file, range.offset)->AsTensor();
  const bool normal = type.dtype != DType::kBool && stored.size() % 8 * BitWidth(type.dtype) % 8 == 0;
  return normal && range.bytes >= kLargeTensorBytes ? stored : WithElements(stored);
}

void RequireEntries(const TensorType& type, std::string_view field, int64_t wanted, int64_t stored) {
  if (stored != wanted) Invalid("{} takes {} entries of {}, but {} are stored", ToString(type), wanted, field, stored);
}

// Each entry of a typed field holds `entry_bytes` of the tensor in its low bytes.
template <typename Entry>
Tensor ReadEntries(const TensorType& type, std::string_view field,
                   const google::protobuf::RepeatedField<Entry>& entries, int entry_bytes = sizeof(Entry)) {
  RequireEntries(type, field, BytesOf(type) / entry_bytes, entries.size());
  Tensor tensor = UninitializedTensor(type.dtype, type.shape);
  auto* out = static_cast<char*>(tensor.data());
  if (entry_bytes == sizeof(Entry) && !entries.empty()) {
    std::memcpy(out, entries.data(), tensor.byte_size());
    return tensor;
  }
  for (const Entry& entry : entries) {
    std::memcpy(out, &entry, entry_bytes);
    out += entry_bytes;
  }
  return tensor;
}

// Unlike the other packed types, these have an entry for each element.
Tensor ReadFloat6Entries(const TensorType& type, const google::protobuf::RepeatedField<int32_t>& entries) {
  RequireEntries(type, "int32_data", ElementCount(type.shape), entries.size());
  Tensor tensor = UninitializedTensor(type.dtype, type.shape);
  int64_t position = 0;
  for (const int32_t entry : entries) {
    if (entry < 0 || entry > 63) Invalid("int32_data holds {}, which is no code of 6 bits", entry);
    SetPackedElement(tensor, position++, static_cast<uint8_t>(entry));
  }
  return tensor;
}

Tensor ReadTypedField(const proto::TensorProto& message, const TensorType& type) {
  switch (type.dtype) {
    case DType::kFloat32:
    case DType::kComplex64:
      return ReadEntries(type, "float_data", message.float_data());
    case DType::kFloat64:
    case DType::kComplex128:
      return ReadEntries(type, "double_data", message.double_data());
    case DType::kInt64:
      return ReadEntries(type, "int64_data", message.int64_data());
    case DType::kUint32:
    case DType::kUint64:
      return ReadEntries(type, "uint64_data", message.uint64_data(), BitWidth(type.dtype) / 8);
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2:
      return ReadFloat6Entries(type, message.int32_data());
    case DType::kString: {
      RequireEntries(type, "string_data", ElementCount(type.shape), message.string_data_size());
      Tensor tensor(type.dtype, type.shape);
      std::copy(message.string_data().begin(), message.string_data().end(), tensor.values<std::string>().begin());
      return tensor;
    }
    default:
      return ReadEntries(type, "int32_data", message.int32_data(), std::max(1, BitWidth(type.dtype) / 8));
  }
}

// Kernels rely on a bool being 0 or 1, and comparisons on the spare bits of a packed tensor being 0.
void Normalize(Tensor& tensor) {
  if (tensor.dtype() == DType::kString || tensor.size() == 0 || !HasElements(tensor)) return;
  const std::span bytes(static_cast<uint8_t*>(tensor.data()), static_cast<size_t>(tensor.byte_size()));
  if (tensor.dtype() == DType::kBool) {
    for (uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  const int64_t used_bits = tensor.size() % 8 * BitWidth(tensor.dtype()) % 8;
  if (used_bits != 0) bytes.back() &= (1 << used_bits) - 1;
}

int64_t ParseSize(const proto::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0) {
    Invalid("the external data {} is {}, not a number of bytes", entry.key(), Quoted(text));
  }
  return size;
}

// Indices are positions [count], or coordinates [count, rank].
Tensor Densify(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t count = values.size();
  const bool linear = indices.shape() == Shape{count};
  if (values.rank() != 1 || !kIntegerTypes.Has(indices.dtype()) ||
      (!linear && indices.shape() != Shape{count, static_cast<int64_t>(shape.size())})) {
    Invalid("sparse values {} and indices {} do not describe a tensor of shape {}", ToString(TypeOf(values)),
            ToString(TypeOf(indices)), ToString(shape));
  }
  Tensor dense(values.dtype(), shape);
  const Shape bounds = linear ? Shape{dense.size()} : shape;
  const std::vector<int64_t> coordinates = Widen<int64_t>(indices);
  auto next = coordinates.begin();
  for (int64_t entry = 0; entry < count; ++entry) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      const int64_t coordinate = *next++;
      if (coordinate < 0 || coordinate >= bound) {
        Invalid("sparse index {} is out of range for shape {}", coordinate, ToString(shape));
      }
      position = CheckedAdd(CheckedMultiply(position, bound), coordinate);
    }
    CopyElements(values, entry, dense, position);
  }
  return dense;
}

}  // namespace

Tensor CopyInPlaceOf(const proto::TensorProto& message, const google::protobuf::RepeatedField<int64_t>& dims,
                     const Tensor& given) {
  try {
    if (!HasElements(given) || given.device() != Device::kCpu) Invalid("its replacement must lie in host memory");
    const TensorType type{DTypeFromCode(message.data_type()), Shape(dims.begin(), dims.end())};
    if (TypeOf(given) != type) Invalid("it is {}, but its replacement is {}", ToString(type), ToString(TypeOf(given)));
    Tensor copy = given.Clone();
    Normalize(copy);
    return copy;
  } catch (const Error& error) {
    RethrowInTensor(message.name(), error);
  }
}

Tensor TensorReader::Read(const proto::TensorProto& message) {
  const Tensor tensor = ReadOrLeave(message);
  try {
    return read_[&message] = WithElements(tensor);
  } catch (const Error& error) {
    RethrowInTensor(message.name(), error);
  }
}

Tensor TensorReader::ReadOrLeave(const proto::TensorProto& message) {
  if (const auto found = read_.find(&message); found != read_.end()) return found->second;
  try {
    Tensor tensor = Decode(message);
    Normalize(tensor);
    read_.emplace(&message, tensor);
    return tensor;
  } catch (const Error& error) {
    RethrowInTensor(message.name(), error);
  }
}

Tensor TensorReader::ReadAsDense(const proto::SparseTensorProto& message) {
  const Tensor values = Read(message.values());
  try {
    const Shape shape(message.dims().begin(), message.dims().end());
    if (values.size() == 0) return {values.dtype(), shape};
    return Densify(values, WithElements(Decode(message.indices())), shape);
  } catch (const Error& error) {
    RethrowInTensor(message.values().name(), error);
  }
}

Tensor TensorReader::Decode(const proto::TensorProto& message) {
  if (message.data_type() == proto::TensorProto::UNDEFINED) Invalid("the tensor has no element type");
  if (message.has_segment()) Unsupported("tensors that are stored in segments are not supported");
  const TensorType type{DTypeFromCode(message.data_type()), Shape(message.dims().begin(), message.dims().end())};

  if (message.data_location() == proto::TensorProto::EXTERNAL) return ReadExternal(message, type);
  if (const std::optional<FileRange> range = source_.RawData(message)) return FromRange(type, source_.data(), *range);
  const std::string& raw = message.raw_data();
  if (raw.empty()) return ReadTypedField(message, type);
  RequireBytes(type, std::ssize(raw));
  Tensor tensor = UninitializedTensor(type.dtype, type.shape);
  std::memcpy(tensor.data(), raw.data(), raw.size());
  return tensor;
}

Tensor TensorReader::ReadExternal(const proto::TensorProto& message, const TensorType& type) {
  std::string location;
  FileRange range{.bytes = BytesOf(type)};
  for (const proto::StringStringEntryProto& entry : message.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") range.offset = ParseSize(entry);
    // Some writers state a length of 0 to mean none.
    if (entry.key() == "length" && entry.value() != "0") range.bytes = ParseSize(entry);
  }
  const std::shared_ptr<DataFile> data = external_.Find(location);
  const std::shared_ptr<const InputFile> opened = data->Open();
  const InputFile& file = *opened;
  // A pointer file is long enough to pass for a small tensor.
  if (file.size() < 1024 || range.bytes > file.size() - range.offset) RefuseFailedDownload(file);
  if (range.bytes > file.size() - range.offset) {
    Invalid("the external data file {} is truncated: it has {} bytes, but {} are wanted from offset {}",
            Quoted(location), file.size(), range.bytes, range.offset);
  }
  return FromRange(type, data, range);
}

}  // namespace ortlite
