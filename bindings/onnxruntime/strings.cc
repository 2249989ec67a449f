// The elements of tensors of strings.
#include <algorithm>
#include <string>

#include "bindings/onnxruntime/arguments.h"
#include "bindings/onnxruntime/value.h"

namespace ortlite::onnxruntime {
namespace {

std::span<const std::string> StringsOf(const OrtValue& value) { return value.value.tensor().values<std::string>(); }

std::span<std::string> WritableStrings(OrtValue& value) { return Tensor(value.value.tensor()).values<std::string>(); }

char* BufferFor(size_t needed, void* buffer, size_t bytes) {
  if (bytes < needed) Invalid("the buffer has {} bytes, but {} are needed", bytes, needed);
  return ListOf(static_cast<char*>(buffer), needed, "the buffer").data();
}

}  // namespace

void FillStringTensor(OrtValue& value, const char* const* texts, size_t count) {
  const std::span strings = WritableStrings(value);
  if (count != strings.size()) Invalid("{} strings cannot fill a tensor of {}", count, strings.size());
  std::ranges::copy(PointersOf(texts, count, "the strings"), strings.begin());
}

void FillStringTensorElement(OrtValue& value, Text text, size_t index) {
  const std::span strings = WritableStrings(value);
  ItemAt(strings, index, "string") = text;
}

void GetResizedStringTensorElementBuffer(OrtValue& value, size_t index, size_t bytes, char*& buffer) {
  const std::span strings = WritableStrings(value);
  std::string& text = ItemAt(strings, index, "string");
  text.resize(bytes);
  buffer = text.data();
}

void GetStringTensorDataLength(const OrtValue& value, size_t& bytes) {
  size_t sum = 0;
  for (const std::string& text : StringsOf(value)) sum += text.size();
  bytes = sum;
}

void GetStringTensorContent(const OrtValue& value, void* buffer, size_t bytes, size_t* offsets, size_t count) {
  const std::span strings = StringsOf(value);
  if (count != strings.size()) Invalid("there is room for {} offsets, but {} strings", count, strings.size());
  ListOf(offsets, count, "the offsets");
  size_t needed = 0;
  GetStringTensorDataLength(value, needed);
  char* const start = BufferFor(needed, buffer, bytes);
  char* end = start;
  for (size_t index = 0; index < count; ++index) {
    offsets[index] = end - start;
    end = std::ranges::copy(strings[index], end).out;
  }
}

void GetStringTensorElementLength(const OrtValue& value, size_t index, size_t& bytes) {
  const std::span strings = StringsOf(value);
  bytes = ItemAt(strings, index, "string").size();
}

void GetStringTensorElement(const OrtValue& value, size_t bytes, size_t index, void* buffer) {
  const std::span strings = StringsOf(value);
  const std::string& text = ItemAt(strings, index, "string");
  std::ranges::copy(text, BufferFor(text.size(), buffer, bytes));
}

}  // namespace ortlite::onnxruntime
