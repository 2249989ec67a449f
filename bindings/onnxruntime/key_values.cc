#include "bindings/onnxruntime/key_values.h"

#include <new>
#include <utility>

namespace ortlite::onnxruntime {

OrtKeyValuePairs::OrtKeyValuePairs(Entries given) : entries(std::move(given)) { List(); }

void OrtKeyValuePairs::List() {
  keys.clear();
  values.clear();
  keys.reserve(entries.size());
  values.reserve(entries.size());
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

const char* FindEntry(const Entries& entries, Text key) {
  const auto found = entries.find(key);
  return found != entries.end() ? found->second.c_str() : nullptr;
}

void CreateKeyValuePairs(OrtKeyValuePairs** pairs) noexcept {
  if (pairs != nullptr) *pairs = new (std::nothrow) OrtKeyValuePairs;
}

void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  if (pairs == nullptr || key == nullptr || value == nullptr || *key == '\0') return;
  try {
    pairs->entries.insert_or_assign(key, std::string(value));
    pairs->List();
  } catch (const std::bad_alloc&) {
    // There is no status to say so.
  }
}

void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) noexcept {
  if (GetKeyValue(pairs, key) == nullptr) return;
  pairs->entries.erase(pairs->entries.find(key));
  pairs->List();
}

const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) noexcept {
  return pairs != nullptr && key != nullptr ? FindEntry(pairs->entries, key) : nullptr;
}

void GetKeyValuePairs(const OrtKeyValuePairs* pairs, const char* const** keys, const char* const** values,
                      size_t* count) noexcept {
  if (keys != nullptr) *keys = pairs != nullptr ? pairs->keys.data() : nullptr;
  if (values != nullptr) *values = pairs != nullptr ? pairs->values.data() : nullptr;
  if (count != nullptr) *count = pairs != nullptr ? pairs->keys.size() : 0;
}

void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) noexcept { delete pairs; }

}  // namespace ortlite::onnxruntime
