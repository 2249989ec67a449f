// The table's places, signatures and numbers against onnxruntime's header, and proof that every entry is called.
#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <set>

#include "bindings/onnxruntime/guard.h"
#include "tests/dropin/client.h"

// So that the list of entries means ortlite's types.
namespace ortlite::onnxruntime::declared {
#define ORTLITE_CHECKED(name, ...) using name = void(__VA_ARGS__);
#define ORTLITE_PLAIN(result, name, ...) using name = result(__VA_ARGS__);
#define ORTLITE_MISSING(name)
#define ORTLITE_EMPTY(name)
#include "bindings/onnxruntime/entries.inc"
}  // namespace ortlite::onnxruntime::declared

namespace ortlite::testing {
namespace {

namespace ours = ortlite::onnxruntime;

// The header's type for one of ortlite's.
template <typename T>
struct Official : std::type_identity<T> {};
template <typename T>
using OfficialType = typename Official<T>::type;
template <typename T>
struct Official<T*> : std::type_identity<OfficialType<T>*> {};
template <typename T>
struct Official<const T> : std::type_identity<const OfficialType<T>> {};
template <typename Result, typename... Parameters>
struct Official<Result(Parameters...)> : std::type_identity<OfficialType<Result>(OfficialType<Parameters>...)> {};

#define SAME_NAME(name) \
  template <>           \
  struct Official<ours::name> : std::type_identity<::name> {};
#define SAME_ENUM(name, official)                                  \
  template <>                                                      \
  struct Official<ours::name> : std::type_identity<::official> {}; \
  static_assert(sizeof(ours::name) == sizeof(::official));
SAME_NAME(OrtAllocator)
SAME_NAME(OrtApi)
SAME_NAME(OrtArenaCfg)
SAME_NAME(OrtCUDAProviderOptions)
SAME_NAME(OrtCUDAProviderOptionsV2)
SAME_NAME(OrtCompileApi)
SAME_NAME(OrtCustomHandleType)
SAME_NAME(OrtCustomOp)
SAME_NAME(OrtCustomOpDomain)
SAME_NAME(OrtEnv)
SAME_NAME(OrtEnvCreationOptions)
SAME_NAME(OrtEpDevice)
SAME_NAME(OrtHardwareDevice)
SAME_NAME(OrtInteropApi)
SAME_NAME(OrtIoBinding)
SAME_NAME(OrtKernelContext)
SAME_NAME(OrtKernelInfo)
SAME_NAME(OrtKeyValuePairs)
SAME_NAME(OrtLogger)
SAME_NAME(OrtMapTypeInfo)
SAME_NAME(OrtMemoryInfo)
SAME_NAME(OrtModelEditorApi)
SAME_NAME(OrtModelMetadata)
SAME_NAME(OrtOpAttr)
SAME_NAME(OrtOptionalTypeInfo)
SAME_NAME(OrtPrepackedWeightsContainer)
SAME_NAME(OrtRunOptions)
SAME_NAME(OrtSequenceTypeInfo)
SAME_NAME(OrtSession)
SAME_NAME(OrtSessionOptions)
SAME_NAME(OrtShapeInferContext)
SAME_NAME(OrtStatus)
SAME_NAME(OrtSyncStream)
SAME_NAME(OrtTensorTypeAndShapeInfo)
SAME_NAME(OrtThreadingOptions)
SAME_NAME(OrtTypeInfo)
SAME_NAME(OrtValue)
SAME_ENUM(AllocatorType, OrtAllocatorType)
SAME_ENUM(AttributeType, OrtOpAttrType)
SAME_ENUM(DeviceMemoryType, OrtDeviceMemoryType)
SAME_ENUM(DevicePolicy, OrtExecutionProviderDevicePolicy)
SAME_ENUM(DeviceType, OrtMemoryInfoDeviceType)
SAME_ENUM(ElementType, ONNXTensorElementDataType)
SAME_ENUM(ErrorCode, OrtErrorCode)
SAME_ENUM(ExecutionMode, ExecutionMode)
SAME_ENUM(HardwareType, OrtHardwareDeviceType)
SAME_ENUM(Language, OrtLanguageProjection)
SAME_ENUM(MemoryType, OrtMemType)
SAME_ENUM(OnnxType, ONNXType)
SAME_ENUM(OptimizationLevel, GraphOptimizationLevel)
SAME_ENUM(Presence, OrtCustomOpInputOutputCharacteristic)
SAME_ENUM(Severity, OrtLoggingLevel)

template <typename Function>
struct WithStatus;
template <typename... Parameters>
struct WithStatus<void(Parameters...)> {
  using Type = ours::OrtStatus*(typename ours::InC<Parameters>::Type...);
};

enum Place : size_t {
#define ORTLITE_CHECKED(name, ...) kAt##name,
#define ORTLITE_PLAIN(result, name, ...) kAt##name,
#define ORTLITE_MISSING(name) kAt##name,
#define ORTLITE_EMPTY(name) kAt##name,
#include "bindings/onnxruntime/entries.inc"
  kPlaces
};
static_assert(sizeof(OrtApi) == kPlaces * sizeof(void*));

// Converting drops the noexcept that only some of the header's entries have, and nothing else.
#define SAME_PLACE(name) static_assert(offsetof(OrtApi, name) == kAt##name * sizeof(void*));
#define SAME_TYPE(name, ...) static_assert(std::is_convertible_v<decltype(OrtApi::name), OfficialType<__VA_ARGS__>*>);
#define ORTLITE_CHECKED(name, ...) SAME_PLACE(name) SAME_TYPE(name, WithStatus<ours::declared::name>::Type)
#define ORTLITE_PLAIN(result, name, ...) SAME_PLACE(name) SAME_TYPE(name, ours::declared::name)
#define ORTLITE_MISSING(name) SAME_PLACE(name)
#define ORTLITE_EMPTY(name) SAME_PLACE(name)
#include "bindings/onnxruntime/entries.inc"

#define SAME_MEMBER(type, member, official)                                   \
  static_assert(offsetof(ours::type, member) == offsetof(::type, official) && \
                std::is_convertible_v<decltype(::type::official), OfficialType<decltype(ours::type::member)>>);
SAME_MEMBER(OrtApiBase, api, GetApi)
SAME_MEMBER(OrtApiBase, version, GetVersionString)
SAME_MEMBER(OrtAllocator, allocate, Alloc)
SAME_MEMBER(OrtAllocator, free, Free)
SAME_MEMBER(OrtAllocator, memory, Info)
SAME_MEMBER(OrtAllocator, reserve, Reserve)
SAME_MEMBER(OrtAllocator, statistics, GetStats)
SAME_MEMBER(OrtAllocator, allocate_on_stream, AllocOnStream)
SAME_MEMBER(OrtCustomOp, create, CreateKernel)
SAME_MEMBER(OrtCustomOp, name, GetName)
SAME_MEMBER(OrtCustomOp, provider, GetExecutionProviderType)
SAME_MEMBER(OrtCustomOp, input_type, GetInputType)
SAME_MEMBER(OrtCustomOp, input_count, GetInputTypeCount)
SAME_MEMBER(OrtCustomOp, output_type, GetOutputType)
SAME_MEMBER(OrtCustomOp, output_count, GetOutputTypeCount)
SAME_MEMBER(OrtCustomOp, compute, KernelCompute)
SAME_MEMBER(OrtCustomOp, destroy, KernelDestroy)
SAME_MEMBER(OrtCustomOp, input_presence, GetInputCharacteristic)
SAME_MEMBER(OrtCustomOp, output_presence, GetOutputCharacteristic)
SAME_MEMBER(OrtCustomOp, least_inputs, GetVariadicInputMinArity)
SAME_MEMBER(OrtCustomOp, inputs_are_alike, GetVariadicInputHomogeneity)
SAME_MEMBER(OrtCustomOp, least_outputs, GetVariadicOutputMinArity)
SAME_MEMBER(OrtCustomOp, outputs_are_alike, GetVariadicOutputHomogeneity)
SAME_MEMBER(OrtCustomOp, create_checked, CreateKernelV2)
SAME_MEMBER(OrtCustomOp, compute_checked, KernelComputeV2)
SAME_MEMBER(OrtCustomOp, infer, InferOutputShapeFn)
SAME_MEMBER(OrtCustomOp, first_opset, GetStartVersion)
SAME_MEMBER(OrtCustomOp, last_opset, GetEndVersion)
SAME_MEMBER(OrtCUDAProviderOptions, device_id, device_id)
SAME_MEMBER(OrtCUDAProviderOptions, memory_limit, gpu_mem_limit)
SAME_MEMBER(OrtCUDAProviderOptions, has_stream, has_user_compute_stream)
SAME_MEMBER(OrtCUDAProviderOptions, stream, user_compute_stream)
SAME_MEMBER(OrtCUDAProviderOptions, arena, default_memory_arena_cfg)
SAME_MEMBER(OrtEnvCreationOptions, level, logging_severity_level)
SAME_MEMBER(OrtEnvCreationOptions, id, log_id)
SAME_MEMBER(OrtEnvCreationOptions, function, custom_logging_function)
SAME_MEMBER(OrtEnvCreationOptions, argument, custom_logging_param)
SAME_MEMBER(OrtEnvCreationOptions, threading, threading_options)

const OrtApi& Library() { return *OrtGetApiBase()->GetApi(ORT_API_VERSION); }

template <typename Function>
Function EntryAt(const OrtApi& table, size_t place) {
  Function function = nullptr;
  std::memcpy(&function, reinterpret_cast<const std::byte*>(&table) + place * sizeof(function), sizeof(function));
  return function;
}

std::array<std::atomic<bool>, kPlaces> has_succeeded;
std::array<std::atomic<bool>, kPlaces> has_failed;

template <Place kPlace, bool kHasStatus, typename Result, typename... Parameters>
Result Noted(Parameters... arguments) noexcept {
  const auto entry = EntryAt<Result (*)(Parameters...)>(Library(), kPlace);
  if constexpr (kHasStatus) {
    OrtStatus* status = entry(arguments...);
    (status == nullptr ? has_succeeded : has_failed)[kPlace] = true;
    return status;
  } else {
    has_succeeded[kPlace] = true;
    return entry(arguments...);
  }
}

template <Place kPlace, bool kHasStatus, typename Result, typename... Parameters>
auto Noting(Result (* /*entry*/)(Parameters...)) {
  return &Noted<kPlace, kHasStatus, Result, Parameters...>;
}

OrtApi NotingTable() {
  OrtApi table = Library();
#define ORTLITE_CHECKED(name, ...) table.name = Noting<kAt##name, true>(table.name);
#define ORTLITE_PLAIN(result, name, ...) table.name = Noting<kAt##name, false>(table.name);
#define ORTLITE_MISSING(name)
#define ORTLITE_EMPTY(name)
#include "bindings/onnxruntime/entries.inc"
  return table;
}

template <typename Result, typename... Parameters>
Result WithZeros(Result (*entry)(Parameters...)) {
  return entry(Parameters{}...);
}

// Whether it returns nothing, zero or NULL.
template <typename Result, typename... Parameters>
bool IsEmptyWithZeros(Result (*entry)(Parameters...)) {
  if constexpr (std::is_void_v<Result>) {
    WithZeros(entry);
    return true;
  } else {
    return WithZeros(entry) == Result{};
  }
}

void ExpectRefusesZeros(const std::string& name, OrtStatus* status) {
  SCOPED_TRACE(name);
  // The one never fails, and to the other 0 is a GPU.
  if (name == "ReleaseAvailableProviders" || name == "SetCurrentGpuDeviceId") return api.ReleaseStatus(status);
  Fails(status, " of " + name + " is NULL");
}

TEST(Table, EveryEntryTakesZerosAndTheMissingOnesNameThemselves) {
  // These calls do not count as good ones.
  std::array<bool, kPlaces> before{};
  std::ranges::copy(has_succeeded, before.begin());
#define ORTLITE_CHECKED(name, ...) ExpectRefusesZeros(#name, WithZeros(api.name));
#define ORTLITE_PLAIN(result, name, ...) \
  if (kAt##name != kAtCreateStatus) WithZeros(api.name);
#define ORTLITE_MISSING(name) Fails(WithZeros(api.name), "OrtApi::" #name, ORT_NOT_IMPLEMENTED);
#define ORTLITE_EMPTY(name) EXPECT_TRUE(IsEmptyWithZeros(api.name)) << #name;
#include "bindings/onnxruntime/entries.inc"
  std::ranges::copy(before, has_succeeded.begin());
}

TEST(Table, AnswersToLaterVersions) {
  const OrtApiBase& base = *OrtGetApiBase();
  EXPECT_EQ(base.GetApi(0), nullptr);
  EXPECT_EQ(base.GetApi(1), &Library());
  ASSERT_EQ(base.GetApi(ORT_API_VERSION + 20), &Library());
  for (const size_t place : {kPlaces + 0, kPlaces + 255}) {
    Fails(EntryAt<OrtStatus* (*)()>(Library(), place)(), "entry " + std::to_string(place), ORT_NOT_IMPLEMENTED);
  }
  EXPECT_STREQ(base.GetVersionString(), "1.32.0");
  EXPECT_TRUE(std::string(api.GetBuildInfoString()).starts_with("ortlite "));
  Fails(api.CreateStatus(ORT_EP_FAIL, "mine"), "mine", ORT_EP_FAIL);
  Fails(WithZeros(api.CreateStatus), "", ORT_OK);
}

TEST(Table, LeadsToOthersThatRefuse) {
  Fails(WithZeros(api.GetCompileApi()->CompileModel), "OrtCompileApi", ORT_NOT_IMPLEMENTED);
  Fails(WithZeros(api.GetModelEditorApi()->CreateGraph), "OrtModelEditorApi", ORT_NOT_IMPLEMENTED);
  Fails(WithZeros(api.GetInteropApi()->ImportMemory), "OrtInteropApi", ORT_NOT_IMPLEMENTED);
}

// After all tests, each implemented entry has both succeeded and failed.
class EveryEntryIsCalled : public ::testing::Environment {
 public:
  void TearDown() override {
    if (GTEST_FLAG_GET(filter) != "*") return;
#define ORTLITE_CHECKED(name, ...) Check(kAt##name, #name, kAt##name != kAtReleaseAvailableProviders);
#define ORTLITE_PLAIN(result, name, ...) Check(kAt##name, #name, false);
#define ORTLITE_MISSING(name)
#define ORTLITE_EMPTY(name)
#include "bindings/onnxruntime/entries.inc"
  }

 private:
  static void Check(Place place, const char* name, bool can_fail) {
    const std::set needs_gpu = {kAtSessionOptionsAppendExecutionProvider_CUDA, kAtSetCurrentGpuDeviceId,
                                kAtSessionOptionsAppendExecutionProvider_CUDA_V2, kAtGetCurrentGpuDeviceId};
    EXPECT_TRUE(has_succeeded[place] || (needs_gpu.contains(place) && !HasEmulatedGpu())) << name << " never succeeded";
    EXPECT_TRUE(has_failed[place] || !can_fail) << name << " never failed";
  }
};

[[maybe_unused]] const auto* const kEnvironment = ::testing::AddGlobalTestEnvironment(new EveryEntryIsCalled);

}  // namespace

const OrtApi api = NotingTable();

}  // namespace ortlite::testing
