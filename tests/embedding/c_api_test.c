/* The C API, from C99. tests/python/test_c_api.py writes the models, and names the plug-in. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/embedding/checks.h"

static void ExpectAffine(OrtliteSession* session) {
  OrtliteValue* values[] = {Row(1, 2), NULL};
  OK(OrtliteSessionRun(session, NULL, NULL, values, 1, NULL, values + 1, 1));
  OrtliteSessionRelease(session);
  CHECK(Holds(values[1], 3, 7));
  ReleaseAll(values, 2);
}

static void TestFacts(void) {
  CHECK(strchr(OrtliteVersion(), '.') != NULL);
  CHECK(strcmp(OrtliteLastError(), "") == 0);
  CHECK(OrtliteDeviceAvailable(ORTLITE_CPU) == 1 && OrtliteDeviceAvailable(77) == 0);
  CHECK(strcmp(OrtliteDTypeName(ORTLITE_BFLOAT16), "bfloat16") == 0);
  CHECK(strcmp(OrtliteDTypeName(256 + ORTLITE_FLOAT32), "undefined") == 0);
  CHECK(OrtliteDTypeBits(ORTLITE_INT4) == 4 && OrtliteDTypeBits(-1) == 0);
  CHECK(OrtliteDTypeBits(ORTLITE_STRING) == 8 * sizeof(OrtliteString));
}

static void TestTensors(void) {
  float own[] = {1, 2, 3};
  const int64_t negative[] = {-2}, overflowing[] = {INT64_MAX, 4}, huge[] = {(int64_t)1 << 50};
  const OrtliteString lost = {NULL, 3};
  OrtliteValue* values[] = {Make(ORTLITE_FLOAT32, kTwo, 1, own, 8), Make(ORTLITE_FLOAT32, NULL, 0, NULL, 0), NULL,
                            NULL};
  OK(OrtliteTensorBorrow(ORTLITE_FLOAT32, kTwo, 1, own, 8, ORTLITE_CPU, &values[2]));
  OK(OrtliteTensorBorrow(ORTLITE_FLOAT32, kTwo, 1, own, 8, ORTLITE_CUDA, &values[3]));
  own[0] = 9;
  CHECK(Holds(values[0], 1, 2) && Holds(values[1], 0, 0) && Holds(values[2], 9, 2));
  CHECK(View(values[1]).rank == 0 && View(values[2]).shape[0] == 2);
  CHECK(View(values[3]).device == ORTLITE_CUDA && View(values[3]).data == own);

  OrtliteValue* value = values[0];
  FAILS(OrtliteTensorCreate(ORTLITE_FLOAT32, kTwo, 1, own, 12, &value), ORTLITE_INVALID, "takes 8 bytes, but 12");
  CHECK(value == NULL);
  FAILS(OrtliteTensorCreate(ORTLITE_UNDEFINED, kTwo, 1, NULL, 0, &value), ORTLITE_INVALID, "element type");
  FAILS(OrtliteTensorCreate(257, kTwo, 1, NULL, 0, &value), ORTLITE_UNSUPPORTED, "257");
  FAILS(OrtliteTensorCreate(ORTLITE_INT8, negative, 1, NULL, 0, &value), ORTLITE_INVALID, "-2");
  CHECK(OrtliteTensorCreate(ORTLITE_INT8, overflowing, 2, NULL, 0, &value) != ORTLITE_OK);
  CHECK(OrtliteTensorCreate(ORTLITE_INT8, huge, 1, NULL, 0, &value) == ORTLITE_OUT_OF_MEMORY);
  REFUSES_NULL(OrtliteTensorCreate(ORTLITE_STRING, kOne, 1, &lost, sizeof(lost), &value));
  FAILS(OrtliteTensorBorrow(ORTLITE_STRING, kOne, 1, &lost, sizeof(lost), 0, &value), ORTLITE_INVALID, "borrowed");
  FAILS(OrtliteTensorBorrow(ORTLITE_FLOAT32, kOne, 1, (char*)own + 1, 4, 0, &value), ORTLITE_INVALID, "multiple of 4");
  FAILS(OrtliteTensorBorrow(ORTLITE_FLOAT32, kOne, 1, own, 4, 5, &value), ORTLITE_INVALID, "the device is 5");
  ReleaseAll(values, 4);
}

static void TestDescription(void) {
  OrtliteModel* model;
  const OrtliteModelInfo* info;
  int64_t bytes;
  OK(OrtliteModelLoad("affine.onnx", NULL, &model));
  OK(OrtliteModelDescribe(model, &info));
  CHECK(info->input_count == 2 && info->output_count == 1 && strcmp(info->outputs[0]->name, "y") == 0);
  const OrtliteValueInfo *x = info->inputs[0], *bias = info->inputs[1];
  CHECK(strcmp(x->name, "x") == 0 && x->kind == ORTLITE_TENSOR && x->dtype == ORTLITE_FLOAT32 && !x->has_default);
  CHECK(x->rank == 2 && x->shape[0] == -1 && x->shape[1] == 2 && strcmp(x->dimension_names[0], "batch") == 0);
  CHECK(bias->has_default && !bias->optional && bias->rank == -1);
  CHECK(info->metadata_count == 1 && strcmp(info->metadata_keys[0].data, "author") == 0);
  CHECK(info->metadata_values[0].size == 3 && memcmp(info->metadata_values[0].data, "a\0b", 4) == 0);
  CHECK(info->opset_count == 1 && strcmp(info->opset_domains[0], "") == 0 && info->opset_versions[0] == 21);
  CHECK(info->external_file_count == 1 && strcmp(info->external_files[0], "data") == 0);
  CHECK(info->ir_version == 10 && info->version == 7);
  CHECK(strcmp(info->producer, "tests") == 0 && strcmp(info->graph_name, "test") == 0);
  OK(OrtliteModelWeightBytes(model, &bytes));
  CHECK(bytes >= 12);
  OrtliteModelRelease(model);
  FAILS(OrtliteModelLoad("missing.onnx", NULL, &model), ORTLITE_IO, "missing.onnx");
  CHECK(model == NULL);
}

static size_t ReadFile(const char* path, char* bytes, size_t room) {
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  const size_t size = fread(bytes, 1, room, file);
  fclose(file);
  return size;
}

static void TestFromBytes(void) {
  char bytes[1000], data[1000];
  const size_t size = ReadFile("affine.onnx", bytes, 1000), data_size = ReadFile("data", data, 1000);
  OrtliteModel* model;
  CHECK(OrtliteModelFromBytes(bytes, size, NULL, &model) != ORTLITE_OK && strstr(OrtliteLastError(), "data") != NULL);
  CHECK(OrtliteModelFromBytes(bytes, size / 2, NULL, &model) == ORTLITE_INVALID);
  for (int from_folder = 0; from_folder < 2; ++from_folder) {
    OrtliteModelOptions* options;
    OrtliteSession* session;
    OK(OrtliteModelOptionsCreate(&options));
    OK(from_folder ? OrtliteModelOptionsSetExternalFolder(options, ".")
                   : OrtliteModelOptionsAddExternalBuffer(options, "data", data, data_size));
    FAILS(OrtliteModelLoad("affine.onnx", options, &model), ORTLITE_INVALID, "OrtliteModelFromBytes");
    OK(OrtliteModelFromBytes(bytes, size, options, &model));
    OrtliteModelOptionsRelease(options);
    memset(data, 0, sizeof(data));
    OK(OrtliteSessionCreate(model, NULL, &session));
    ExpectAffine(session);
    OrtliteModelRelease(model);
  }
}

static void CountWarnings(void* count, OrtliteLogLevel level, const char* message) {
  *(int*)count += level == ORTLITE_LOG_WARNING && strstr(message, "999") != NULL;
}

static void TestModelOptions(void) {
  OrtliteModelOptions* options;
  OrtliteModel* model;
  int warnings = 0;
  OK(OrtliteModelOptionsCreate(&options));
  for (OrtliteModelOption option = ORTLITE_MODEL_DEVICE; option <= ORTLITE_MODEL_LOAD_THREADS; ++option) {
    FAILS(OrtliteModelOptionsSet(options, option, -1), ORTLITE_INVALID, "is -1");
    if (option != ORTLITE_MODEL_ISA) OK(OrtliteModelOptionsSet(options, option, 0));
  }
  FAILS(OrtliteModelOptionsSet(options, ORTLITE_MODEL_PRECISION, 5), ORTLITE_INVALID, "between 0 and 4");
  OK(OrtliteModelOptionsSet(options, ORTLITE_MODEL_PRECISION, ORTLITE_PRECISION_BFLOAT16));
  OK(OrtliteModelOptionsSet(options, ORTLITE_MODEL_PRECISION, ORTLITE_PRECISION_AUTO));
  FAILS(OrtliteModelOptionsSet(options, ORTLITE_MODEL_MMAP, 2), ORTLITE_INVALID, "between 0 and 1");
  FAILS(OrtliteModelOptionsSet(options, ORTLITE_SESSION_THREADS, 1), ORTLITE_UNSUPPORTED, "no model option 101");
  OK(OrtliteModelOptionsSetLog(options, CountWarnings, &warnings));
  ExpectAffine(Open("affine.onnx", options, NULL));
  OrtliteSessionRelease(Open("future.onnx", options, NULL));
  CHECK(warnings == 1);
  OK(OrtliteModelOptionsSet(options, ORTLITE_MODEL_MEMORY_LIMIT, 1));
  CHECK(OrtliteModelLoad("affine.onnx", options, &model) == ORTLITE_OUT_OF_MEMORY);
  OrtliteModelOptionsRelease(options);
}

static void TestSessionOptions(void) {
  OrtliteSessionOptions* options;
  OrtliteValue* draws[3];
  OK(OrtliteSessionOptionsCreate(&options));
  FAILS(OrtliteSessionOptionsSet(options, ORTLITE_SESSION_THREADS, -1), ORTLITE_INVALID, "is -1");
  FAILS(OrtliteSessionOptionsSet(options, ORTLITE_MODEL_DEVICE, 0), ORTLITE_UNSUPPORTED, "no session option 1");
  OK(OrtliteSessionOptionsSet(options, ORTLITE_SESSION_THREADS, 1));
  for (int index = 0; index < 3; ++index) {
    int32_t threads;
    OK(OrtliteSessionOptionsSet(options, ORTLITE_SESSION_SEED, index / 2));
    OrtliteSession* session = Open("random.onnx", NULL, options);
    OK(OrtliteSessionThreads(session, &threads));
    CHECK(threads == 1);
    OK(OrtliteSessionRun(session, NULL, NULL, NULL, 0, NULL, &draws[index], 1));
    OrtliteSessionRelease(session);
  }
  CHECK(memcmp(View(draws[0]).data, View(draws[1]).data, 16) == 0);
  CHECK(memcmp(View(draws[0]).data, View(draws[2]).data, 16) != 0);
  ReleaseAll(draws, 3);
  OrtliteSessionOptionsRelease(options);
}

static void CountMultiplies(void* count, const OrtliteStepProfile* step) {
  for (size_t index = 0; index < step->node_count; ++index) {
    *(int*)count += strcmp(step->nodes[index], "multiply") == 0 && step->output_rank == 2 && step->output_shape[1] == 2;
  }
}

static void TestRuns(void) {
  OrtliteSession* session = Open("affine.onnx", NULL, NULL);
  const char *input_names[] = {"bias", "x"}, *output_names[] = {"scaled", "y"}, *unknown[] = {"nothing"};
  OrtliteValue *inputs[] = {Row(10, 20), Row(1, 2)}, *outputs[2];
  OK(OrtliteSessionRun(session, NULL, input_names, inputs, 2, output_names, outputs, 2));
  CHECK(Holds(outputs[0], 2, 6) && Holds(outputs[1], 12, 26));
  ReleaseAll(outputs, 2);
  FAILS(OrtliteSessionRun(session, NULL, NULL, inputs, 1, NULL, outputs, 2), ORTLITE_INVALID, "room for 2");
  CHECK(outputs[0] == NULL && outputs[1] == NULL);
  FAILS(OrtliteSessionRun(session, NULL, NULL, inputs, 1, unknown, outputs, 0), ORTLITE_INVALID, "room for 0");
  FAILS(OrtliteSessionRun(session, NULL, unknown, inputs, 1, NULL, outputs, 1), ORTLITE_INVALID, "nothing");
  FAILS(OrtliteSessionRun(session, NULL, NULL, inputs, 1, unknown, outputs, 1), ORTLITE_INVALID, "nothing");

  float own[2];
  OK(OrtliteTensorBorrow(ORTLITE_FLOAT32, kRow, 2, own, sizeof(own), ORTLITE_CPU, &outputs[0]));
  OK(OrtliteSessionRunInto(session, NULL, NULL, inputs, 1, NULL, outputs, 1));
  CHECK(own[0] == 21 && own[1] == 61);
  OK(OrtliteSessionRunInto(session, NULL, NULL, inputs, 1, output_names, outputs, 1));
  CHECK(own[0] == 20 && own[1] == 60);
  outputs[1] = Make(ORTLITE_INT32, kRow, 2, NULL, 0);
  FAILS(OrtliteSessionRunInto(session, NULL, NULL, inputs, 1, NULL, outputs + 1, 1), ORTLITE_INVALID, "int32");

  int multiplies = 0;
  int64_t bytes;
  OK(OrtliteSessionProfile(session, NULL, NULL, inputs, 1, CountMultiplies, &multiplies));
  CHECK(multiplies == 1);
  OK(OrtliteSessionReleaseMemory(session));
  OK(OrtliteSessionArenaBytes(session, &bytes));
  CHECK(bytes == 0);
  ReleaseAll(inputs, 2);
  ReleaseAll(outputs, 2);
  ExpectAffine(session);
}

static int32_t ReadFlag(void* flag) { return *(int*)flag; }

static void TestCancellation(void) {
  OrtliteSession* session = Open("affine.onnx", NULL, NULL);
  OrtliteValue *x = Row(1, 2), *y = Row(0, 0);
  OrtliteRunOptions* options;
  int flag = 1;
  OK(OrtliteRunOptionsCreate(&options));
  FAILS(OrtliteRunOptionsSetTimeout(options, -1), ORTLITE_INVALID, "timeout");
  FAILS(OrtliteRunOptionsSetTimeout(options, NAN), ORTLITE_INVALID, "timeout");
  OK(OrtliteRunOptionsSetTimeout(options, INFINITY));
  OK(OrtliteRunOptionsSetCancelled(options, ReadFlag, &flag));
  CHECK(OrtliteSessionRunInto(session, options, NULL, &x, 1, NULL, &y, 1) == ORTLITE_CANCELLED);
  flag = 0;
  OK(OrtliteSessionRunInto(session, options, NULL, &x, 1, NULL, &y, 1));
  OK(OrtliteRunOptionsSetTimeout(options, 0));
  CHECK(OrtliteSessionRunInto(session, options, NULL, &x, 1, NULL, &y, 1) == ORTLITE_CANCELLED);
  OrtliteRunOptionsRelease(options);
  OrtliteValueRelease(x);
  OrtliteValueRelease(y);
  ExpectAffine(session);
}

static int32_t RunAgain(void* session) {
  OrtliteValue *x = Row(5, 6), *y;
  FAILS(OrtliteSessionRun(session, NULL, NULL, &x, 1, NULL, &y, 1), ORTLITE_INVALID, "already running");
  OrtliteValueRelease(x);
  return 0;
}

static void TestRunFromCallback(void) {
  OrtliteSession* session = Open("affine.onnx", NULL, NULL);
  OrtliteValue *x = Row(1, 2), *y = Row(0, 0);
  OrtliteRunOptions* options;
  OK(OrtliteRunOptionsCreate(&options));
  OK(OrtliteRunOptionsSetCancelled(options, RunAgain, session));
  OK(OrtliteSessionRunInto(session, options, NULL, &x, 1, NULL, &y, 1));
  CHECK(Holds(y, 3, 7));
  OrtliteRunOptionsRelease(options);
  OrtliteValueRelease(x);
  OrtliteValueRelease(y);
  ExpectAffine(session);
}

static void TestStringsSequencesAndOptionals(void) {
  const OrtliteString text = {"longer than\0a short string", 26};
  const int32_t number = 5;
  OrtliteValue* element = Make(ORTLITE_INT32, kOne, 1, &number, 4);
  OrtliteValue *elements[] = {element, element}, *outputs[3];
  OrtliteValue* inputs[] = {Make(ORTLITE_STRING, kOne, 1, &text, sizeof(text)), NULL, NULL};
  FAILS(OrtliteSequenceCreate(ORTLITE_INT8, elements, 2, &inputs[1]), ORTLITE_INVALID, "cannot hold int32");
  OK(OrtliteSequenceCreate(ORTLITE_INT32, elements, 2, &inputs[1]));
  OrtliteValueRelease(element);
  OK(OrtliteNoneCreate(&inputs[2]));

  OrtliteValueKind kind;
  OrtliteDType dtype;
  OrtliteArray view;
  size_t length;
  OK(OrtliteValueType(inputs[1], &kind, &dtype));
  OK(OrtliteSequenceLength(inputs[1], &length));
  CHECK(kind == ORTLITE_SEQUENCE && dtype == ORTLITE_INT32 && length == 2);
  OK(OrtliteValueType(inputs[2], &kind, &dtype));
  CHECK(kind == ORTLITE_NONE);
  FAILS(OrtliteTensorView(inputs[1], &view), ORTLITE_INVALID, "a sequence");
  FAILS(OrtliteSequenceLength(inputs[0], &length), ORTLITE_INVALID, "a tensor");
  FAILS(OrtliteSequenceAt(inputs[1], 2, &element), ORTLITE_INVALID, "none at 2");
  OK(OrtliteSequenceAt(inputs[1], 1, &element));
  CHECK(*(int32_t*)View(element).data == 5);
  OrtliteValueRelease(element);

  OrtliteSession* session = Open("mixed.onnx", NULL, NULL);
  OK(OrtliteSessionRun(session, NULL, NULL, inputs, 3, NULL, outputs, 3));
  CHECK(View(outputs[1]).size == 2 && ((int32_t*)View(outputs[1]).data)[1] == 5 && *(char*)View(outputs[2]).data == 0);
  for (int round = 0; round < 2; ++round) {
    const OrtliteString* twice = View(outputs[0]).data;
    CHECK(twice->size == 52 && memcmp(twice->data + 26, text.data, 27) == 0);
    OrtliteValueRelease(outputs[0]);
    outputs[0] = Make(ORTLITE_STRING, kOne, 1, NULL, 0);
    OK(OrtliteSessionRunInto(session, NULL, NULL, inputs, 3, NULL, outputs, 3));
  }
  OrtliteSessionRelease(session);
  ReleaseAll(inputs, 3);
  ReleaseAll(outputs, 3);
}

static OrtliteStatus InferScale(void* enabled, OrtliteCall* call) {
  (void)enabled;
  CHECK(call->opset == 4 && call->wanted_outputs == 1 && call->output_count == 0);
  return call->describe_output(call, ORTLITE_FLOAT32, call->inputs[0].shape, call->inputs[0].rank);
}

static OrtliteStatus ComputeScale(void* enabled, OrtliteCall* call) {
  if (!*(int*)enabled) return call->fail(call, ORTLITE_UNSUPPORTED, "it is switched off");
  const OrtliteAttribute* factor = &call->attributes[0];
  CHECK(call->attribute_count == 1 && strcmp(factor->name, "factor") == 0 && !factor->is_tensor);
  for (int64_t index = 0; index < call->inputs[0].size; ++index) {
    ((float*)call->outputs[0].data)[index] = ((float*)call->inputs[0].data)[index] * *(float*)factor->value.data;
  }
  return ORTLITE_OK;
}

static void TestCustomOperators(const char* plugin) {
  int enabled = 1;
  const int64_t times = 3;
  OrtliteOperator scale = {"test", "Scale", InferScale, ComputeScale, 0, NULL, &enabled};
  OrtliteOperatorSet set = {ORTLITE_OPERATOR_ABI, 1, &scale, NULL};
  OrtliteModelOptions* options;
  OrtliteModel* model;
  OK(OrtliteModelOptionsCreate(&options));
  OK(OrtliteModelOptionsAddOperators(options, &set));
  memset(&scale, 0, sizeof(scale));
  FAILS(OrtliteModelLoad("custom.onnx", options, &model), ORTLITE_UNSUPPORTED, "Repeat");
  FAILS(OrtliteModelOptionsAddPlugin(options, "missing.so"), ORTLITE_IO, "missing.so");
  OK(OrtliteModelOptionsAddPlugin(options, plugin));
  OrtliteSession* session = Open("custom.onnx", options, NULL);
  OrtliteModelOptionsRelease(options);

  OrtliteValue *values[] = {Row(1, 2), Make(ORTLITE_INT64, NULL, 0, &times, 8), NULL}, *none;
  OK(OrtliteSessionRun(session, NULL, NULL, values, 2, NULL, values + 2, 1));
  CHECK(View(values[2]).shape[0] == 3 && Holds(values[2], 10, 20));
  enabled = 0;
  FAILS(OrtliteSessionRun(session, NULL, NULL, values, 2, NULL, &none, 1), ORTLITE_UNSUPPORTED, "switched off");
  CHECK(strstr(OrtliteLastError(), "\"own\"") != NULL);
  OrtliteSessionRelease(session);
  ReleaseAll(values, 3);
}

static void TestMaps(void) {
  const OrtliteString names[] = {{"b", 1}, {"a", 1}};
  const float numbers[] = {2, 1};
  const int64_t repeated[] = {7, 7};
  OrtliteValue* parts[] = {Make(ORTLITE_STRING, kTwo, 1, names, sizeof(names)),
                           Make(ORTLITE_FLOAT32, kTwo, 1, numbers, sizeof(numbers)),
                           Make(ORTLITE_INT64, kTwo, 1, repeated, sizeof(repeated)), Row(3, 4)};
  OrtliteValue *map, *maps, *keys, *values;
  FAILS(OrtliteMapCreate(parts[2], parts[1], &map), ORTLITE_INVALID, "twice");
  FAILS(OrtliteMapCreate(parts[1], parts[1], &map), ORTLITE_INVALID, "int64 or strings");
  FAILS(OrtliteMapCreate(parts[0], parts[3], &map), ORTLITE_INVALID, "do not fit");
  FAILS(OrtliteMapKeys(parts[0], &keys), ORTLITE_INVALID, "a tensor");
  REFUSES_NULL(OrtliteMapCreate(NULL, parts[1], &map));
  REFUSES_NULL(OrtliteMapSequenceCreate(parts[0], NULL, &maps));
  REFUSES_NULL(OrtliteMapValues(NULL, &values));
  OK(OrtliteMapSequenceCreate(parts[0], parts[3], &maps));
  OK(OrtliteMapValues(maps, &values));
  CHECK(Holds(values, 3, 4));
  OrtliteValueRelease(maps);
  OrtliteValueRelease(values);
  OK(OrtliteMapCreate(parts[0], parts[1], &map));
  ReleaseAll(parts, 4);

  OrtliteModel* model;
  const OrtliteModelInfo* info;
  OrtliteDType dtype;
  OK(OrtliteModelLoad("maps.onnx", NULL, &model));
  OK(OrtliteModelDescribe(model, &info));
  CHECK(info->inputs[0]->kind == ORTLITE_MAP && info->outputs[0]->kind == ORTLITE_MAP_SEQUENCE);
  CHECK(OrtliteModelKeyType(model, "x", &dtype) == ORTLITE_OK && dtype == ORTLITE_STRING);
  CHECK(OrtliteModelKeyType(model, "y", &dtype) == ORTLITE_OK && dtype == ORTLITE_INT64);
  FAILS(OrtliteModelKeyType(model, "z", &dtype), ORTLITE_INVALID, "no input or output");
  OrtliteModelRelease(model);

  OrtliteSession* session = Open("maps.onnx", NULL, NULL);
  for (int round = 0; round < 2; ++round) {
    OrtliteValueKind kind;
    size_t length;
    OK(OrtliteSessionRun(session, NULL, NULL, &map, 1, NULL, &maps, 1));
    OK(OrtliteValueType(maps, &kind, &dtype));
    CHECK(kind == ORTLITE_MAP_SEQUENCE && dtype == ORTLITE_FLOAT32);
    FAILS(OrtliteSequenceLength(maps, &length), ORTLITE_INVALID, "a sequence of maps");
    OK(OrtliteMapKeys(maps, &keys));
    OK(OrtliteMapValues(maps, &values));
    OrtliteValueRelease(maps);
    int64_t* classes = View(keys).data;
    CHECK(classes[0] == 10 && classes[1] == 20 && View(values).rank == 2 && Holds(values, 1, 2));
    classes[0] = 99; /* The next round must not see this. */
    OrtliteValueRelease(keys);
    OrtliteValueRelease(values);
  }
  OrtliteSessionRelease(session);
  OrtliteValueRelease(map);
}

