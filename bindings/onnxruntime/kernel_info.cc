// What a custom operator may ask about its node.
#include <array>
#include <variant>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/kernel.h"
#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/status.h"

namespace ortlite::onnxruntime {
namespace {

// Kernels try an attribute to learn whether it is there, and look for this code.
template <typename T>
const T& AttributeOf(const OrtKernelInfo& info, Text name) {
  try {
    return info.node->attribute<T>(std::string(name));
  } catch (const Error& error) {
    throw CodedError(ErrorCode::kFail, error);
  }
}

template <typename T>
std::string BytesOf(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string BytesOf(const std::string& text) { return text; }
std::string BytesOf(const Tensor& /*tensor*/) { Unsupported("ReadOpAttr cannot read a tensor"); }

// Each string of a list ends with a zero.
template <typename T>
std::string BytesOf(const std::vector<T>& items) {
  std::string bytes;
  for (const T& item : items) bytes.append(BytesOf(item)).append(std::is_same_v<T, std::string> ? 1 : 0, '\0');
  return bytes;
}

}  // namespace

void CopyKernelInfo(const OrtKernelInfo& info, OrtKernelInfo*& copy) { copy = new OrtKernelInfo(info); }
void ReleaseKernelInfo(OrtKernelInfo* info) noexcept { delete info; }

void KernelInfoGetAttribute_float(const OrtKernelInfo& info, Text name, float& number) {
  number = AttributeOf<float>(info, name);
}

void KernelInfoGetAttribute_int64(const OrtKernelInfo& info, Text name, int64_t& number) {
  number = AttributeOf<int64_t>(info, name);
}

void KernelInfoGetAttribute_string(const OrtKernelInfo& info, Text name, char* buffer, size_t& size) {
  CopyToBuffer(AttributeOf<std::string>(info, name), buffer, size);
}

void KernelInfoGetAttributeArray_float(const OrtKernelInfo& info, Text name, float* buffer, size_t& size) {
  CopyToBuffer<float>(AttributeOf<std::vector<float>>(info, name), buffer, size);
}

void KernelInfoGetAttributeArray_int64(const OrtKernelInfo& info, Text name, int64_t* buffer, size_t& size) {
  CopyToBuffer<int64_t>(AttributeOf<std::vector<int64_t>>(info, name), buffer, size);
}

void KernelInfoGetAttribute_tensor(const OrtKernelInfo& info, Text name, OrtAllocator& allocator, OrtValue*& value) {
  value = NewCopy(AttributeOf<Tensor>(info, name), allocator);
}

void KernelInfo_GetInputCount(const OrtKernelInfo& info, size_t& count) { count = info.node->input_names.size(); }
void KernelInfo_GetOutputCount(const OrtKernelInfo& info, size_t& count) { count = info.node->output_names.size(); }

void KernelInfo_GetInputName(const OrtKernelInfo& info, size_t index, char* buffer, size_t& size) {
  CopyToBuffer(ItemAt(info.node->input_names, index, "input"), buffer, size);
}

void KernelInfo_GetOutputName(const OrtKernelInfo& info, size_t index, char* buffer, size_t& size) {
  CopyToBuffer(ItemAt(info.node->output_names, index, "output"), buffer, size);
}

void KernelInfo_GetInputTypeInfo(const OrtKernelInfo& info, size_t index, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(DescribeType(ItemAt(info.types.inputs, index, "input")));
}

void KernelInfo_GetOutputTypeInfo(const OrtKernelInfo& info, size_t index, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(DescribeType(ItemAt(info.types.outputs, index, "output")));
}

void KernelInfoGetConstantInput_tensor(const OrtKernelInfo& info, size_t index, int& is_constant,
                                       const OrtValue*& value) {
  const bool is_one = index < info.constants.size() && info.constants[index].value.kind() == ValueKind::kTensor;
  is_constant = is_one ? 1 : 0;
  value = is_one ? &info.constants[index] : nullptr;
}

void KernelInfo_GetNodeName(const OrtKernelInfo& info, char* buffer, size_t& size) {
  CopyToBuffer(info.node->name, buffer, size);
}

void KernelInfo_GetOperatorDomain(const OrtKernelInfo& info, char* buffer, size_t& size) {
  CopyToBuffer(info.domain, buffer, size);
}

void KernelInfo_GetOperatorType(const OrtKernelInfo& info, char* buffer, size_t& size) {
  CopyToBuffer(info.signature.name, buffer, size);
}

void KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo& info, int& version) {
  version = info.signature.first_opset;
}

void KernelInfo_GetLogger(const OrtKernelInfo& info, const OrtLogger*& logger) { logger = &info.setting->logger; }

void KernelInfo_GetConfigEntries(const OrtKernelInfo& info, OrtKeyValuePairs*& pairs) {
  pairs = new OrtKeyValuePairs(info.setting->entries);
}

// Releasing the default allocator does nothing.
void KernelInfoGetAllocator(const OrtKernelInfo& /*info*/, MemoryType /*type*/, OrtAllocator*& allocator) {
  allocator = &DefaultAllocator();
}

void ShapeInferContext_GetInputCount(const OrtShapeInferContext& context, size_t& count) {
  count = context.inputs.size();
}

void ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext& context, size_t index,
                                         OrtTensorTypeAndShapeInfo*& tensor) {
  tensor = &ItemAt(context.inputs, index, "input");
}

void ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext& context, size_t index,
                                          const OrtTensorTypeAndShapeInfo& tensor) {
  ItemAt(context.outputs, index, "output") = tensor;
}

void ShapeInferContext_GetAttribute(const OrtShapeInferContext& context, Text name, const OrtOpAttr*& attribute) {
  const auto found = context.info.node->attributes.find(std::string(name));
  if (found == context.info.node->attributes.end()) Invalid("the attribute {} is missing", Quoted(name));
  attribute = &(context.attributes[found->first] = {&found->second});
}

void ReadOpAttr(const OrtOpAttr& attribute, AttributeType type, void* buffer, size_t room, size_t& bytes) {
  using enum AttributeType;
  constexpr std::array kInOrderOfVariant = {kInt, kFloat, kString, kInts, kFloats, kStrings, kTensor};
  if (type != kInOrderOfVariant[attribute.value->index()]) Invalid("the attribute has another type");
  const std::string content = std::visit([](const auto& value) { return BytesOf(value); }, *attribute.value);
  bytes = content.size();
  // Unlike elsewhere, it is a failure to ask only for the size.
  if (room < bytes) Invalid("the buffer has {} bytes, but {} are needed", room, bytes);
  std::ranges::copy(content, ListOf(static_cast<char*>(buffer), bytes, "the buffer").begin());
}

}  // namespace ortlite::onnxruntime
