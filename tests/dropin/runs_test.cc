// Runs: plain, side by side, asynchronous, with bindings, and on emulated CUDA.
#include <array>
#include <cstdlib>
#include <future>
#include <thread>

#include "tests/dropin/client.h"

namespace ortlite::testing {
namespace {

constexpr std::array kX = {"x"};
constexpr std::array kY = {"y"};

std::vector<Owned<OrtValue>> BoundValues(const OrtIoBinding* binding) {
  OrtValue** values = nullptr;
  const size_t count = Get(api.GetBoundOutputValues, binding, DefaultAllocator(), &values);
  std::vector<Owned<OrtValue>> owned(values, values + count);
  Ok(api.AllocatorFree(DefaultAllocator(), values));
  return owned;
}

class Runs : public ClientTest {
 protected:
  Owned<OrtSession> session_ = Load("affine.onnx");
  Owned<OrtValue> x_ = NewFloats({1, 2}, {1, 2});
  std::array<const OrtValue*, 1> inputs_ = {x_};
};

TEST_F(Runs, WriteSomeOutputsAndMakeTheOthers) {
  const auto given = NewTensor(kFloat, {1, 2});
  std::array<OrtValue*, 2> outputs = {given, nullptr};
  Ok(api.Run(session_, nullptr, kX.data(), inputs_.data(), 1, std::array{"scaled", "y"}.data(), 2, outputs.data()));
  EXPECT_EQ(outputs[0], given.get());
  EXPECT_EQ(FloatsOf(given), (Floats{2, 6}));
  EXPECT_EQ(FloatsOf(Owned<OrtValue>(outputs[1])), (Floats{3, 7}));
  EXPECT_EQ(FloatsOf(RunFor(session_, {"bias", "x"}, {NewFloats({1}, {10}), x_})), (Floats{12, 16}));
}

TEST_F(Runs, RefuseBadValuesAndLeaveTheOutputsAlone) {
  const auto run = [&](const char* input, const OrtValue* value, const char* output, OrtValue* place = nullptr) {
    OrtValue* result = place;
    OrtStatus* status = api.Run(session_, nullptr, &input, &value, 1, &output, 1, &result);
    EXPECT_EQ(result, place);
    return status;
  };
  Fails(run("z", x_, "y"), "no input \"z\"");
  Fails(run("", x_, "y"), "empty");
  Fails(run("x", x_, "z"), "\"z\"");
  Fails(run("x", x_, nullptr), "element 0 of the output names is NULL");
  Fails(run("x", nullptr, "y"), "element 0 of the inputs is NULL");
  Fails(run("x", NewIntegers({1, 2}), "y"), "int64");
  Fails(run("x", NewFloats({1, 1}, {1}), "y"), "[1,1]");
  Fails(run("x", x_, "y", NewTensor(kFloat, {3})), "[3]");
  Fails(api.Run(session_, nullptr, kX.data(), inputs_.data(), 1, nullptr, 0, nullptr), "no output");
}

TEST_F(Runs, TakeAnyShapeForAScalar) {
  const auto y = RunFor(Load("scalar.onnx"), {"x"}, {x_});
  EXPECT_EQ(ShapeOf(y), (Sizes{1, 2}));
  EXPECT_EQ(FloatsOf(y), (Floats{-1, -2}));
}

TEST_F(Runs, NeedOnlyTheInputsThatAreRead) {
  const auto session = Load("sums.onnx");
  const auto x = NewFloats({2}, {1, 2});
  EXPECT_EQ(FloatsOf(RunFor(session, {"x", "other"}, {x, x})), Floats{3});
  const OrtValue* input = x;
  Fails(api.Run(session, nullptr, kX.data(), &input, 1, kY.data(), 1, Unused<OrtValue*>()), "\"other\" is missing");
}

TEST_F(Runs, WriteIntoTensorsThatOverlapOrHaveOneElement) {
  const auto session = Load("sums.onnx");
  const auto host = Make(api.CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault);
  Floats buffer;
  const auto view = [&](size_t first, const Sizes& shape) {
    return Make(api.CreateTensorWithDataAsOrtValue, host, &buffer[first], 8, shape.data(), shape.size(), kFloat);
  };
  const auto run = [&](const std::vector<const char*>& names, std::vector<OrtValue*> outputs) {
    buffer.assign({1, 2, 0, 0, 0, 0});
    const auto x = view(0, {2});
    return api.Run(session, nullptr, std::array{"x", "other"}.data(), std::array{x.get(), x.get()}.data(), 2,
                   names.data(), names.size(), outputs.data());
  };
  buffer.resize(6);
  Ok(run({"z"}, {view(1, {2})}));
  EXPECT_EQ(buffer, (Floats{1, -1, -2, 0, 0, 0}));
  Ok(run({"same", "z"}, {view(2, {2}), view(3, {2})}));
  EXPECT_EQ(buffer, (Floats{1, 2, 1, -1, -2, 0}));
  Ok(run({"y", "listed"}, {view(0, {1}), view(4, {})}));
  EXPECT_EQ(buffer, (Floats{3, 2, 0, 0, 3, 0}));
  Fails(run({"y", "z"}, {view(2, {1}), view(3, {1})}), "float32[2], but the tensor given for it is float32[1]");
  Fails(run({"y"}, {NewIntegers({0})}), "int64[1]");
  EXPECT_EQ(buffer, (Floats{1, 2, 0, 0, 0, 0}));
}

TEST_F(Runs, SeeWhatIsWrittenToTheTensorsOfASequence) {
  const auto session = Load("joined.onnx");
  const auto part = NewFloats({2}, {1, 2});
  const auto list = NewContainer(ONNX_TYPE_SEQUENCE, {part, NewFloats({1}, {3})});
  const auto first = RunFor(session, {"x"}, {list});
  *static_cast<float*>(Get(api.GetTensorMutableData, part)) = 5;
  EXPECT_EQ(FloatsOf(RunFor(session, {"x"}, {list})), (Floats{5, 2, 3}));
  EXPECT_EQ(FloatsOf(first), (Floats{1, 2, 3}));
}

TEST_F(Runs, PassStringsSequencesAndOptionals) {
  const auto session = Load("mixed.onnx");
  const auto text = NewTexts({"ab", "c"});
  const auto list = NewContainer(ONNX_TYPE_SEQUENCE, {NewIntegers({1}), NewIntegers({2, 3})});
  const auto run = [&](const char* output) { return RunFor(session, {"text", "list"}, {text, list}, output); };
  EXPECT_EQ(TextsOf(run("twice")), (Texts{"abab", "cc"}));
  EXPECT_EQ(IntegersOf(Make(api.GetValue, run("rest"), 0, DefaultAllocator())), Sizes{1});
  EXPECT_EQ(Get(api.HasValue, run("same")), 0);
  EXPECT_EQ(FloatsOf(RunFor(session, {"text", "list", "maybe"}, {text, list, NewFloats({1}, {4})}, "same")), Floats{4});
}

TEST_F(Runs, PassMaps) {
  const auto session = Load("maps.onnx");
  EXPECT_EQ(Spelled(Make(api.SessionGetInputTypeInfo, session, 0)), "map(8,1)");
  EXPECT_EQ(Spelled(Make(api.SessionGetOutputTypeInfo, session, 0)), "sequence(map(7,1))");
  const auto maps = RunFor(session, {"x"}, {NewContainer(ONNX_TYPE_MAP, {NewTexts({"b"}), NewFloats({1}, {5})})});
  ASSERT_EQ(Get(api.GetValueCount, maps), 1U);
  const auto map = Make(api.GetValue, maps, 0, DefaultAllocator());
  EXPECT_EQ(IntegersOf(Make(api.GetValue, map, 0, DefaultAllocator())), (Sizes{3, 9}));
  EXPECT_EQ(FloatsOf(Make(api.GetValue, map, 1, DefaultAllocator())), (Floats{5, 0}));
}

// It is made before any of the library's static objects, and so would outlive them.
struct RunAtExit {
  ~RunAtExit() {
    if (env == nullptr) return;
    const auto session = Make(api.CreateSession, env, "affine.onnx", nullptr);
    const auto x = NewFloats({1, 2}, {1, 2});
    const auto y = Make(api.Run, session, nullptr, kX.data(), std::array{x.get()}.data(), 1, kY.data(), 1);
    if (FloatsOf(y) != Floats{3, 7}) std::abort();
  }

