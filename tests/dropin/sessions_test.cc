// Environments, options, and making and describing sessions.
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/dropin/client.h"

namespace ortlite::testing {
namespace {

std::string ContentOf(const std::string& path) { return (std::stringstream() << std::ifstream(path).rdbuf()).str(); }

void Collect(void* lines, OrtLoggingLevel level, const char* /*category*/, const char* id, const char* /*place*/,
             const char* message) {
  if (level == ORT_LOGGING_LEVEL_WARNING) static_cast<Texts*>(lines)->push_back(std::string(id) + ": " + message);
}

Texts WarningsOfLoading(const OrtEnv* env, const OrtSessionOptions* options, Texts& lines) {
  Make(api.CreateSession, env, "future.onnx", options);
  for (std::string& line : lines) line.resize(line.find(" 999"));
  return std::exchange(lines, {});
}

TEST(Environment, IsOneAndLogs) {
  Texts lines;
  const auto env = Make(api.CreateEnvWithCustomLogger, Collect, &lines, ORT_LOGGING_LEVEL_WARNING, "first");
  EXPECT_EQ(Make(api.CreateEnv, ORT_LOGGING_LEVEL_FATAL, "ignored").get(), env.get());
  Ok(api.EnableTelemetryEvents(env));
  Ok(api.DisableTelemetryEvents(env));
  Ok(api.SetLanguageProjection(env, ORT_PROJECTION_JAVA));
  EXPECT_EQ(WarningsOfLoading(env, nullptr, lines), Texts{"first: the model uses opset"});
  Ok(api.UpdateEnvWithCustomLogLevel(env, ORT_LOGGING_LEVEL_ERROR));
  Fails(api.UpdateEnvWithCustomLogLevel(env, static_cast<OrtLoggingLevel>(5)), "from 0 to 4");
  EXPECT_EQ(WarningsOfLoading(env, nullptr, lines), Texts());

  Texts own;
  const auto options = Make(api.CreateSessionOptions);
  Ok(api.SetSessionLogId(options, "own"));
  Ok(api.SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
  Fails(api.SetSessionLogSeverityLevel(options, 9), "from 0 to 4");
  Ok(api.SetUserLoggingFunction(options, Collect, &own));
  EXPECT_EQ(WarningsOfLoading(env, Make(api.CloneSessionOptions, options), own), Texts{"own: the model uses opset"});
}

TEST(Environment, HasThreadsForSessionsWithoutTheirOwn) {
  const auto threading = Make(api.CreateThreadingOptions);
  Ok(api.SetGlobalIntraOpNumThreads(threading, 2));
  Ok(api.SetGlobalInterOpNumThreads(threading, 2));
  Ok(api.SetGlobalIntraOpThreadAffinity(threading, "1"));
  Ok(api.SetGlobalCustomCreateThreadFn(threading, nullptr));
  Ok(api.SetGlobalCustomThreadCreationOptions(threading, nullptr));
  Ok(api.SetGlobalCustomJoinThreadFn(threading, nullptr));
  Ok(api.SetGlobalSpinControl(threading, 0));
  Fails(api.SetGlobalSpinControl(threading, 2), "0 or 1");
  const auto options = Make(api.CreateSessionOptions);
  Ok(api.DisablePerSessionThreads(options));
  Texts lines;
  constexpr auto kLevel = ORT_LOGGING_LEVEL_WARNING;
  Make(api.CreateSession, Make(api.CreateEnvWithGlobalThreadPools, kLevel, "a", threading), "affine.onnx", options);
  EXPECT_EQ(WarningsOfLoading(
                Make(api.CreateEnvWithCustomLoggerAndGlobalThreadPools, Collect, &lines, kLevel, "b", threading),
                options, lines),
            Texts{"b: the model uses opset"});
  const OrtEnvCreationOptions all = {ORT_API_VERSION, kLevel, "c", Collect, &lines, threading, nullptr};
  EXPECT_EQ(WarningsOfLoading(Make(api.CreateEnvWithOptions, &all), options, lines), Texts{"c: the model uses opset"});
  Fails(api.CreateSession(Make(api.CreateEnv, kLevel, "d"), "affine.onnx", options, Unused<OrtSession*>()), "global");
}

TEST(Environment, WarnsThatDenormalsStay) {
  const auto threading = Make(api.CreateThreadingOptions);
  Ok(api.SetGlobalDenormalAsZero(threading));
  Texts lines;
  const auto env = Make(api.CreateEnvWithCustomLoggerAndGlobalThreadPools, Collect, &lines, ORT_LOGGING_LEVEL_WARNING,
                        "a", threading);
  const auto options = Make(api.CreateSessionOptions);
  Ok(api.AddSessionConfigEntry(options, "session.set_denormal_as_zero", "1"));
  Make(api.CreateSession, env, "affine.onnx", options);
  const std::string end = " has no effect: ortlite flushes denormals only within products";
  EXPECT_EQ(lines, (Texts{"a: SetGlobalDenormalAsZero" + end, "a: session.set_denormal_as_zero" + end}));
}

using Sessions = ClientTest;

TEST_F(Sessions, SaveTheModelAsItWasLoaded) {
  Texts lines;
  Ok(api.SetUserLoggingFunction(options_, Collect, &lines));
  Ok(api.SetOptimizedModelFilePath(options_, "saved.onnx"));
  for (const char* model : {"affine.onnx", "saved.onnx"}) {
    Load(model);
    EXPECT_EQ(ContentOf("saved.onnx"), ContentOf("affine.onnx"));
  }
  const std::string bytes = ContentOf("scalar.onnx");
  Make(api.CreateSessionFromArray, env_, bytes.data(), bytes.size(), options_);
  EXPECT_EQ(lines, Texts());

  Load("external/model.onnx");
  EXPECT_EQ(ContentOf("saved.onnx"), bytes);
  for (const char* path : {"saved.ort", "absent/saved.onnx"}) {
    Ok(api.SetOptimizedModelFilePath(options_, path));
    Load("affine.onnx");
    EXPECT_FALSE(std::filesystem::exists(path));
  }
  ASSERT_EQ(lines.size(), 3U);
  for (const std::string& line : lines) EXPECT_NE(line.find("is not written"), std::string::npos);
}

TEST_F(Sessions, ShareRegisteredAllocators) {
  CountingAllocator own;
  Ok(api.RegisterAllocator(env_, &own));
  EXPECT_EQ(Get(api.GetSharedAllocator, env_, own.memory), &own);
  const auto arena = Make(api.CreateArenaCfgV2, std::array{"max_mem"}.data(), std::array{size_t{0}}.data(), 1);
  Fails(api.CreateAndRegisterAllocator(env_, own.memory, arena), "registered already");
  Ok(api.UnregisterAllocator(env_, own.memory));
  Fails(api.UnregisterAllocator(env_, own.memory), "no allocator");
  Ok(api.CreateAndRegisterAllocator(env_, own.memory, Make(api.CreateArenaCfg, 0, -1, -1, -1)));
  Ok(api.UnregisterAllocator(env_, own.memory));
  Ok(api.CreateAndRegisterAllocatorV2(env_, "CPUExecutionProvider", own.memory, arena, nullptr, nullptr, 0));
  EXPECT_NE(Get(api.GetSharedAllocator, env_, own.memory), &own);

  const auto session = Load("affine.onnx");
  const auto allocator = Make(api.CreateAllocator, session, own.memory);
  EXPECT_EQ(ShapeOf(Make(api.CreateTensorAsOrtValue, allocator, Sizes{3}.data(), 1, kFloat)), Sizes{3});
  const auto card = Make(api.CreateMemoryInfo, "Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  Fails(api.CreateAllocator(session, card, Unused<OrtAllocator*>()), "does not run on");
  EXPECT_EQ(Get(api.GetSharedAllocator, env_, card), nullptr);
}

TEST_F(Sessions, TakeOptionsThatOnlyTune) {
  for (const auto set : {api.EnableMemPattern, api.DisableMemPattern, api.EnableCpuMemArena, api.DisableCpuMemArena}) {
    Ok(set(options_));
  }
  for (const auto set : {api.SetIntraOpNumThreads, api.SetInterOpNumThreads, api.SetSessionLogVerbosityLevel}) {
    Ok(set(options_, 2));
  }
  Ok(api.SessionOptionsSetCustomCreateThreadFn(options_, nullptr));
  Ok(api.SessionOptionsSetCustomThreadCreationOptions(options_, nullptr));
  Ok(api.SessionOptionsSetCustomJoinThreadFn(options_, nullptr));
  Ok(api.SetDeterministicCompute(options_, true));
  Ok(api.SetSessionExecutionMode(options_, ORT_PARALLEL));
  Ok(api.SetSessionGraphOptimizationLevel(options_, ORT_ENABLE_ALL));
  Ok(api.SetOptimizedModelFilePath(options_, ""));
  Ok(api.AddSessionConfigEntry(options_, "session.intra_op.allow_spinning", "0"));
  Fails(api.SetSessionExecutionMode(options_, static_cast<ExecutionMode>(2)), "no execution mode 2");
  Fails(api.SetSessionGraphOptimizationLevel(options_, static_cast<GraphOptimizationLevel>(4)), "level 4");
  EXPECT_EQ(FloatsOf(RunFor(Load("affine.onnx"), {"x"}, {NewFloats({1, 2}, {1, 2})})), (Floats{3, 7}));

  EXPECT_EQ(BufferedText(api.GetSessionConfigEntry, options_, "session.intra_op.allow_spinning"), "0");
  EXPECT_STREQ(api.GetKeyValue(Make(api.GetSessionOptionsConfigEntries, options_), "session.intra_op.allow_spinning"),
               "0");
  EXPECT_EQ(Get(api.HasSessionConfigEntry, options_, "other"), 0);
  Fails(api.GetSessionConfigEntry(options_, "other", nullptr, Unused<size_t>()), "no configuration entry");
  Fails(api.AddSessionConfigEntry(options_, "", "1"), "empty");
}

TEST_F(Sessions, RefuseOptionsThatTheyCannotHonor) {
  Fails(api.SessionOptionsAppendExecutionProvider(options_, "QNN", nullptr, nullptr, 0), "QNN", ORT_NOT_IMPLEMENTED);
  for (const char* key : {"optimization.enable_cast_chain_elimination", "optimization.enable_gelu_approximation"}) {
    Ok(api.AddSessionConfigEntry(options_, key, "1"));
    Fails(TryToLoad("affine.onnx"), key, ORT_NOT_IMPLEMENTED);
    Ok(api.AddSessionConfigEntry(options_, key, "0"));
  }
  Ok(api.SessionOptionsSetLoadCancellationFlag(options_, true));
  Fails(TryToLoad("affine.onnx"), "cancelled", ORT_MODEL_LOAD_CANCELED);
  Ok(api.SessionOptionsSetLoadCancellationFlag(options_, false));
  Ok(TryToLoad("affine.onnx"));
}

TEST_F(Sessions, TellBadFilesFromBadGraphs) {
  Fails(TryToLoad("absent.onnx"), "absent.onnx", ORT_NO_SUCHFILE);
  Fails(TryToLoad("cyclic.onnx"), "cycle", ORT_INVALID_GRAPH);
  Fails(TryToLoad("pair.onnx"), "test::Pair", ORT_NOT_IMPLEMENTED);
  Fails(api.CreateSessionFromArray(env_, "some text", 9, nullptr, Unused<OrtSession*>()), "", ORT_INVALID_PROTOBUF);
  Fails(api.CreateSessionFromArray(env_, nullptr, 9, nullptr, Unused<OrtSession*>()), "cannot be NULL");
}

TEST_F(Sessions, FindTheirWeightsElsewhere) {
  const auto result = [](OrtSession* session) { return FloatsOf(RunFor(session, {"x"}, {NewFloats({2}, {1, 1})})); };
  const std::string model = ContentOf("external/model.onnx");
  const auto container = Make(api.CreatePrepackedWeightsContainer);
  EXPECT_EQ(
      result(Make(api.CreateSessionWithPrepackedWeightsContainer, env_, "external/model.onnx", nullptr, container)),
      (Floats{2, 3}));
  Ok(api.AddSessionConfigEntry(options_, "session.model_external_initializers_file_folder_path", "external"));
  EXPECT_EQ(result(Make(api.CreateSessionFromArrayWithPrepackedWeightsContainer, env_, model.data(), model.size(),
                        options_, container)),
            (Floats{2, 3}));

  std::array<float, 2> weights = {4, 5};
  char* const content = reinterpret_cast<char*>(weights.data());
  const size_t size = sizeof(weights);
  options_ = Make(api.CreateSessionOptions);
  Ok(api.AddExternalInitializersFromFilesInMemory(options_, std::array{"weights"}.data(), &content, &size, 1));
  Fails(api.AddExternalInitializersFromFilesInMemory(options_, std::array{"weights"}.data(), &content, &size, 1),
        "twice");
  EXPECT_EQ(result(Make(api.CreateSessionFromArray, env_, model.data(), model.size(), options_)), (Floats{4, 5}));
  EXPECT_EQ(result(Load("external/model.onnx")), (Floats{4, 5}));

  options_ = Make(api.CreateSessionOptions);
  Ok(api.AddInitializer(options_, "scale", NewFloats({2}, {6, 7})));
  Fails(api.AddInitializer(options_, "scale", NewFloats({2}, {6, 7})), "twice");
  EXPECT_EQ(result(Load("external/model.onnx")), (Floats{6, 7}));
  options_ = Make(api.CreateSessionOptions);
  Ok(api.AddExternalInitializers(options_, std::array{"scale"}.data(), std::array{NewFloats({2}, {8, 9}).get()}.data(),
                                 1));
  EXPECT_EQ(result(Make(api.CreateSessionFromArray, env_, model.data(), model.size(), options_)), (Floats{8, 9}));
}

TEST_F(Sessions, DescribeTheirValues) {
  const auto session = Load("affine.onnx");
  OrtAllocator* allocator = DefaultAllocator();
  EXPECT_EQ((std::array{Get(api.SessionGetInputCount, session), Get(api.SessionGetOutputCount, session),
                        Get(api.SessionGetOverridableInitializerCount, session)}),
            (std::array<size_t, 3>{1, 2, 1}));
  EXPECT_EQ(Taken(Get(api.SessionGetInputName, session, 0, allocator)), "x");
  EXPECT_EQ(Taken(Get(api.SessionGetOutputName, session, 1, allocator)), "scaled");
  EXPECT_EQ(Taken(Get(api.SessionGetOverridableInitializerName, session, 0, allocator)), "bias");
  const auto input = Make(api.SessionGetInputTypeInfo, session, 0);
  EXPECT_EQ(Spelled(input), "1[batch,2]");
  EXPECT_EQ(Spelled(Make(api.SessionGetOverridableInitializerTypeInfo, session, 0)), "1[1]");
  // The model declares nothing of it.
  EXPECT_EQ(ShapeOf(Get(api.CastTypeInfoToTensorInfo, Make(api.SessionGetOutputTypeInfo, session, 1))), (Sizes{-1, 2}));
  const char* denotation = nullptr;
  EXPECT_EQ(Get(api.GetDenotationFromTypeInfo, input, &denotation), 6U);
  EXPECT_STREQ(denotation, "TENSOR");
  std::array<const OrtMemoryInfo*, 2> memories{};
  Ok(api.SessionGetMemoryInfoForInputs(session, memories.data(), 1));
  Ok(api.SessionGetMemoryInfoForOutputs(session, memories.data(), 2));
  EXPECT_STREQ(Get(api.MemoryInfoGetName, memories[1]), "Cpu");

  Fails(api.SessionGetMemoryInfoForOutputs(session, memories.data(), 1), "2 are needed");
  for (const auto name :
       {api.SessionGetInputName, api.SessionGetOutputName, api.SessionGetOverridableInitializerName}) {
    Fails(name(session, 2, allocator, Unused<char*>()), "2, but only");
  }
  for (const auto type :
       {api.SessionGetInputTypeInfo, api.SessionGetOutputTypeInfo, api.SessionGetOverridableInitializerTypeInfo}) {
    Fails(type(session, 2, Unused<OrtTypeInfo*>()), "2, but only");
  }
  const auto mixed = Load("mixed.onnx");
  EXPECT_EQ(Spelled(Make(api.SessionGetInputTypeInfo, mixed, 1)), "sequence(7[n])");
  EXPECT_EQ(Spelled(Make(api.SessionGetInputTypeInfo, mixed, 2)), "optional(1[1])");
}

// As onnxruntime-genai does.
TEST_F(Sessions, WriteANameIntoAnAllocatorThatOnlyAllocates) {
  struct IntoString : OrtAllocator {
    std::string text;
  } allocator{};
  allocator.Alloc = [](OrtAllocator* self, size_t bytes) -> void* {
    return static_cast<IntoString*>(self)->text.assign(bytes - 1, '?').data();
  };
  Get(api.SessionGetOutputName, Load("affine.onnx"), 1, &allocator);
  EXPECT_EQ(allocator.text, "scaled");
}

TEST_F(Sessions, OverrideFreeDimensions) {
  for (const auto& [override, key] : {std::pair(api.AddFreeDimensionOverride, "DATA_BATCH"),
                                      std::pair(api.AddFreeDimensionOverrideByName, "batch")}) {
    options_ = Make(api.CreateSessionOptions);
    Fails(override(options_, key, -1), "cannot be -1");
    Ok(override(options_, key, 5));
    const auto session = Load("affine.onnx");
    EXPECT_EQ(Spelled(Make(api.SessionGetInputTypeInfo, session, 0)), "1[5,2]");
    EXPECT_EQ(Spelled(Make(api.SessionGetOutputTypeInfo, session, 0)), "1[5,2]");
  }
}

TEST_F(Sessions, HaveMetadataThatOutlivesThem) {
  const auto metadata = Make(api.SessionGetModelMetadata, Load("affine.onnx"));
  OrtAllocator* allocator = DefaultAllocator();
  Texts texts;
  for (const auto entry : {api.ModelMetadataGetProducerName, api.ModelMetadataGetGraphName, api.ModelMetadataGetDomain,
                           api.ModelMetadataGetDescription, api.ModelMetadataGetGraphDescription}) {
    texts.push_back(Taken(Get(entry, metadata, allocator)));
  }
  EXPECT_EQ(texts, (Texts{"tests", "affine", "org.example", "of the model", "of the graph"}));
  EXPECT_EQ(Get(api.ModelMetadataGetVersion, metadata), 7);
  EXPECT_EQ(Taken(Get(api.ModelMetadataLookupCustomMetadataMap, metadata, allocator, "rate")), "16000");
  EXPECT_EQ(Get(api.ModelMetadataLookupCustomMetadataMap, metadata, allocator, "absent"), nullptr);
  char** keys = nullptr;
  ASSERT_EQ(Get(api.ModelMetadataGetCustomMetadataMapKeys, metadata, allocator, &keys), 2);
  EXPECT_EQ((Texts{Taken(keys[0]), Taken(keys[1])}), (Texts{"language", "rate"}));
  Ok(api.AllocatorFree(allocator, keys));

  CountingAllocator scarce;
  scarce.allowed = 2;
  Fails(api.ModelMetadataGetCustomMetadataMapKeys(metadata, &scarce, &keys, Unused<int64_t>()), "to give", ORT_FAIL);
}

// tests/python/test_drop_in.py reads the file of the session that is only released.
TEST_F(Sessions, Profile) {
  const auto x = NewFloats({1, 2}, {1, 2});
  Ok(api.EnableProfiling(options_, "ended"));
  const auto session = Load("affine.onnx");
  RunFor(session, {"x"}, {x});
  EXPECT_GT(Get(api.SessionGetProfilingStartTimeNs, session), 0U);
  EXPECT_NE(ContentOf(Taken(Get(api.SessionEndProfiling, session, DefaultAllocator()))).find("Mul"), std::string::npos);
  EXPECT_EQ(Taken(Get(api.SessionEndProfiling, session, DefaultAllocator())), "");

  Ok(api.EnableProfiling(options_, "released"));
  RunFor(Load("affine.onnx"), {"x"}, {x});
  Ok(api.EnableProfiling(options_, "later/profile"));
  const auto homeless = Load("affine.onnx");
  Fails(api.SessionEndProfiling(homeless, DefaultAllocator(), Unused<char*>()), "cannot create", ORT_NO_SUCHFILE);
  std::filesystem::create_directory("later");
  Ok(api.DisableProfiling(options_));
  EXPECT_EQ(Taken(Get(api.SessionEndProfiling, Load("affine.onnx"), DefaultAllocator())), "");
}

}  // namespace

}  // namespace ortlite::testing
