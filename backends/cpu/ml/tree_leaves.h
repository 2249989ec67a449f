// A forest's leaves, and how the votes of those that rows have reached add up to their scores.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ops/ml/forest.h"

namespace ortlite::cpu {

// A walk ends with a leaf's *payload*, whose meaning only this class knows.
class TreeLeaves {
 public:
  // Also gives the payloads, by leaf. The forest must outlive the result.
  template <typename Score>
  static std::unique_ptr<const TreeLeaves> Make(const Forest& forest, std::vector<int32_t>& payloads);

  virtual ~TreeLeaves() = default;

  // Of the totals of one row. How the totals of a block of `rows` rows lie is up to the class.
  virtual int64_t bytes_per_row() const = 0;

  virtual void Start(int64_t rows, void* totals) const = 0;

  // Takes the votes of `trees` trees from `first_tree` on, from payloads [trees, rows]. `rows` is 1 or a multiple of
  // kWalks.
  virtual void Add(int64_t first_tree, int64_t trees, int64_t rows, const int32_t* payloads, void* totals) const = 0;

  // Writes the rows of `scores` from `first_row` on.
  virtual void Finish(int64_t rows, const void* totals, void* scores, int64_t first_row) const = 0;
};

}  // namespace ortlite::cpu
