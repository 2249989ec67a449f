// The arrays and buffers that clients pass. `what` names one in messages.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>

#include "bindings/onnxruntime/entries.h"
#include "core/error.h"

namespace ortlite::onnxruntime {

using Entries = std::map<std::string, std::string, std::less<>>;

template <typename Item>
std::span<Item> ListOf(Item* items, size_t count, std::string_view what) {
  if (items == nullptr && count > 0) Invalid("{} cannot be NULL with a length of {}", what, count);
  return {items, count};
}

// A list in which no pointer is NULL.
template <typename Pointer>
std::span<Pointer> PointersOf(Pointer* pointers, size_t count, std::string_view what) {
  const std::span<Pointer> list = ListOf(pointers, count, what);
  const auto null = std::ranges::find(list, nullptr);
  if (null != list.end()) Invalid("element {} of {} is NULL", null - list.begin(), what);
  return list;
}

template <typename Items>
auto& ItemAt(Items& items, size_t index, std::string_view what) {
  if (index >= items.size()) Invalid("there is no {} {}, but only {} of them", what, index, items.size());
  return items[index];
}

inline Entries EntriesOf(const char* const* keys, const char* const* values, size_t count) {
  PointersOf(keys, count, "the keys");
  PointersOf(values, count, "the values");
  Entries entries;
  for (size_t index = 0; index < count; ++index) entries[keys[index]] = values[index];
  return entries;
}

// `size` comes with the buffer's room, and always leaves with what is needed. A null buffer only asks for that.
template <typename Item>
void CopyToBuffer(std::span<const Item> items, Item* buffer, size_t& size) {
  const size_t room = size;
  size = items.size();
  if (buffer == nullptr) return;
  if (room < items.size()) Invalid("the buffer has room for {} elements, but {} are needed", room, items.size());
  std::ranges::copy(items, buffer);
}

// With the zero at its end.
inline void CopyToBuffer(const std::string& text, char* buffer, size_t& size) {
  CopyToBuffer(std::span(text.c_str(), text.size() + 1), buffer, size);
}

}  // namespace ortlite::onnxruntime
