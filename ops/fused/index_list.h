// For each position along an axis, an index or kFillIndex. Long lists are even but for their ends, and only the ends
// are stored, so neither memory nor planning time grows with the length of a sound or the side of a picture.
#pragma once

#include <cstdint>
#include <vector>

#include "core/function_ref.h"
#include "ops/tensor/pad.h"

namespace ortlite {

class IndexList {
 public:
  IndexList() = default;
  explicit IndexList(const std::vector<int64_t>& indices);

  // The caller knows that the indices at [even_begin, even_end) are no fill, and equally far apart.
  IndexList(int64_t size, int64_t even_begin, int64_t even_end, FunctionRef<int64_t(int64_t position)> index);

  static IndexList Identity(int64_t size);

  int64_t size() const { return even_end_ + std::ssize(tail_); }
  int64_t even_begin() const { return std::ssize(head_); }
  int64_t even_end() const { return even_end_; }
  int64_t step() const { return step_; }

  // Past the end is fill.
  int64_t operator[](int64_t position) const {
    if (position < even_begin()) return head_[position];
    if (position < even_end_) return origin_ + position * step_;
    return position < size() ? tail_[position - even_end_] : kFillIndex;
  }

  // `count` positions from `start` on, which may lie before the first.
  IndexList Window(int64_t start, int64_t count) const;

  // With each index looked up in `inner`.
  IndexList Through(const IndexList& inner) const;

  bool HasFill() const;
  bool IsIdentity() const;
  std::vector<int64_t> ToVector() const {
    std::vector<int64_t> indices(size());
    for (int64_t position = 0; position < size(); ++position) indices[position] = (*this)[position];
    return indices;
  }
  bool operator==(const IndexList& other) const;

 private:
  std::vector<int64_t> head_;
  int64_t even_end_ = 0;
  int64_t origin_ = 0;
  int64_t step_ = 1;
  std::vector<int64_t> tail_;
};

}  // namespace ortlite