static void TestNullInValues(void) {
  OrtliteValue *x = Row(1, 2), *value = NULL;
  OrtliteArray view;
  int32_t code;
  size_t length;
  REFUSES_NULL(OrtliteTensorCreate(ORTLITE_INT8, NULL, 1, NULL, 0, &value));
  REFUSES_NULL(OrtliteTensorCreate(ORTLITE_INT8, kOne, 1, NULL, 1, &value));
  REFUSES_NULL(OrtliteTensorCreate(ORTLITE_INT8, kOne, 1, NULL, 0, NULL));
  REFUSES_NULL(OrtliteTensorBorrow(ORTLITE_INT8, kOne, 1, NULL, 1, ORTLITE_CPU, &value));
  REFUSES_NULL(OrtliteTensorView(NULL, &view));
  REFUSES_NULL(OrtliteTensorView(x, NULL));
  REFUSES_NULL(OrtliteSequenceCreate(ORTLITE_INT8, NULL, 1, &value));
  REFUSES_NULL(OrtliteSequenceCreate(ORTLITE_INT8, &value, 1, &value));
  REFUSES_NULL(OrtliteSequenceLength(NULL, &length));
  REFUSES_NULL(OrtliteSequenceAt(NULL, 0, &value));
  REFUSES_NULL(OrtliteNoneCreate(NULL));
  REFUSES_NULL(OrtliteValueType(NULL, &code, &code));
  REFUSES_NULL(OrtliteValueType(x, &code, NULL));
  OrtliteValueRelease(x);
  OrtliteValueRelease(NULL);
}

