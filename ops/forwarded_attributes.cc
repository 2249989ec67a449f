#include "ops/forwarded_attributes.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "ops/registry.h"

namespace ortlite {

Attributes ForwardedAttributes(const NodeDef& node, std::string_view op_type) {
  NodeDef inner{.op_type = std::string(op_type), .opset = kNewestOpset};
  std::ranges::remove_copy_if(node.attributes, std::back_inserter(inner.attributes), &Attribute::read);
  Registry::Global().Find("", op_type)->parse(inner);
  std::erase_if(inner.attributes, [](const Attribute& attribute) { return !attribute.read; });
  for (const Attribute& attribute : inner.attributes) node.Ignore({attribute.name});
  return std::move(inner.attributes);
}

}  // namespace ortlite
