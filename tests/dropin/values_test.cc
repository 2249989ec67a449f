// Memory, tensors, strings, sequences, maps and their types.
#include <array>
#include <cstring>

#include "tests/dropin/client.h"

namespace ortlite::testing {
namespace {

Owned<OrtValue> PartOf(const OrtValue* value, int index) {
  return Make(api.GetValue, value, index, DefaultAllocator());
}

TEST(Memory, IsNamedAndCompared) {
  const auto host = Make(api.CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeCPU);
  EXPECT_STREQ(Get(api.MemoryInfoGetName, host), "Cpu");
  EXPECT_EQ(Get(api.MemoryInfoGetType, host), OrtArenaAllocator);
  EXPECT_EQ(Get(api.MemoryInfoGetMemType, host), OrtMemTypeCPU);
  EXPECT_EQ(Get(api.CompareMemoryInfo, host, Make(api.CreateMemoryInfo, "Cpu", OrtArenaAllocator, 0, OrtMemTypeCPU)),
            0);

  const auto card = Make(api.CreateMemoryInfo, "Cuda", OrtDeviceAllocator, 3, OrtMemTypeDefault);
  OrtMemoryInfoDeviceType device{};
  api.MemoryInfoGetDeviceType(card, &device);
  EXPECT_EQ(device, OrtMemoryInfoDeviceType_GPU);
  EXPECT_EQ(Get(api.MemoryInfoGetId, card), 3);
  EXPECT_EQ(api.MemoryInfoGetVendorId(card), 0x10DEU);
  EXPECT_EQ(Get(api.CompareMemoryInfo, host, card), -1);
  const auto pinned = Make(api.CreateMemoryInfo, "CudaPinned", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput);
  EXPECT_EQ(api.MemoryInfoGetDeviceMemType(pinned), OrtDeviceMemoryType_HOST_ACCESSIBLE);
  Fails(api.CreateMemoryInfo("Tpu", OrtDeviceAllocator, 0, OrtMemTypeDefault, Unused<OrtMemoryInfo*>()), "\"Tpu\"");

  const auto other = Make(api.CreateMemoryInfo_V2, "Npu", OrtMemoryInfoDeviceType_NPU, 1, 0,
                          OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator);
  float number = 0;
  Fails(api.CreateTensorWithDataAsOrtValue(other, &number, sizeof(number), nullptr, 0, kFloat, Unused<OrtValue*>()),
        "\"Npu\" is neither", ORT_NOT_IMPLEMENTED);
  Fails(api.CreateMemoryInfo_V2("Cpu", OrtMemoryInfoDeviceType_CPU, 0, 0, OrtDeviceMemoryType_DEFAULT, 4096,
                                OrtDeviceAllocator, Unused<OrtMemoryInfo*>()),
        "4096", ORT_NOT_IMPLEMENTED);
}

TEST(Allocators, TheDefaultOneSurvivesItsRelease) {
  OrtAllocator* allocator = DefaultAllocator();
  api.ReleaseAllocator(allocator);
  void* data = Get(api.AllocatorAlloc, allocator, 100);
  std::memset(data, 1, 100);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0U);
  Ok(api.AllocatorFree(allocator, data));
  EXPECT_STREQ(Get(api.MemoryInfoGetName, Get(api.AllocatorGetInfo, allocator)), "Cpu");
  EXPECT_EQ(api.GetKeyValue(Make(api.AllocatorGetStats, allocator), "InUse"), nullptr);
  Fails(api.AllocatorAlloc(allocator, SIZE_MAX, &data), "bytes to give", ORT_FAIL);
}

TEST(Allocators, AClientsOwnsWhatItGave) {
  CountingAllocator allocator;
  const Sizes shape = {2, 3};
  auto tensor = Make(api.CreateTensorAsOrtValue, &allocator, shape.data(), 2, kFloat);
  void* data = Get(api.AllocatorAlloc, &allocator, 24);
  // After a failure the buffer is still the caller's.
  Fails(
      api.CreateTensorWithDataAndDeleterAsOrtValue(&allocator, data, 23, shape.data(), 2, kFloat, Unused<OrtValue*>()),
      "needs 24 bytes");
  auto adopted = Make(api.CreateTensorWithDataAndDeleterAsOrtValue, &allocator, data, 24, shape.data(), 2, kFloat);
  EXPECT_EQ(allocator.blocks, 2);
  tensor.reset();
  adopted.reset();
  EXPECT_EQ(allocator.blocks, 0);
  allocator.allowed = 0;
  Fails(api.CreateTensorAsOrtValue(&allocator, shape.data(), 2, kFloat, Unused<OrtValue*>()), "24 bytes", ORT_FAIL);
}

TEST(KeyValuePairs, AreListedAfterEachChange) {
  OrtKeyValuePairs* made = nullptr;
  api.CreateKeyValuePairs(&made);
  const Owned<OrtKeyValuePairs> pairs(made);
  for (const char* key : {"a", "b", "b"}) api.AddKeyValuePair(pairs, key, "old");
  api.AddKeyValuePair(pairs, "b", "new");
  for (const char* key : {"a", "absent"}) api.RemoveKeyValuePair(pairs, key);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api.GetKeyValuePairs(pairs, &keys, &values, &count);
  ASSERT_EQ(count, 1U);
  EXPECT_EQ((Texts{keys[0], values[0], api.GetKeyValue(pairs, "b")}), (Texts{"b", "new", "new"}));
}

TEST(Tensors, HaveEveryType) {
  // For eight elements, from float on. Strings have no size.
  const std::array<size_t, 25> bytes = {32, 8,   8,  16, 16, 32, 64, 0, 8, 16, 64, 32, 64,
                                        64, 128, 16, 8,  8,  8,  8,  4, 4, 4,  2,  2};
  static_assert(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 == 25);
  for (size_t index = 0; index < bytes.size(); ++index) {
    const auto type = static_cast<ONNXTensorElementDataType>(index + 1);
    const auto tensor = NewTensor(type, {2, 4});
    EXPECT_EQ(Spelled(Make(api.GetTypeInfo, tensor)), std::to_string(index + 1) + "[2,4]");
    if (type != kString) {
      EXPECT_EQ(Get(api.GetTensorSizeInBytes, tensor), bytes[index]) << type;
    }
  }
  const auto create = [](ONNXTensorElementDataType type, const Sizes& shape) {
    return api.CreateTensorAsOrtValue(DefaultAllocator(), shape.data(), shape.size(), type, Unused<OrtValue*>());
  };
  Fails(create(kAnyType, {1}), "needs a type");
  Fails(create(static_cast<ONNXTensorElementDataType>(31), {1}), "31", ORT_NOT_IMPLEMENTED);
  Fails(create(kFloat, {2, -1}), "-1");
  Fails(create(kFloat, {INT64_MAX, 4}), "");
}

TEST(Tensors, LieInTheCallersBuffer) {
  const auto host = Make(api.CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault);
  Floats buffer = {0, 1, 2, 3, 4, 5};
  const Sizes shape = {2, 3};
  const auto tensor = Make(api.CreateTensorWithDataAsOrtValue, host, buffer.data(), 24, shape.data(), 2, kFloat);
  EXPECT_EQ(Get(api.GetTensorMutableData, tensor), buffer.data());
  EXPECT_EQ(Get(api.CompareMemoryInfo, Get(api.GetTensorMemoryInfo, tensor), host), 0);
  EXPECT_EQ((std::array{Get(api.IsTensor, tensor), Get(api.IsSparseTensor, tensor), Get(api.HasValue, tensor)}),
            (std::array{1, 0, 1}));
  EXPECT_EQ(Get(api.GetValueType, tensor), ONNX_TYPE_TENSOR);
  EXPECT_EQ(Get(api.TensorAt, tensor, Sizes{1, 1}.data(), 2), &buffer[4]);
  Fails(api.TensorAt(tensor, Sizes{1, 3}.data(), 2, Unused<void*>()), "no element [1,3]");
  Fails(api.TensorAt(tensor, Sizes{1}.data(), 1, Unused<void*>()), "no element [1]");

  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  ASSERT_EQ(Get(api.GetTensorElementTypeAndShapeDataReference, tensor, &type, &sizes), 2U);
  EXPECT_EQ(Sizes(sizes, sizes + 2), shape);
  EXPECT_EQ(type, kFloat);

  const auto borrow = [&](void* data, size_t bytes, ONNXTensorElementDataType as) {
    return api.CreateTensorWithDataAsOrtValue(host, data, bytes, shape.data(), 2, as, Unused<OrtValue*>());
  };
  Fails(borrow(buffer.data(), 23, kFloat), "needs 24 bytes, but the buffer has 23");
  Fails(borrow(nullptr, 24, kFloat), "is NULL");
  Fails(borrow(buffer.data(), 1000, kString), "strings");
  EXPECT_EQ(FloatsOf(Make(api.CreateTensorWithDataAsOrtValue, host, nullptr, 0, Sizes{0}.data(), 1, kFloat)), Floats());

  const auto env = Make(api.CreateEnv, ORT_LOGGING_LEVEL_WARNING, "tests");
  const auto copy = NewTensor(kFloat, shape);
  const auto shorter = NewTensor(kFloat, {5});
  Ok(api.CopyTensors(env, std::array{tensor.get()}.data(), std::array{copy.get()}.data(), nullptr, 1));
  EXPECT_EQ(FloatsOf(copy), buffer);
  Fails(api.CopyTensors(env, std::array{tensor.get()}.data(), std::array{shorter.get()}.data(), nullptr, 1), "[5]");
}

TEST(Tensors, HoldStrings) {
  const auto tensor = NewTexts({"one", "", "three"});
  Ok(api.FillStringTensorElement(tensor, "1", 0));
  std::memcpy(Get(api.GetResizedStringTensorElementBuffer, tensor, 2, 3), "a\0b", 3);
  EXPECT_EQ(TextsOf(tensor), (Texts{"1", "", {"a\0b", 3}}));
  std::string content(Get(api.GetStringTensorDataLength, tensor), '?');
  std::array<size_t, 3> offsets{};
  Ok(api.GetStringTensorContent(tensor, content.data(), content.size(), offsets.data(), 3));
  EXPECT_EQ(content, std::string("1a\0b", 4));
  EXPECT_EQ(offsets, (std::array<size_t, 3>{0, 1, 1}));

  Fails(api.GetStringTensorContent(tensor, content.data(), 3, offsets.data(), 3), "4 are needed");
  Fails(api.GetStringTensorContent(tensor, content.data(), 4, offsets.data(), 2), "2 offsets");
  Fails(api.GetStringTensorElement(tensor, 2, 2, content.data()), "3 are needed");
  Fails(api.GetStringTensorElementLength(tensor, 3, Unused<size_t>()), "no string 3");
  Fails(api.FillStringTensorElement(tensor, "x", 3), "no string 3");
  Fails(api.GetResizedStringTensorElementBuffer(tensor, 3, 1, Unused<char*>()), "no string 3");
  Fails(api.GetResizedStringTensorElementBuffer(tensor, 0, SIZE_MAX, Unused<char*>()), "", ORT_RUNTIME_EXCEPTION);
  Fails(api.FillStringTensor(tensor, std::array{"a"}.data(), 1), "cannot fill");
  Fails(api.FillStringTensor(tensor, std::array<const char*, 3>{"a"}.data(), 3), "element 1 of the strings is NULL");
  Fails(api.GetTensorSizeInBytes(tensor, Unused<size_t>()), "strings");
  Fails(api.TensorAt(tensor, Sizes{0}.data(), 1, Unused<void*>()), "no address");
  Fails(api.GetStringTensorDataLength(NewIntegers({1}), Unused<size_t>()), "int64");
}

TEST(Containers, ASequenceOutlivesItsParts) {
  const auto sequence = NewContainer(ONNX_TYPE_SEQUENCE, {NewIntegers({1, 2}), NewIntegers({3})});
  EXPECT_EQ(Get(api.GetValueCount, sequence), 2U);
  EXPECT_EQ(IntegersOf(PartOf(sequence, 1)), Sizes{3});
  const auto type = Make(api.GetTypeInfo, sequence);
  EXPECT_EQ(Spelled(type), "sequence(7)");
  EXPECT_EQ(Get(api.GetOnnxTypeFromTypeInfo, type), ONNX_TYPE_SEQUENCE);
  for (const int index : {-1, 2})
    Fails(api.GetValue(sequence, index, DefaultAllocator(), Unused<OrtValue*>()), "no part");
  Fails(api.GetTensorData(sequence, Unused<const void*>()), "expected a tensor");
  Fails(api.GetValueCount(NewIntegers({1}), Unused<size_t>()), "expected a sequence");

  const auto create = [](ONNXType kind, const std::vector<const OrtValue*>& parts) {
    return api.CreateValue(parts.data(), parts.size(), kind, Unused<OrtValue*>());
  };
  Fails(create(ONNX_TYPE_SEQUENCE, {NewIntegers({1}), NewTexts({"a"})}), "cannot hold string");
  Fails(create(ONNX_TYPE_SEQUENCE, {}), "needs one");
  Fails(create(ONNX_TYPE_TENSOR, {sequence}), "only a map or a sequence");
  Fails(create(ONNX_TYPE_MAP, {NewIntegers({1})}), "1 parts");
  Fails(create(ONNX_TYPE_MAP, {NewIntegers({1}), NewIntegers({1, 2})}), "do not fit");
}

TEST(Containers, MapsAreReadInTheOrderOfTheirKeys) {
  const auto first = NewContainer(ONNX_TYPE_MAP, {NewTexts({"b", "a"}), NewFloats({2}, {1, 2})});
  EXPECT_EQ(Spelled(Make(api.GetTypeInfo, first)), "map(8,1)");
  EXPECT_EQ(TextsOf(PartOf(first, 0)), (Texts{"a", "b"}));
  EXPECT_EQ(FloatsOf(PartOf(first, 1)), (Floats{2, 1}));
  for (const char* key : {"b", "c"}) {
    const auto second = NewContainer(ONNX_TYPE_MAP, {NewTexts({"a", key}), NewFloats({2}, {3, 4})});
    const auto maps = NewContainer(ONNX_TYPE_SEQUENCE, {first, second});
    EXPECT_EQ(Spelled(Make(api.GetTypeInfo, maps)), "sequence(map(8,1))");
    EXPECT_EQ(Get(api.GetValueCount, maps), 2U);
    EXPECT_EQ(FloatsOf(PartOf(PartOf(maps, 0), 1)), (Floats{2, 1}));
    EXPECT_EQ(TextsOf(PartOf(PartOf(maps, 1), 0)), (Texts{"a", key}));
    EXPECT_EQ(FloatsOf(PartOf(PartOf(maps, 1), 1)), (Floats{3, 4}));
  }
}

TEST(Types, AreBuiltByClients) {
  const auto tensor = Make(api.CreateTensorTypeAndShapeInfo);
  EXPECT_FALSE(api.TensorTypeAndShape_HasShape(tensor));
  Ok(api.SetTensorElementType(tensor, kInt64));
  Ok(api.SetDimensions(tensor, Sizes{-1, 3}.data(), 2));
  Ok(api.SetSymbolicDimensions(tensor, std::array{"batch"}.data(), 1));
  EXPECT_EQ(Get(api.GetTensorShapeElementCount, tensor), SIZE_MAX);
  std::array<const char*, 3> names = {"", "", "untouched"};
  Ok(api.GetSymbolicDimensions(tensor, names.data(), 3));
  EXPECT_EQ(Texts(names.begin(), names.end()), (Texts{"batch", "", "untouched"}));
  EXPECT_EQ(Get(api.GetTensorElementType, tensor), kInt64);
  int64_t first = 0;
  Ok(api.GetDimensions(tensor, &first, 1));
  EXPECT_EQ(first, -1);
  Fails(api.GetDimensions(tensor, nullptr, 2), "cannot be NULL");
}

}  // namespace

}  // namespace ortlite::testing
