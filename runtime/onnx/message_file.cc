#include "runtime/onnx/message_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <limits>
#include <string_view>

#include "core/error.h"
#include "runtime/limits.h"

namespace ortlite {
namespace {

namespace io = google::protobuf::io;
using RawDataPlaces = std::unordered_map<const proto::TensorProto*, FileRange>;

// Smaller fields go to the generated parser, since a read of their own costs more than the copy.
constexpr int64_t kLargeFieldBytes = 4096;
// A subgraph is three messages deep: a node, its attribute and the graph. The rest is for types and tensors.
constexpr int kMaxDepth = 3 * kHighestNestingLimit + 32;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

// Packed float_data that comes in one piece is the same bytes as raw_data.
bool HoldsAllFloats(const proto::TensorProto& tensor, int64_t bytes) {
  if (tensor.data_type() != proto::TensorProto::FLOAT || tensor.float_data_size() > 0 || tensor.has_raw_data())
    return false;
  for (const int64_t size : tensor.dims()) {
    if (size <= 0 || bytes % size != 0) return false;
    bytes /= size;
  }
  return bytes == sizeof(float);
}

// Skips without reading.
class FileStream : public io::CopyingInputStream {
 public:
  explicit FileStream(const InputFile& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const int64_t start = position_;
    const int count = Skip(size);
    file_.Read(start, count, buffer);
    return count;
  }

  int Skip(int count) override {
    const int64_t skipped = std::min<int64_t>(count, file_.size() - position_);
    position_ += skipped;
    return static_cast<int>(skipped);
  }

 private:
  const InputFile& file_;
  int64_t position_ = 0;
};

// Follows the large fields that can lead to a tensor, and hands all that lies between them to the generated parser.
class Walker {
 public:
  Walker(const InputFile& file, RawDataPlaces& places, std::string_view what)
      : file_(file), places_(places), what_(what), stream_(file), adaptor_(&stream_), input_(&adaptor_) {}

  template <typename Message>
  void WalkFile(Message& message) {
    if (file_.size() > std::numeric_limits<int>::max()) {
      Invalid("{} has {} bytes, but {} cannot pass 2 GiB; larger weights must be saved as external data",
              Quoted(file_.path()), file_.size(), what_);
    }
    Walk(message, file_.size());
  }

 private:
  struct Field {
    int number = 0;
    int64_t start = 0;  // Of its tag.
    int64_t bytes = 0;  // Of the payload that follows; 0 unless it is length-delimited.
  };

  int64_t position() const { return input_.CurrentPosition(); }

  [[noreturn]] void Damaged() const {
    Invalid("{} is not {}, or it is damaged before byte {}", Quoted(file_.path()), what_, position());
  }

  [[noreturn]] void Truncated() const {
    Invalid("{} is truncated, or it is not {}: it ends in the middle of a field, after {} bytes", Quoted(file_.path()),
            what_, file_.size());
  }

  uint64_t ReadVarint() {
    uint64_t value = 0;
    if (input_.ReadVarint64(&value)) return value;
    if (position() >= file_.size()) Truncated();
    Damaged();
  }

  void RequireRoom(uint64_t bytes, int64_t end) const {
    if (position() <= end && bytes <= static_cast<uint64_t>(end - position())) return;
    if (depth_ == 1) Truncated();
    Damaged();
  }

  void Skip(int64_t bytes) {
    if (!input_.Skip(static_cast<int>(bytes))) Truncated();
  }

  // Stops ahead of a length-delimited payload, and behind any other.
  Field NextField(int64_t end) {
    Field field{.start = position()};
    const uint64_t tag = ReadVarint();
    if (tag < 8 || tag > std::numeric_limits<uint32_t>::max()) Damaged();
    field.number = static_cast<int>(tag >> 3);
    const uint64_t wire_type = tag & 7;
    if (wire_type == kVarint) {
      ReadVarint();
      RequireRoom(0, end);
    } else if (wire_type == kFixed32 || wire_type == kFixed64) {
      const int bytes = wire_type == kFixed32 ? 4 : 8;
      RequireRoom(bytes, end);
      Skip(bytes);
    } else if (wire_type == kLengthDelimited) {
      const uint64_t bytes = ReadVarint();
      RequireRoom(bytes, end);
      field.bytes = static_cast<int64_t>(bytes);
    } else {
      Damaged();
    }
    return field;
  }

  void Merge(google::protobuf::MessageLite& message, int64_t begin, int64_t end) {
    if (begin == end) return;
    buffer_.resize(end - begin);
    file_.Read(begin, end - begin, buffer_.data());
    io::CodedInputStream piece(reinterpret_cast<const uint8_t*>(buffer_.data()), static_cast<int>(buffer_.size()));
    piece.SetRecursionLimit(kMaxDepth - depth_);
    if (!message.MergeFromCodedStream(&piece) || !piece.ConsumedEntireMessage()) Damaged();
  }

