// From a TensorProto in any of its encodings to a Tensor.
#pragma once

#include <unordered_map>

#include "core/tensor/shape.h"
#include "ortlite/tensor.h"
#include "runtime/onnx/external_data.h"
#include "runtime/onnx/message_file.h"

namespace ortlite {

class TensorReader {
 public:
  // Reads the tensors that were parsed from `source`.
  TensorReader(const MessageFile& source, ExternalFiles& external) : source_(source), external_(external) {}

  // Errors name the tensor.
  Tensor Read(const proto::TensorProto& message);
  Tensor ReadAsDense(const proto::SparseTensorProto& message);

  // Gives a large tensor as a StoredTensor, once its size has been checked against its file.
  Tensor ReadOrLeave(const proto::TensorProto& message);

 private:
  Tensor Decode(const proto::TensorProto& message);
  Tensor ReadExternal(const proto::TensorProto& message, const TensorType& type);

  const MessageFile& source_;
  ExternalFiles& external_;
  // Every call of a function shares its constants.
  std::unordered_map<const proto::TensorProto*, Tensor> read_;
};

// A copy of the caller's tensor, which must have the message's element type, and `dims` as its shape.
Tensor CopyInPlaceOf(const proto::TensorProto& message, const google::protobuf::RepeatedField<int64_t>& dims,
                     const Tensor& given);

}  // namespace ortlite
