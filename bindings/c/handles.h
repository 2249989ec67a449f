// What the files of the C API share.
#pragma once

#include <span>
#include <vector>

#include "core/error.h"
#include "core/function_ref.h"
#include "ortlite/model.h"
#include "ortlite/ortlite_c.h"

struct OrtliteValue {
  explicit OrtliteValue(ortlite::Value given);
  OrtliteValue(const OrtliteValue&) = delete;
  OrtliteValue& operator=(const OrtliteValue&) = delete;

  // Needed whenever the strings of a tensor have changed.
  void RefreshView();

  ortlite::Value value;
  OrtliteArray view{};
  std::vector<OrtliteString> strings;
};

namespace ortlite::c_api {

// Turns whatever `body` throws into a status and this thread's message.
OrtliteStatus Guard(FunctionRef<void()> body) noexcept;

template <typename T>
T* NotNull(T* pointer, const char* name) {
  if (pointer == nullptr) Invalid("the argument {} is NULL", name);
  return pointer;
}

template <typename T>
std::span<T> ListOf(T* first, size_t count, const char* name) {
  return {count > 0 ? NotNull(first, name) : first, count};
}

// For a function that makes a handle, which is NULL after a failure.
template <typename Handle, typename Make>
OrtliteStatus Create(Handle** handle, const char* name, Make make) noexcept {
  return Guard([&] {
    *NotNull(handle, name) = nullptr;
    *handle = make();
  });
}

// `value` as a T, if it lies between 0 and `most`.
template <typename T>
T UpTo(T most, int64_t value, const char* name) {
  if (value < 0 || value > static_cast<int64_t>(most)) {
    Invalid("{} is {}, but must lie between 0 and {}", name, value, static_cast<int64_t>(most));
  }
  return static_cast<T>(value);
}

std::vector<const char*> CStrings(const std::vector<std::string>& texts);

const Model& ModelOf(const OrtliteModel& handle);

}  // namespace ortlite::c_api
