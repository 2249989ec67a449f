#include "tools/compare/lineage.h"

#include <algorithm>
#include <set>

namespace ortlite::cli {

Lineage::Lineage(const Outline& outline, const std::vector<std::string>& fed, const std::vector<std::string>& results) {
  std::set<std::string> needed(results.begin(), results.end());
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (size_t index = outline.nodes.size(); index-- > 0;) {
    const OutlineNode& node = outline.nodes[index];
    if (std::ranges::any_of(node.outputs, is_needed)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const OutlineNode& node : outline.nodes) {
    std::vector<int> sources;
    bool varies = node.op_type.starts_with("Random");
    for (const std::string& input : node.inputs) {
      if (Find(input) >= 0) sources.push_back(Find(input));
      varies = varies || Find(input) >= 0 || std::ranges::count(fed, input) > 0;
    }
    for (const std::string& output : node.outputs) {
      if (!varies || !is_needed(output)) continue;
      for (const int source : sources) tensors_[source].uses.push_back(size());
      numbers_[output] = size();
      tensors_.push_back({output, &node, sources});
    }
  }
}

int Lineage::Find(const std::string& name) const {
  const auto found = numbers_.find(name);
  return found != numbers_.end() ? found->second : -1;
}

std::vector<std::string> Lineage::Names(const std::vector<int>& tensors) const {
  std::vector<std::string> names(tensors.size());
  std::ranges::transform(tensors, names.begin(), [&](int tensor) { return name(tensor); });
  return names;
}

}  // namespace ortlite::cli
