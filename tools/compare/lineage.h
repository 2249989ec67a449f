#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/graph/outline.h"

namespace ortlite::cli {

// The tensors that some results are computed through, numbered in the order of their nodes. Those that follow from
// constants alone are left out, since a loaded model need not keep them. It refers to the outline.
class Lineage {
 public:
  Lineage(const Outline& outline, const std::vector<std::string>& fed, const std::vector<std::string>& results);

  int size() const { return static_cast<int>(tensors_.size()); }
  const std::string& name(int tensor) const { return tensors_[tensor].name; }
  const OutlineNode& producer(int tensor) const { return *tensors_[tensor].producer; }

  // What its node reads, and what is computed directly from it.
  const std::vector<int>& sources(int tensor) const { return tensors_[tensor].sources; }
  const std::vector<int>& uses(int tensor) const { return tensors_[tensor].uses; }

  // Negative if it is not among them.
  int Find(const std::string& name) const;

  std::vector<std::string> Names(const std::vector<int>& tensors) const;

 private:
  struct Entry {
    std::string name;
    const OutlineNode* producer = nullptr;
    std::vector<int> sources;
    std::vector<int> uses;
  };

  std::vector<Entry> tensors_;
  std::map<std::string, int> numbers_;
};

}  // namespace ortlite::cli