  Owned<OrtEnv> env;
} run_at_exit;

TEST(RunsDeathTest, GoOnWhileTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_with_work_left = [] {
    run_at_exit.env = Make(api.CreateEnv, ORT_LOGGING_LEVEL_WARNING, "tests");
    Make(api.CreateSession, run_at_exit.env, "affine.onnx", nullptr);
    std::exit(0);
  };
  EXPECT_EXIT(exit_with_work_left(), ::testing::ExitedWithCode(0), "");
}

TEST_F(Runs, GoSideBySide) {
  std::vector<std::jthread> threads;
  for (const float first : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([this, first] {
      const auto x = NewFloats({1, 2}, {first, 0});
      for (int run = 0; run < 200; ++run) EXPECT_EQ(FloatsOf(RunFor(session_, {"x"}, {x})), (Floats{2 * first + 1, 1}));
    });
  }
}

TEST_F(Runs, KeepTheirOptions) {
  const auto options = Make(api.CreateRunOptions);
  Ok(api.RunOptionsSetRunLogSeverityLevel(options, 3));
  Fails(api.RunOptionsSetRunLogSeverityLevel(options, 7), "from 0 to 4");
  Ok(api.RunOptionsSetRunLogVerbosityLevel(options, 2));
  Ok(api.RunOptionsSetRunTag(options, "tag"));
  Ok(api.AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "cpu:0"));
  EXPECT_EQ(Get(api.RunOptionsGetRunLogSeverityLevel, options), 3);
  EXPECT_EQ(Get(api.RunOptionsGetRunLogVerbosityLevel, options), 2);
  EXPECT_STREQ(Get(api.RunOptionsGetRunTag, options), "tag");
  EXPECT_STREQ(api.GetRunConfigEntry(options, "memory.enable_memory_arena_shrinkage"), "cpu:0");
  Ok(api.RunOptionsSetTerminate(options));
  OrtValue* none = nullptr;
  Fails(api.Run(session_, options, kX.data(), inputs_.data(), 1, kY.data(), 1, &none), "cancelled", ORT_FAIL);
  Ok(api.RunOptionsUnsetTerminate(options));
  EXPECT_EQ(FloatsOf(Make(api.Run, session_, options, kX.data(), inputs_.data(), 1, kY.data(), 1)), (Floats{3, 7}));
}

struct Pending {
  static void Finish(void* argument, OrtValue** outputs, size_t count, OrtStatus* status) {
    auto& self = *static_cast<Pending*>(argument);
    EXPECT_EQ(outputs, status == nullptr ? &self.output : nullptr);
    EXPECT_EQ(count, status == nullptr ? 1U : 0U);
    self.last_user_of.reset();
    std::promise<OrtStatus*>(std::move(self.promise)).set_value(status);
  }

