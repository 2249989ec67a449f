// Pairs of texts that a client can list.
#pragma once

#include <vector>

#include "bindings/onnxruntime/arguments.h"

namespace ortlite::onnxruntime {

struct OrtKeyValuePairs {
  explicit OrtKeyValuePairs(Entries given = {});
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  // After each change of `entries`, which the two lists point into.
  void List();

  Entries entries;
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

// Null if there is none.
const char* FindEntry(const Entries& entries, Text key);

}  // namespace ortlite::onnxruntime
