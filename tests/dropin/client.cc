#include "tests/dropin/client.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

namespace ortlite::testing {
namespace {

template <typename Element>
std::vector<Element> ElementsOf(const OrtValue* value, ONNXTensorElementDataType type) {
  const auto tensor = Make(api.GetTensorTypeAndShape, value);
  if (Get(api.GetTensorElementType, tensor) != type) throw std::runtime_error("the tensor has another type");
  const auto* data = static_cast<const Element*>(Get(api.GetTensorData, value));
  return {data, data + Get(api.GetTensorShapeElementCount, tensor)};
}

std::string SpelledTensor(const OrtTensorTypeAndShapeInfo* tensor) {
  std::string text = std::to_string(Get(api.GetTensorElementType, tensor));
  if (!api.TensorTypeAndShape_HasShape(tensor)) return text;
  const Sizes shape = ShapeOf(tensor);
  std::vector<const char*> names(shape.size());
  Ok(api.GetSymbolicDimensions(tensor, names.data(), names.size()));
  text += '[';
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis > 0 ? "," : "") + (*names[axis] != '\0' ? names[axis] : std::to_string(shape[axis]));
  }
  return text + ']';
}

}  // namespace

void Ok(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  throw std::runtime_error(message);
}

void Fails(OrtStatus* status, const std::string& text, OrtErrorCode code, std::source_location place) {
  const ::testing::ScopedTrace trace(place.file_name(), static_cast<int>(place.line()), "here");
  ASSERT_NE(status, nullptr) << "expected: " << text;
  const std::string message = api.GetErrorMessage(status);
  EXPECT_NE(message.find(text), std::string::npos) << message;
  EXPECT_EQ(api.GetErrorCode(status), code) << message;
  api.ReleaseStatus(status);
}

bool HasEmulatedGpu() { return std::getenv("ORTLITE_EMULATED_DEVICES") != nullptr; }

OrtAllocator* DefaultAllocator() { return Get(api.GetAllocatorWithDefaultOptions); }

std::string Taken(char* text) {
  std::string copy = text;
  Ok(api.AllocatorFree(DefaultAllocator(), text));
  return copy;
}

Owned<OrtValue> NewTensor(ONNXTensorElementDataType type, const Sizes& shape) {
  return Make(api.CreateTensorAsOrtValue, DefaultAllocator(), shape.data(), shape.size(), type);
}

Owned<OrtValue> NewFloats(const Sizes& shape, const Floats& values) {
  Owned<OrtValue> value = NewTensor(kFloat, shape);
  std::ranges::copy(values, static_cast<float*>(Get(api.GetTensorMutableData, value)));
  return value;
}

Owned<OrtValue> NewIntegers(const Sizes& values) {
  Owned<OrtValue> value = NewTensor(kInt64, {std::ssize(values)});
  std::ranges::copy(values, static_cast<int64_t*>(Get(api.GetTensorMutableData, value)));
  return value;
}

Owned<OrtValue> NewTexts(const std::vector<const char*>& texts) {
  Owned<OrtValue> value = NewTensor(kString, {std::ssize(texts)});
  Ok(api.FillStringTensor(value, texts.data(), texts.size()));
  return value;
}

Owned<OrtValue> NewContainer(ONNXType kind, const std::vector<const OrtValue*>& parts) {
  return Make(api.CreateValue, parts.data(), parts.size(), kind);
}

Sizes ShapeOf(const OrtTensorTypeAndShapeInfo* tensor) {
  Sizes shape(Get(api.GetDimensionsCount, tensor));
  Ok(api.GetDimensions(tensor, shape.data(), shape.size()));
  return shape;
}

Sizes ShapeOf(const OrtValue* value) { return ShapeOf(Make(api.GetTensorTypeAndShape, value)); }
Floats FloatsOf(const OrtValue* value) { return ElementsOf<float>(value, kFloat); }
Sizes IntegersOf(const OrtValue* value) { return ElementsOf<int64_t>(value, kInt64); }

Texts TextsOf(const OrtValue* value) {
  Texts texts(Get(api.GetTensorShapeElementCount, Make(api.GetTensorTypeAndShape, value)));
  for (size_t index = 0; index < texts.size(); ++index) {
    texts[index].resize(Get(api.GetStringTensorElementLength, value, index));
    Ok(api.GetStringTensorElement(value, texts[index].size(), index, texts[index].data()));
  }
  return texts;
}

std::string Spelled(const OrtTypeInfo* type) {
  if (const auto* tensor = Get(api.CastTypeInfoToTensorInfo, type)) return SpelledTensor(tensor);
  if (const auto* sequence = Get(api.CastTypeInfoToSequenceTypeInfo, type)) {
    return "sequence(" + Spelled(Make(api.GetSequenceElementType, sequence)) + ')';
  }
  if (const auto* map = Get(api.CastTypeInfoToMapTypeInfo, type)) {
    return "map(" + std::to_string(Get(api.GetMapKeyType, map)) + ',' + Spelled(Make(api.GetMapValueType, map)) + ')';
  }
  if (const auto* optional = Get(api.CastTypeInfoToOptionalTypeInfo, type)) {
    return "optional(" + Spelled(Make(api.GetOptionalContainedTypeInfo, optional)) + ')';
  }
  return "unknown";
}

CountingAllocator::CountingAllocator()
    : OrtAllocator{ORT_API_VERSION}, memory(Make(api.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault)) {
  Alloc = [](OrtAllocator* allocator, size_t bytes) -> void* {
    auto& self = *static_cast<CountingAllocator*>(allocator);
    if (self.allowed-- <= 0) return nullptr;
    ++self.blocks;
    return std::malloc(bytes);
  };
  Free = [](OrtAllocator* allocator, void* data) {
    --static_cast<CountingAllocator*>(allocator)->blocks;
    std::free(data);
  };
  Info = [](const OrtAllocator* allocator) -> const OrtMemoryInfo* {
    return static_cast<const CountingAllocator*>(allocator)->memory;
  };
}

OrtStatus* ClientTest::TryToLoad(const char* model) const {
  OrtSession* session = nullptr;
  OrtStatus* status = api.CreateSession(env_, model, options_, &session);
  api.ReleaseSession(session);
  return status;
}

Owned<OrtValue> ClientTest::RunFor(OrtSession* session, const std::vector<const char*>& names,
                                   const std::vector<const OrtValue*>& inputs, const char* output) {
  return Make(api.Run, session, nullptr, names.data(), inputs.data(), inputs.size(), &output, 1);
}

}  // namespace ortlite::testing