static void TestNullInModels(void) {
  OrtliteModelOptions* options;
  OrtliteModel* model;
  const OrtliteModelInfo* info;
  int64_t bytes;
  REFUSES_NULL(OrtliteModelOptionsCreate(NULL));
  OK(OrtliteModelOptionsCreate(&options));
  REFUSES_NULL(OrtliteModelOptionsSet(NULL, ORTLITE_MODEL_MMAP, 0));
  REFUSES_NULL(OrtliteModelOptionsSetLog(NULL, CountWarnings, NULL));
  REFUSES_NULL(OrtliteModelOptionsSetLog(options, NULL, NULL));
  REFUSES_NULL(OrtliteModelOptionsAddOperators(options, NULL));
  REFUSES_NULL(OrtliteModelOptionsAddPlugin(NULL, "a"));
  REFUSES_NULL(OrtliteModelOptionsAddPlugin(options, NULL));
  REFUSES_NULL(OrtliteModelOptionsAddExternalBuffer(NULL, "a", "b", 1));
  REFUSES_NULL(OrtliteModelOptionsAddExternalBuffer(options, NULL, "b", 1));
  REFUSES_NULL(OrtliteModelOptionsAddExternalBuffer(options, "a", NULL, 1));
  REFUSES_NULL(OrtliteModelOptionsSetExternalFolder(options, NULL));
  REFUSES_NULL(OrtliteModelLoad(NULL, options, &model));
  REFUSES_NULL(OrtliteModelLoad("affine.onnx", NULL, NULL));
  REFUSES_NULL(OrtliteModelFromBytes(NULL, 1, NULL, &model));
  REFUSES_NULL(OrtliteModelDescribe(NULL, &info));
  REFUSES_NULL(OrtliteModelWeightBytes(NULL, &bytes));
  OrtliteModelOptionsRelease(options);
  OrtliteModelOptionsRelease(NULL);
  OrtliteModelRelease(NULL);
}

