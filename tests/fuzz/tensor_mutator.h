// Changes to stored tensors that keep them well formed, so that they get past the reader.
#pragma once

#include <ortlite_onnx.pb.h>

#include <cstdint>
#include <vector>

#include "tests/fuzz/dice.h"

namespace ortlite::fuzz {

// Repeats or cuts the elements to fit. A shape that is negative or would take much memory changes nothing.
void Reshape(proto::TensorProto& tensor, const std::vector<int64_t>& shape);

// Keeps the values as far as the new type can.
void Retype(proto::TensorProto& tensor, int type);

// Replaces one element, or all of them.
void MutateElements(proto::TensorProto& tensor, Dice& dice);

// Makes it external, or breaks the agreement between its type, its shape and its data.
void MutateStorage(proto::TensorProto& tensor, Dice& dice);

int AnyType(Dice& dice);

proto::TensorProto IntegerList(const std::string& name, const std::vector<int64_t>& values);

}  // namespace ortlite::fuzz