  template <typename Message>
  void Walk(Message& message, int64_t end) {
    if (++depth_ > kMaxDepth) {
      Unsupported("{} nests subgraphs deeper than {}, the highest nesting limit", Quoted(file_.path()),
                  kHighestNestingLimit);
    }
    int64_t unparsed = position();
    while (position() < end) {
      const Field field = NextField(end);
      if (field.bytes >= kLargeFieldBytes) {
        // Repeated fields keep their order only if all that came before is parsed first.
        Merge(message, unparsed, field.start);
        unparsed = field.start;
        if (Follow(message, field)) {
          unparsed = position();
          continue;
        }
      }
      Skip(field.bytes);
    }
    Merge(message, unparsed, end);
    --depth_;
  }

  template <typename Message>
  bool Enter(Message* message, const Field& field) {
    Walk(*message, position() + field.bytes);
    return true;
  }

  // Each returns whether it consumed the field.
  bool Follow(proto::ModelProto& model, const Field& field) {
    if (field.number == proto::ModelProto::kGraphFieldNumber) return Enter(model.mutable_graph(), field);
    return field.number == proto::ModelProto::kFunctionsFieldNumber && Enter(model.add_functions(), field);
  }
  bool Follow(proto::FunctionProto& function, const Field& field) {
    return field.number == proto::FunctionProto::kNodeFieldNumber && Enter(function.add_node(), field);
  }
  bool Follow(proto::GraphProto& graph, const Field& field) {
    if (field.number == proto::GraphProto::kNodeFieldNumber) return Enter(graph.add_node(), field);
    return field.number == proto::GraphProto::kInitializerFieldNumber && Enter(graph.add_initializer(), field);
  }
  bool Follow(proto::NodeProto& node, const Field& field) {
    return field.number == proto::NodeProto::kAttributeFieldNumber && Enter(node.add_attribute(), field);
  }
  bool Follow(proto::AttributeProto& attribute, const Field& field) {
    if (field.number == proto::AttributeProto::kGFieldNumber) return Enter(attribute.mutable_g(), field);
    return field.number == proto::AttributeProto::kTFieldNumber && Enter(attribute.mutable_t(), field);
  }
  bool Follow(proto::SequenceProto& sequence, const Field& field) {
    return field.number == proto::SequenceProto::kTensorValuesFieldNumber && Enter(sequence.add_tensor_values(), field);
  }
  static bool Follow(proto::MapProto& /*map*/, const Field& /*field*/) { return false; }  // Its tensors are scalars.
  bool Follow(proto::OptionalProto& optional, const Field& field) {
    return field.number == proto::OptionalProto::kTensorValueFieldNumber &&
           Enter(optional.mutable_tensor_value(), field);
  }
  bool Follow(proto::TensorProto& tensor, const Field& field) {
    const bool floats =
        field.number == proto::TensorProto::kFloatDataFieldNumber && HoldsAllFloats(tensor, field.bytes);
    if (field.number != proto::TensorProto::kRawDataFieldNumber && !floats) return false;
    places_[&tensor] = {position(), field.bytes};
    Skip(field.bytes);
    return true;
  }

  const InputFile& file_;
  RawDataPlaces& places_;
  std::string_view what_;
  FileStream stream_;
  io::CopyingInputStreamAdaptor adaptor_;
  io::CodedInputStream input_;
  std::string buffer_;
  int depth_ = 0;
};

}  // namespace

void MessageFile::Parse(proto::ModelProto& message) { Walker(*file_, raw_data_, "an ONNX model").WalkFile(message); }

void MessageFile::Parse(proto::TensorProto& message) { Walker(*file_, raw_data_, "an ONNX tensor").WalkFile(message); }

void MessageFile::Parse(proto::SequenceProto& message) {
  Walker(*file_, raw_data_, "an ONNX sequence").WalkFile(message);
}

void MessageFile::Parse(proto::MapProto& message) { Walker(*file_, raw_data_, "an ONNX map").WalkFile(message); }

void MessageFile::Parse(proto::OptionalProto& message) {
  Walker(*file_, raw_data_, "an ONNX optional").WalkFile(message);
}

std::optional<FileRange> MessageFile::RawData(const proto::TensorProto& tensor) const {
  const auto found = raw_data_.find(&tensor);
  if (found == raw_data_.end()) return std::nullopt;
  return found->second;
}

}  // namespace ortlite