  OrtStatus* Start(OrtSession* session, const OrtRunOptions* options, const OrtValue* x) {
    return api.RunAsync(session, options, kX.data(), &x, 1, kY.data(), 1, &output, Finish, this);
  }

  OrtValue* output = nullptr;
  Owned<OrtSession> last_user_of;
  std::promise<OrtStatus*> promise;
  std::future<OrtStatus*> status = promise.get_future();
};

TEST_F(Runs, AsynchronousOnesEndBeforeTheirSession) {
  std::array<Pending, 20> runs;
  for (Pending& run : runs) Ok(run.Start(session_, nullptr, NewFloats({1, 2}, {1, 2})));
  session_.reset();
  for (Pending& run : runs) {
    ASSERT_EQ(run.status.wait_for(std::chrono::seconds(0)), std::future_status::ready);
    Ok(run.status.get());
    EXPECT_EQ(FloatsOf(Owned<OrtValue>(run.output)), (Floats{3, 7}));
  }
}

TEST_F(Runs, AnAsynchronousOneIsCancelledAndMayReleaseItsSession) {
  Fails(api.RunAsync(session_, nullptr, kX.data(), inputs_.data(), 1, kY.data(), 1, Unused<OrtValue*>(), nullptr,
                     nullptr),
        "callback");
  const auto options = Make(api.CreateRunOptions);
  Pending run{.last_user_of = Load("endless.onnx")};
  Ok(run.Start(run.last_user_of, options, x_));
  EXPECT_EQ(run.status.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  Ok(api.RunOptionsSetTerminate(options));
  Fails(run.status.get(), "cancelled", ORT_FAIL);
}

TEST_F(Runs, BindOneValueAsInputAndOutput) {
  const auto binding = Make(api.CreateIoBinding, session_);
  Ok(api.BindInput(binding, "x", x_));
  Ok(api.BindOutputToDevice(binding, "y", Get(api.GetTensorMemoryInfo, x_)));
  Ok(api.BindOutputToDevice(binding, "scaled", Get(api.GetTensorMemoryInfo, x_)));
  Ok(api.BindOutput(binding, "y", x_));
  Ok(api.SynchronizeBoundInputs(binding));
  Ok(api.RunWithBinding(session_, nullptr, binding));
  const std::vector<Owned<OrtValue>> first = BoundValues(binding);
  Ok(api.RunWithBinding(session_, nullptr, binding));
  Ok(api.SynchronizeBoundOutputs(binding));
  EXPECT_EQ(FloatsOf(x_), (Floats{7, 22}));
  EXPECT_EQ(FloatsOf(first.at(0)), (Floats{7, 22}));
  EXPECT_EQ(FloatsOf(first.at(1)), (Floats{6, 21}));

  // A result of another shape takes a new tensor.
  Ok(api.BindInput(binding, "x", NewFloats({2, 2}, {1, 1, 2, 2})));
  Ok(api.BindOutputToDevice(binding, "y", Get(api.GetTensorMemoryInfo, x_)));
  Ok(api.RunWithBinding(session_, nullptr, binding));
  EXPECT_EQ(FloatsOf(BoundValues(binding).at(1)), (Floats{2, 3, 4, 6}));
  EXPECT_EQ(FloatsOf(first.at(1)), (Floats{6, 21}));

  char* names = nullptr;
  size_t* sizes = nullptr;
  ASSERT_EQ(Get(api.GetBoundOutputNames, binding, DefaultAllocator(), &names, &sizes), 2U);
  EXPECT_EQ((Texts{{names, sizes[0]}, {names + sizes[0], sizes[1]}}), (Texts{"y", "scaled"}));
  for (void* list : std::array<void*, 2>{names, sizes}) Ok(api.AllocatorFree(DefaultAllocator(), list));

  Fails(api.BindInput(binding, "z", x_), "no input \"z\"");
  const auto card = Make(api.CreateMemoryInfo, "Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  Fails(api.BindOutputToDevice(binding, "y", card), "does not run on GPU 0");
  api.ClearBoundInputs(binding);
  Fails(api.RunWithBinding(session_, nullptr, binding), "\"x\" is missing");
  api.ClearBoundOutputs(binding);
  EXPECT_EQ(Get(api.GetBoundOutputNames, binding, DefaultAllocator(), &names, &sizes), 0U);
  EXPECT_TRUE(names == nullptr && sizes == nullptr && BoundValues(binding).empty());
}

using Providers = ClientTest;

TEST_F(Providers, KeepTheOptionsOfCuda) {
  const auto cuda = Make(api.CreateCUDAProviderOptions);
  const auto update = [&](const char* key, const char* value) {
    return api.UpdateCUDAProviderOptions(cuda, &key, &value, 1);
  };
  Ok(api.UpdateCUDAProviderOptionsWithValue(cuda, "user_compute_stream", reinterpret_cast<void*>(2)));
  Ok(update("gpu_mem_limit", "1000"));
  Fails(update("device_id", "first"), "whole number");
  Fails(update("color", "green"), "no option \"color\"");
  Fails(api.UpdateCUDAProviderOptionsWithValue(cuda, "color", nullptr), "no pointer");
  EXPECT_EQ(Get(api.GetCUDAProviderOptionsByName, cuda, "user_compute_stream"), reinterpret_cast<void*>(2));
  EXPECT_EQ(Taken(Get(api.GetCUDAProviderOptionsAsString, cuda, DefaultAllocator())),
            "device_id=0;gpu_mem_limit=1000;user_compute_stream=2");

  const auto arena = Make(api.CreateArenaCfg, 0, -1, -1, -1);
  Ok(api.UpdateCUDAProviderOptionsWithValue(cuda, "default_memory_arena_cfg", arena));
  EXPECT_EQ(Get(api.GetCUDAProviderOptionsByName, cuda, "default_memory_arena_cfg"), arena.get());

  char** names = nullptr;
  const int count = Get(api.GetAvailableProviders, &names);
  EXPECT_STREQ(names[count - 1], "CPUExecutionProvider");
  OrtStatus* appended = api.SessionOptionsAppendExecutionProvider_CUDA_V2(Make(api.CreateSessionOptions), cuda);
  EXPECT_EQ(appended == nullptr, count == 2);
  api.ReleaseStatus(appended);
  Ok(api.ReleaseAvailableProviders(names, count));
  Ok(api.SessionOptionsAppendExecutionProvider(options_, "CPU", nullptr, nullptr, 0));
  Fails(api.SetCurrentGpuDeviceId(77), "", ORT_NOT_IMPLEMENTED);
}

TEST_F(Providers, AreChosenByDeviceOrByPolicy) {
  const auto memory_of_session = [&] {
    const auto session = Load("affine.onnx");
    const OrtMemoryInfo* memory = nullptr;
    Ok(api.SessionGetMemoryInfoForInputs(session, &memory, 1));
    return std::string(Get(api.MemoryInfoGetName, memory));
  };
  const OrtEpDevice* const* devices = nullptr;
  const size_t count = Get(api.GetEpDevices, env_, &devices);
  ASSERT_GE(count, HasEmulatedGpu() ? 2U : 1U);
  for (size_t index = 0; index < count; ++index) {
    const bool is_cpu = index == 0;
    const OrtHardwareDevice* hardware = api.EpDevice_Device(devices[index]);
    EXPECT_STREQ(api.EpDevice_EpName(devices[index]), is_cpu ? "CPUExecutionProvider" : "CUDAExecutionProvider");
    EXPECT_STREQ(api.EpDevice_EpVendor(devices[index]), "ortlite");
    EXPECT_EQ(api.EpDevice_MemoryInfo(devices[index], OrtDeviceMemoryType_DEFAULT) == nullptr, is_cpu);
    EXPECT_EQ(api.HardwareDevice_Type(hardware), is_cpu ? OrtHardwareDeviceType_CPU : OrtHardwareDeviceType_GPU);
    EXPECT_STREQ(api.HardwareDevice_Vendor(hardware), is_cpu ? "" : "NVIDIA");
    EXPECT_EQ(api.HardwareDevice_VendorId(hardware), is_cpu ? 0 : 0x10DEU);
    EXPECT_EQ(api.HardwareDevice_DeviceId(hardware), 0U);
    for (const auto* pairs : {api.EpDevice_EpMetadata(devices[index]), api.EpDevice_EpOptions(devices[index]),
                              api.HardwareDevice_Metadata(hardware)}) {
      EXPECT_NE(pairs, nullptr);
    }

    options_ = Make(api.CreateSessionOptions);
    Ok(api.SessionOptionsSetEpSelectionPolicy(options_, OrtExecutionProviderDevicePolicy_PREFER_GPU));
    EXPECT_EQ(memory_of_session(), count == 2 ? "Cuda" : "Cpu");
    Ok(api.SessionOptionsAppendExecutionProvider_V2(options_, env_, devices + index, 1, nullptr, nullptr, 0));
    Ok(api.SessionOptionsSetEpSelectionPolicy(options_, OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE));
    EXPECT_EQ(memory_of_session(), is_cpu ? "Cpu" : "Cuda");
  }
  Fails(api.SessionOptionsAppendExecutionProvider_V2(options_, env_, devices, 0, nullptr, nullptr, 0), "one device");
  Fails(api.SessionOptionsSetEpSelectionPolicy(options_, static_cast<OrtExecutionProviderDevicePolicy>(7)), "policy 7");

  // Rust's binding sets this one for every session.
  options_ = Make(api.CreateSessionOptions);
  Ok(api.SessionOptionsSetEpSelectionPolicy(options_, OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY));
  EXPECT_EQ(memory_of_session(), "Cpu");
  const auto session = Load("affine.onnx");
  std::array answers = {devices[0], devices[0]};
  Ok(api.SessionGetEpDeviceForInputs(session, answers.data(), 1));
  Ok(api.SessionGetEpDeviceForOutputs(session, answers.data(), 2));
  EXPECT_EQ(answers, decltype(answers){});
  Ok(api.SetEpDynamicOptions(session, std::array{"ep.dynamic.workload_type"}.data(), std::array{"Efficient"}.data(),
                             1));
  Ok(api.AddSessionConfigEntry(options_, "session.disable_cpu_ep_fallback", "1"));
  Fails(TryToLoad("affine.onnx"), "would run on the CPU", ORT_FAIL);
}

TEST_F(Providers, CudaKeepsBoundValuesOnItsDevice) {
  if (!HasEmulatedGpu()) GTEST_SKIP() << "the emulator is not built";
  Ok(api.SetCurrentGpuDeviceId(Get(api.GetCurrentGpuDeviceId)));
  OrtCUDAProviderOptions cuda;
  cuda.device_id = 1;
  Ok(api.SessionOptionsAppendExecutionProvider_CUDA(options_, &cuda));
  Ok(api.AddSessionConfigEntry(options_, "session.disable_cpu_ep_fallback", "1"));
  const auto session = Load("affine.onnx");
  const auto x = NewFloats({1, 2}, {1, 2});
  EXPECT_EQ(FloatsOf(RunFor(session, {"x"}, {x})), (Floats{3, 7}));

  const OrtMemoryInfo* card = nullptr;
  Ok(api.SessionGetMemoryInfoForInputs(session, &card, 1));
  EXPECT_EQ(Get(api.MemoryInfoGetId, card), 1);
  const auto allocator = Make(api.CreateAllocator, session, card);
  const auto copy = [&](const OrtValue* from, OrtValue* to) { Ok(api.CopyTensors(env_, &from, &to, nullptr, 1)); };
  void* data = Get(api.AllocatorAlloc, allocator, 8);
  const auto state = Make(api.CreateTensorWithDataAsOrtValue, card, data, 8, Sizes{1, 2}.data(), 2, kFloat);
  copy(x, state);
  const auto binding = Make(api.CreateIoBinding, session);
  Ok(api.BindInput(binding, "x", state));
  Ok(api.BindOutputToDevice(binding, "y", card));
  Ok(api.BindOutputToDevice(binding, "scaled", Get(api.GetTensorMemoryInfo, x)));
  Ok(api.SynchronizeBoundInputs(binding));
  Ok(api.RunWithBinding(session, nullptr, binding));
  const std::vector<Owned<OrtValue>> results = BoundValues(binding);
  EXPECT_STREQ(Get(api.MemoryInfoGetName, Get(api.GetTensorMemoryInfo, results[0])), "Cuda");
  EXPECT_EQ(FloatsOf(results[1]), (Floats{2, 6}));

  const auto next = Make(api.CreateTensorAsOrtValue, allocator, Sizes{1, 2}.data(), 2, kFloat);
  Ok(api.BindInput(binding, "x", results[0]));
  Ok(api.BindOutput(binding, "y", next));
  Ok(api.RunWithBinding(session, nullptr, binding));
  Ok(api.BindInput(binding, "x", next));
  Ok(api.RunWithBinding(session, nullptr, binding));
  copy(next, x);
  EXPECT_EQ(FloatsOf(x), (Floats{15, 67}));
  Ok(api.AllocatorFree(allocator, data));
}

TEST_F(Providers, CudaCopiesAHostValueWhenItIsBoundUnlessItGivesASize) {
  const auto y_after_changes = [&] {
    const auto session = Load("repeated.onnx");
    const auto x = NewFloats({2}, {1, 2});
    int64_t times = 1;
    const OrtMemoryInfo* host = Get(api.GetTensorMemoryInfo, x);
    const auto binding = Make(api.CreateIoBinding, session);
    Ok(api.BindInput(binding, "x", x));
    Ok(api.BindInput(binding, "times",
                     Make(api.CreateTensorWithDataAsOrtValue, host, &times, sizeof(times), Sizes{1}.data(), 1,
                          ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64)));
    Ok(api.BindOutputToDevice(binding, "y", host));
    *static_cast<float*>(Get(api.GetTensorMutableData, x)) = 5;
    times = 2;
    Ok(api.RunWithBinding(session, nullptr, binding));
    return FloatsOf(BoundValues(binding).at(0));
  };
  EXPECT_EQ(y_after_changes(), (Floats{5, 2, 5, 2}));
  if (!HasEmulatedGpu()) GTEST_SKIP() << "the emulator is not built";
  const OrtCUDAProviderOptions cuda;
  Ok(api.SessionOptionsAppendExecutionProvider_CUDA(options_, &cuda));
  EXPECT_EQ(y_after_changes(), (Floats{1, 2, 1, 2}));
}

}  // namespace

}  // namespace ortlite::testing
