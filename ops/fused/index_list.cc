#include "ops/fused/index_list.h"

#include <algorithm>

#include "core/system/allocator.h"

namespace ortlite {

IndexList::IndexList(const std::vector<int64_t>& indices)
    : IndexList(std::ssize(indices), 0, 0, [&](int64_t position) { return indices[position]; }) {}

IndexList::IndexList(int64_t size, int64_t even_begin, int64_t even_end, FunctionRef<int64_t(int64_t)> index) {
  int64_t begin = std::clamp<int64_t>(even_begin, 0, size);
  int64_t end = std::clamp(even_end, begin, size);
  RequireRoom(size - (end - begin), sizeof(int64_t));
  if (begin == end) {
    begin = size / 2;
    end = begin < size && index(begin) != kFillIndex ? begin + 1 : begin;
  }
  if (begin < end) {
    if (begin + 1 < size && index(begin + 1) != kFillIndex) step_ = index(begin + 1) - index(begin);
    origin_ = index(begin) - begin * step_;
    const auto fits = [&](int64_t at) { return index(at) != kFillIndex && index(at) == origin_ + at * step_; };
    while (begin > 0 && fits(begin - 1)) --begin;
    while (end < size && fits(end)) ++end;
  }
  even_end_ = end;
  for (int64_t position = 0; position < begin; ++position) head_.push_back(index(position));
  for (int64_t position = end; position < size; ++position) tail_.push_back(index(position));
}

IndexList IndexList::Identity(int64_t size) {
  IndexList list;
  list.even_end_ = size;
  return list;
}

IndexList IndexList::Window(int64_t start, int64_t count) const {
  return {count, even_begin() - start, even_end_ - start,
          [&](int64_t position) { return start + position < 0 ? kFillIndex : (*this)[start + position]; }};
}

IndexList IndexList::Through(const IndexList& inner) const {
  const int64_t begin = std::max(even_begin(), inner.even_begin() - origin_);
  const int64_t end = step_ == 1 ? std::min(even_end_, inner.even_end_ - origin_) : begin;
  return {size(), begin, end, [&](int64_t position) {
            const int64_t index = (*this)[position];
            return index == kFillIndex ? kFillIndex : inner[index];
          }};
}

bool IndexList::HasFill() const {
  return std::ranges::count(head_, kFillIndex) + std::ranges::count(tail_, kFillIndex) > 0;
}

bool IndexList::IsIdentity() const { return head_.empty() && tail_.empty() && origin_ == 0 && step_ == 1; }

bool IndexList::operator==(const IndexList& other) const {
  if (size() != other.size()) return false;
  // Where both are even, the first two positions decide for the rest.
  const int64_t begin = std::max(even_begin(), other.even_begin());
  const int64_t end = std::min(even_end_, other.even_end_);
  for (int64_t at = 0; at<size(); at = at> begin ? std::max(at + 1, end) : at + 1) {
    if ((*this)[at] != other[at]) return false;
  }
  return true;
}

}  // namespace ortlite
