// Parsing a protobuf file without reading its large tensors, which generated parsers would copy.
#pragma once

#include <ortlite_onnx.pb.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "runtime/onnx/stored_tensor.h"

namespace ortlite {

struct FileRange {
  int64_t offset = 0;
  int64_t bytes = 0;
};

class MessageFile {
 public:
  explicit MessageFile(std::shared_ptr<const InputFile> file)
      : file_(file), data_(std::make_shared<DataFile>(std::move(file), true)) {}

  // Each throws if the file is no such message. A message must stay where it is while RawData is asked about it.
  void Parse(proto::ModelProto& message);
  void Parse(proto::TensorProto& message);
  void Parse(proto::SequenceProto& message);
  void Parse(proto::MapProto& message);
  void Parse(proto::OptionalProto& message);

  // Where the bytes of a parsed tensor lie, if they were left in the file.
  std::optional<FileRange> RawData(const proto::TensorProto& tensor) const;

  const InputFile& file() const { return *file_; }
  const std::shared_ptr<DataFile>& data() const { return data_; }

 private:
  std::shared_ptr<const InputFile> file_;
  std::shared_ptr<DataFile> data_;
  std::unordered_map<const proto::TensorProto*, FileRange> raw_data_;
};

}  // namespace ortlite