static void TestNullInSessions(void) {
  OrtliteSession *session = Open("affine.onnx", NULL, NULL), *other;
  OrtliteValue *x = Row(1, 2), *none = NULL, *y;
  const char* no_name = NULL;
  int64_t bytes;
  REFUSES_NULL(OrtliteSessionOptionsCreate(NULL));
  REFUSES_NULL(OrtliteSessionOptionsSet(NULL, ORTLITE_SESSION_SEED, 0));
  REFUSES_NULL(OrtliteRunOptionsCreate(NULL));
  REFUSES_NULL(OrtliteRunOptionsSetTimeout(NULL, 1));
  REFUSES_NULL(OrtliteRunOptionsSetCancelled(NULL, ReadFlag, NULL));
  REFUSES_NULL(OrtliteSessionCreate(NULL, NULL, &other));
  REFUSES_NULL(OrtliteSessionRun(NULL, NULL, NULL, &x, 1, NULL, &y, 1));
  REFUSES_NULL(OrtliteSessionRun(session, NULL, NULL, NULL, 1, NULL, &y, 1));
  REFUSES_NULL(OrtliteSessionRun(session, NULL, NULL, &none, 1, NULL, &y, 1));
  REFUSES_NULL(OrtliteSessionRun(session, NULL, &no_name, &x, 1, NULL, &y, 1));
  REFUSES_NULL(OrtliteSessionRun(session, NULL, NULL, &x, 1, &no_name, &y, 1));
  REFUSES_NULL(OrtliteSessionRun(session, NULL, NULL, &x, 1, NULL, NULL, 1));
  REFUSES_NULL(OrtliteSessionRunInto(NULL, NULL, NULL, &x, 1, NULL, &x, 1));
  REFUSES_NULL(OrtliteSessionRunInto(session, NULL, NULL, &x, 1, NULL, NULL, 1));
  REFUSES_NULL(OrtliteSessionRunInto(session, NULL, NULL, &x, 1, NULL, &none, 1));
  REFUSES_NULL(OrtliteSessionProfile(session, NULL, NULL, &x, 1, NULL, NULL));
  REFUSES_NULL(OrtliteSessionThreads(session, NULL));
  REFUSES_NULL(OrtliteSessionArenaBytes(NULL, &bytes));
  REFUSES_NULL(OrtliteSessionReleaseMemory(NULL));
  OrtliteValueRelease(x);
  OrtliteSessionOptionsRelease(NULL);
  OrtliteRunOptionsRelease(NULL);
  OrtliteSessionRelease(NULL);
  ExpectAffine(session);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  TestFacts();
  TestTensors();
  TestDescription();
  TestFromBytes();
  TestModelOptions();
  TestSessionOptions();
  TestRuns();
  TestCancellation();
  TestRunFromCallback();
  TestStringsSequencesAndOptionals();
  TestMaps();
  TestCustomOperators(argv[1]);
  TestNullInValues();
  TestNullInModels();
  TestNullInSessions();
  printf("%d checks passed\n", checks);
  return 0;
}
