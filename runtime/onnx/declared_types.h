// The types that graphs declare for their values, which only custom operators are told.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ops/custom.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {

class DeclaredTypes {
 public:
  // A graph, which must outlive this, inside those that were entered and not left.
  void Enter(const proto::GraphProto& graph);
  void Leave() { graphs_.pop_back(); }

  // Undefined for a value that is not declared as a tensor.
  DescribedNode::Types Of(const proto::NodeProto& node) const;

 private:
  ValueInfo Find(const std::string& name) const;

  std::vector<std::unordered_map<std::string_view, const proto::TypeProto*>> graphs_;  // The innermost last.
};

}  // namespace ortlite
