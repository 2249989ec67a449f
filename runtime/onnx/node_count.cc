#include "runtime/onnx/node_count.h"

#include <unordered_map>

#include "core/tensor/shape.h"
#include "runtime/limits.h"

namespace ortlite {
namespace {

class NodeCounter {
 public:
  NodeCounter(const Limits& limits, const FunctionTable& functions) : limits_(limits), functions_(functions) {}

  int64_t Count(const google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes, int depth) {
    RequireNestingWithin(limits_, depth);
    int64_t count = 0;
    for (const proto::NodeProto& node : nodes) {
      const proto::FunctionProto* function = functions_.Find(node);
      count = CheckedAdd(count, function != nullptr ? CountBody(*function, depth + 1) : 1);
      for (const proto::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) count = CheckedAdd(count, Count(attribute.g().node(), depth + 1));
      }
      RequireNodesWithin(limits_, count);
    }
    return count;
  }

 private:
  // A recursive call finds 0, and is refused when it is inlined.
  int64_t CountBody(const proto::FunctionProto& function, int depth) {
    if (const auto [known, added] = counts_.try_emplace(&function, 0); !added) return known->second;
    const int64_t count = Count(function.node(), depth) + 1;
    return counts_[&function] = count;
  }

  const Limits& limits_;
  const FunctionTable& functions_;
  std::unordered_map<const proto::FunctionProto*, int64_t> counts_;  // With the call itself.
};

}  // namespace

void RequireSizeWithin(const Limits& limits, const proto::GraphProto& graph, const FunctionTable& functions) {
  NodeCounter(limits, functions).Count(graph.node(), 0);
}

}  // namespace ortlite
