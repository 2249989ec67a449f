// What a node's domain and type stand for: a registered operator, a function of the model, or nothing that can run.
#pragma once

#include <ortlite_onnx.pb.h>

#include <map>
#include <string_view>
#include <tuple>

#include "ops/custom.h"

namespace ortlite {

// The default domain has two spellings; this gives the empty one.
inline std::string_view CanonicalDomain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

// The local functions of a model. It and the custom operators must outlive this.
class FunctionTable {
 public:
  FunctionTable(const proto::ModelProto& model, const CustomOperators& custom);

  // Whether a built-in or custom operator has the name.
  bool IsRegistered(const proto::NodeProto& node) const;

  // The function that `node` calls, or null. A custom operator wins over a function of its name, and so does a
  // built-in one of the model's opset, unless the function is an overload.
  const proto::FunctionProto* Find(const proto::NodeProto& node) const;

 private:
  const CustomOperators& custom_;
  // By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const proto::FunctionProto*> functions_;
};

// Throws one error that lists every operator which the graph, its subgraphs or the functions they call use in vain.
void RequireSupportedOperators(const proto::GraphProto& graph, const FunctionTable& functions);

}  // namespace ortlite
