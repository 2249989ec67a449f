/* A client of onnxruntime.dll that passes wide paths. The models are those of tests/python/test_drop_in.py. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <windows.h>

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int uses_arena);

#define FOLDER L"模型 😀\\"

static const OrtApi* api;
static OrtEnv* env;
static OrtAllocator* allocator;

static void Check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "drop_in_client.c:%d: %s\n", line, text);
  exit(1);
}

/* With NULL for `text`, the call must succeed. */
static void Expect(OrtStatus* status, const char* text, int line) {
  const char* message = status != NULL ? api->GetErrorMessage(status) : "no error";
  Check(text == NULL ? status == NULL : status != NULL && strstr(message, text) != NULL, message, line);
  api->ReleaseStatus(status);
}

#define CHECK(condition) Check(condition, #condition, __LINE__)
#define OK(call) Expect(call, NULL, __LINE__)
#define FAILS(call, text) Expect(call, text, __LINE__)

static OrtSessionOptions* NewOptions(void) {
  OrtSessionOptions* options;
  OK(api->CreateSessionOptions(&options));
  OK(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
  return options;
}

/* It releases the options. */
static OrtSession* Open(const wchar_t* path, OrtSessionOptions* options) {
  OrtSession* session;
  OK(api->CreateSession(env, path, options, &session));
  api->ReleaseSessionOptions(options);
  return session;
}

/* The second element of y for x = [1, 2] or [[1, 2]]. */
static float Run(OrtSession* session, size_t rank) {
  const int64_t shape[] = {1, 2};
  const char *input = "x", *output = "y";
  OrtValue *x, *y = NULL;
  float* values;
  OK(api->CreateTensorAsOrtValue(allocator, shape + 2 - rank, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  OK(api->GetTensorMutableData(x, (void**)&values));
  values[0] = 1;
  values[1] = 2;
  OK(api->Run(session, NULL, &input, (const OrtValue* const*)&x, 1, &output, 1, &y));
  OK(api->GetTensorMutableData(y, (void**)&values));
  const float result = values[1];
  api->ReleaseValue(x);
  api->ReleaseValue(y);
  return result;
}

static float RunOnce(OrtSession* session, size_t rank) {
  const float result = Run(session, rank);
  api->ReleaseSession(session);
  return result;
}

static void TestModels(void) {
  OrtSession* session;
  CHECK(RunOnce(Open(FOLDER L"external/βάρη.onnx", NULL), 1) == 6);
  FAILS(api->CreateSession(env, FOLDER L"absent.onnx", NULL, &session), "模型 😀\\absent.onnx");
  FAILS(api->CreateSession(env, L"half\xd800.onnx", NULL, &session), "not valid UTF-16");
  FAILS(api->CreateSession(env, NULL, NULL, &session), "argument 2 of CreateSession is NULL");

  OrtPrepackedWeightsContainer* container;
  OK(api->CreatePrepackedWeightsContainer(&container));
  OK(api->CreateSessionWithPrepackedWeightsContainer(env, FOLDER L"affine.onnx", NULL, container, &session));
  CHECK(RunOnce(session, 2) == 7);
  api->ReleasePrepackedWeightsContainer(container);

  float weights[] = {4, 5};
  const wchar_t* name = L"weights";
  char* content = (char*)weights;
  const size_t bytes = sizeof(weights);
  OrtSessionOptions* options = NewOptions();
  OK(api->AddExternalInitializersFromFilesInMemory(options, &name, &content, &bytes, 1));
  CHECK(RunOnce(Open(FOLDER L"external\\βάρη.onnx", options), 1) == 10);
}

/* The copy is replaced while a session of it lives. */
static void TestWrittenFiles(void) {
  OrtSessionOptions* options = NewOptions();
  OK(api->SetOptimizedModelFilePath(options, FOLDER L"копия.onnx"));
  api->ReleaseSession(Open(FOLDER L"scalar.onnx", options));
  OrtSession* of_copy = Open(FOLDER L"копия.onnx", NULL);

  char* path;
  options = NewOptions();
  OK(api->SetOptimizedModelFilePath(options, FOLDER L"копия.onnx"));
  OK(api->EnableProfiling(options, FOLDER L"профиль"));
  OrtSession* session = Open(FOLDER L"affine.onnx", options);
  CHECK(Run(session, 2) == 7);
  OK(api->SessionEndProfiling(session, allocator, &path));
  CHECK(strstr(path, "模型 😀\\профиль_") == path);
  OK(api->AllocatorFree(allocator, path));
  api->ReleaseSession(session);
  api->ReleaseSession(of_copy);
}

static void TestLibraries(void) {
  void* library;
  OrtSessionOptions* options = NewOptions();
  FAILS(api->RegisterCustomOpsUsingFunction(options, "RegisterCustomOps"), "no function");
  FAILS(api->RegisterCustomOpsLibrary_V2(options, FOLDER L"pair.onnx"), "not a shared library");
  FAILS(api->RegisterCustomOpsLibrary_V2(options, L"absent.dll"), "not found");
  OK(api->RegisterCustomOpsLibrary(options, "模型 😀/pair.dll", &library));
  CHECK(RunOnce(Open(FOLDER L"pair.onnx", options), 1) == 2);
  CHECK(FreeLibrary(library));

  options = NewOptions();
  OK(api->RegisterCustomOpsLibrary_V2(options, FOLDER L"pair.dll"));
  CHECK(RunOnce(Open(FOLDER L"pair.onnx", options), 1) == 2);

  options = NewOptions();
  OK(api->RegisterCustomOpsUsingFunction(options, "RegisterCustomOps"));
  CHECK(RunOnce(Open(FOLDER L"pair.onnx", options), 1) == 2);
}

static char logged_place[100];

static void ORT_API_CALL Log(void* data, OrtLoggingLevel level, const char* category, const char* id, const char* place,
                             const char* message) {
  (void)data, (void)level, (void)category, (void)id, (void)message;
  snprintf(logged_place, sizeof(logged_place), "%s", place);
}

static const char* ORT_API_CALL NameOf(const OrtCustomOp* op) { return (void)op, "Pair"; }
static size_t ORT_API_CALL Two(const OrtCustomOp* op) { return (void)op, 2; }
static size_t ORT_API_CALL One(const OrtCustomOp* op) { return (void)op, 1; }

static ONNXTensorElementDataType ORT_API_CALL TypeOf(const OrtCustomOp* op, size_t index) {
  return (void)op, (void)index, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtStatus* ORT_API_CALL LogAndFail(const OrtCustomOp* op, const OrtApi* table, const OrtKernelInfo* info,
                                          void** kernel) {
  const OrtLogger* logger;
  (void)op, (void)kernel;
  OK(table->KernelInfo_GetLogger(info, &logger));
  OK(table->Logger_LogMessage(logger, ORT_LOGGING_LEVEL_ERROR, "text", L"файл.cc", 3, "F"));
  return table->CreateStatus(ORT_FAIL, "it has logged");
}

static OrtStatus* ORT_API_CALL Compute(void* kernel, OrtKernelContext* context) {
  return (void)kernel, (void)context, NULL;
}

static void ORT_API_CALL Destroy(void* kernel) { (void)kernel; }

/* Only an operator has a logger. */
static void TestLog(void) {
  const OrtCustomOp op = {.version = ORT_API_VERSION,
                          .GetName = NameOf,
                          .GetInputTypeCount = Two,
                          .GetOutputTypeCount = One,
                          .GetInputType = TypeOf,
                          .GetOutputType = TypeOf,
                          .CreateKernelV2 = LogAndFail,
                          .KernelComputeV2 = Compute,
                          .KernelDestroy = Destroy};
  OrtCustomOpDomain* domain;
  OrtSession* session;
  OrtSessionOptions* options = NewOptions();
  OK(api->CreateCustomOpDomain("test", &domain));
  OK(api->CustomOpDomain_Add(domain, &op));
  OK(api->AddCustomOpDomain(options, domain));
  OK(api->SetUserLoggingFunction(options, Log, NULL));
  FAILS(api->CreateSession(env, FOLDER L"pair.onnx", options, &session), "it has logged");
  CHECK(strcmp(logged_place, "файл.cc:3 F") == 0);
  api->ReleaseSessionOptions(options);
  api->ReleaseCustomOpDomain(domain);
}

int main(void) {
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OK(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "tests", &env));
  OK(api->GetAllocatorWithDefaultOptions(&allocator));
  TestModels();
  TestWrittenFiles();
  TestLibraries();
  TestLog();
  api->ReleaseEnv(env);
  puts("done");
  return 0;
}
