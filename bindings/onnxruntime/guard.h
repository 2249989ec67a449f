// Makes a C function that returns a status of a C++ function that throws.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "bindings/onnxruntime/entries.h"

namespace ortlite::onnxruntime {

// A reference is a pointer in C, and a Text or a Path is a C string. None may be NULL.
template <typename Parameter>
struct InC {
  using Type = Parameter;
  static bool IsMissing(Type /*argument*/) { return false; }
  static Parameter From(Type argument) { return argument; }
};

template <typename Object>
struct InC<Object&> {
  using Type = Object*;
  static bool IsMissing(Type argument) { return argument == nullptr; }
  static Object& From(Type argument) { return *argument; }
};

template <>
struct InC<Text> {
  using Type = const char*;
  static bool IsMissing(Type argument) { return argument == nullptr; }
  static Text From(Type argument) { return argument; }
};

template <>
struct InC<const Path&> {
  using Type = const PathCharacter*;
  static bool IsMissing(Type argument) { return argument == nullptr; }
  static Path From(Type argument) { return Path(argument); }
};

// Throws for the first argument that is missing, and names the entry that `function` stands for.
void RequireArguments(void (*function)(), std::initializer_list<bool> missing);

// For the exception that is being handled.
OrtStatus* CurrentStatus() noexcept;

template <auto kFunction>
struct Guarded;

template <typename... Parameters, void (*kFunction)(Parameters...)>
struct Guarded<kFunction> {
  static OrtStatus* Call(typename InC<Parameters>::Type... arguments) noexcept {
    try {
      if ((InC<Parameters>::IsMissing(arguments) || ...)) {
        RequireArguments(reinterpret_cast<void (*)()>(&Call), {InC<Parameters>::IsMissing(arguments)...});
      }
      kFunction(InC<Parameters>::From(arguments)...);
      return nullptr;
    } catch (...) {
      return CurrentStatus();
    }
  }
};

}  // namespace ortlite::onnxruntime
