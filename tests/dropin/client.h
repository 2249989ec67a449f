// What the tests of the drop-in library share. They are its clients, and know only onnxruntime's own header.
#pragma once

#include <gtest/gtest.h>
#include <onnxruntime_c_api.h>

#include <memory>
#include <source_location>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace ortlite::testing {

// The library's table, behind functions that note which entries succeed and which fail.
extern const OrtApi api;

using Sizes = std::vector<int64_t>;
using Floats = std::vector<float>;
using Texts = std::vector<std::string>;

inline constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
inline constexpr auto kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
inline constexpr auto kString = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
inline constexpr auto kAnyType = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;

// Both release the status. The first throws, since a test cannot go on without the call's result.
void Ok(OrtStatus* status);
void Fails(OrtStatus* status, const std::string& text, OrtErrorCode code = ORT_INVALID_ARGUMENT,
           std::source_location place = std::source_location::current());

// Whether the emulated CUDA module is on the library path.
bool HasEmulatedGpu();

struct Release {
  void operator()(OrtAllocator* object) const { api.ReleaseAllocator(object); }
  void operator()(OrtArenaCfg* object) const { api.ReleaseArenaCfg(object); }
  void operator()(OrtCUDAProviderOptionsV2* object) const { api.ReleaseCUDAProviderOptions(object); }
  void operator()(OrtCustomOpDomain* object) const { api.ReleaseCustomOpDomain(object); }
  void operator()(OrtEnv* object) const { api.ReleaseEnv(object); }
  void operator()(OrtIoBinding* object) const { api.ReleaseIoBinding(object); }
  void operator()(OrtKernelInfo* object) const { api.ReleaseKernelInfo(object); }
  void operator()(OrtKeyValuePairs* object) const { api.ReleaseKeyValuePairs(object); }
  void operator()(OrtMemoryInfo* object) const { api.ReleaseMemoryInfo(object); }
  void operator()(OrtModelMetadata* object) const { api.ReleaseModelMetadata(object); }
  void operator()(OrtPrepackedWeightsContainer* object) const { api.ReleasePrepackedWeightsContainer(object); }
  void operator()(OrtRunOptions* object) const { api.ReleaseRunOptions(object); }
  void operator()(OrtSession* object) const { api.ReleaseSession(object); }
  void operator()(OrtSessionOptions* object) const { api.ReleaseSessionOptions(object); }
  void operator()(OrtTensorTypeAndShapeInfo* object) const { api.ReleaseTensorTypeAndShapeInfo(object); }
  void operator()(OrtThreadingOptions* object) const { api.ReleaseThreadingOptions(object); }
  void operator()(OrtTypeInfo* object) const { api.ReleaseTypeInfo(object); }
  void operator()(OrtValue* object) const { api.ReleaseValue(object); }
};

template <typename Object>
class Owned : public std::unique_ptr<Object, Release> {
 public:
  using std::unique_ptr<Object, Release>::unique_ptr;
  operator Object*() const { return this->get(); }  // NOLINT(google-explicit-constructor): it is passed to entries.
};

// An argument for a result that a failing call never writes.
template <typename Result>
Result* Unused() {
  static Result result;
  return &result;
}

// What an entry leaves in its last argument.
template <typename... Parameters, typename... Arguments>
auto Get(OrtStatus* (*entry)(Parameters...) noexcept, const Arguments&... arguments) {
  std::remove_pointer_t<std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>> result{};
  Ok(entry(arguments..., &result));
  return result;
}

// The same for an object that the caller must release.
template <typename Entry, typename... Arguments>
auto Make(Entry entry, const Arguments&... arguments) {
  auto* object = Get(entry, arguments...);
  return Owned<std::remove_pointer_t<decltype(object)>>(object);
}

OrtAllocator* DefaultAllocator();

// Frees a text of the default allocator.
std::string Taken(char* text);

// From an entry that first tells the size, and then fills a buffer. It must refuse one that is too small.
template <typename Item, typename Entry, typename... Arguments>
std::vector<Item> Buffered(Entry entry, const Arguments&... arguments) {
  size_t size = 0;
  Ok(entry(arguments..., nullptr, &size));
  std::vector<Item> items(size--);
  Fails(entry(arguments..., items.data(), &size), "the buffer has room for");
  Ok(entry(arguments..., items.data(), &size));
  EXPECT_EQ(size, items.size());
  return items;
}

template <typename Entry, typename... Arguments>
std::string BufferedText(Entry entry, const Arguments&... arguments) {
  const std::vector<char> characters = Buffered<char>(entry, arguments...);
  EXPECT_EQ(characters.back(), '\0');
  return {characters.begin(), characters.end() - 1};
}

Owned<OrtValue> NewTensor(ONNXTensorElementDataType type, const Sizes& shape);
Owned<OrtValue> NewFloats(const Sizes& shape, const Floats& values);
Owned<OrtValue> NewIntegers(const Sizes& values);
Owned<OrtValue> NewTexts(const std::vector<const char*>& texts);
Owned<OrtValue> NewContainer(ONNXType kind, const std::vector<const OrtValue*>& parts);

Sizes ShapeOf(const OrtTensorTypeAndShapeInfo* tensor);
Sizes ShapeOf(const OrtValue* value);
Floats FloatsOf(const OrtValue* value);
Sizes IntegersOf(const OrtValue* value);
Texts TextsOf(const OrtValue* value);

// As "sequence(map(7,1[]))" or "1[batch,2]", with the numbers of the element types.
std::string Spelled(const OrtTypeInfo* type);

// An allocator of the client's, which counts its blocks.
struct CountingAllocator : OrtAllocator {
  CountingAllocator();
  ~CountingAllocator() { EXPECT_EQ(blocks, 0); }

  Owned<OrtMemoryInfo> memory;
  int blocks = 0;
  int allowed = 1000;  // Further allocations.
};

// The models are those of tests/python/test_drop_in.py, in the current folder.
class ClientTest : public ::testing::Test {
 protected:
  Owned<OrtSession> Load(const char* model) const { return Make(api.CreateSession, env_, model, options_); }
  OrtStatus* TryToLoad(const char* model) const;

  static Owned<OrtValue> RunFor(OrtSession* session, const std::vector<const char*>& names,
                                const std::vector<const OrtValue*>& inputs, const char* output = "y");

  Owned<OrtEnv> env_ = Make(api.CreateEnv, ORT_LOGGING_LEVEL_WARNING, "tests");
  Owned<OrtSessionOptions> options_ = Make(api.CreateSessionOptions);
};

}  // namespace ortlite::testing
