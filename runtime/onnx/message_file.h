// Parsing a protobuf file without reading its large tensors, which generated parsers would copy.
#pragma once

#include <ortlite_onnx.pb.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/platform.h"

namespace ortlite {

struct FileRange {
  int64_t offset = 0;
  int64_t bytes = 0;
};

class MessageFile {
 public:
  explicit MessageFile(const InputFile& file) : file_(file) {}

  // Each throws if the file is no such message. A message must stay where it is while RawData is asked about it.
  void Parse(proto::ModelProto& message);
  void Parse(proto::TensorProto& message);
  void Parse(proto::SequenceProto& message);
  void Parse(proto::OptionalProto& message);

  // Where the raw_data of a parsed tensor lies, if it was left in the file.
  std::optional<FileRange> RawData(const proto::TensorProto& tensor) const;

  const InputFile& file() const { return file_; }

 private:
  const InputFile& file_;
  std::unordered_map<const proto::TensorProto*, FileRange> raw_data_;
};

}  // namespace ortlite
