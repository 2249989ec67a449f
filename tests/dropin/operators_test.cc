// Custom operators.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <stdexcept>

#include "tests/dropin/client.h"

namespace ortlite::testing {
namespace {

struct Formal {
  ONNXTensorElementDataType type;
  OrtCustomOpInputOutputCharacteristic presence = INPUT_OUTPUT_REQUIRED;
};

// Its kernel is the operator itself.
struct Operator : OrtCustomOp {
  static Operator& Of(const void* op) { return *const_cast<Operator*>(static_cast<const Operator*>(op)); }

  Operator(const char* name, std::vector<Formal> takes, std::vector<Formal> gives)
      : OrtCustomOp{ORT_API_VERSION}, name(name), inputs(std::move(takes)), outputs(std::move(gives)) {
    GetName = [](const OrtCustomOp* op) { return Of(op).name; };
    GetInputTypeCount = [](const OrtCustomOp* op) { return Of(op).inputs.size(); };
    GetOutputTypeCount = [](const OrtCustomOp* op) { return Of(op).outputs.size(); };
    GetInputType = [](const OrtCustomOp* op, size_t index) { return Of(op).inputs.at(index).type; };
    GetOutputType = [](const OrtCustomOp* op, size_t index) { return Of(op).outputs.at(index).type; };
    GetInputCharacteristic = [](const OrtCustomOp* op, size_t index) { return Of(op).inputs.at(index).presence; };
    GetOutputCharacteristic = [](const OrtCustomOp* op, size_t index) { return Of(op).outputs.at(index).presence; };
    CreateKernel = [](const OrtCustomOp* op, const OrtApi* /*api*/, const OrtKernelInfo* info) -> void* {
      Of(op).create(info);
      ++Of(op).kernels;
      return &Of(op);
    };
    KernelCompute = [](void* kernel, OrtKernelContext* context) { Of(kernel).compute(context); };
    KernelDestroy = [](void* kernel) { --Of(kernel).kernels; };
  }
  ~Operator() { EXPECT_EQ(kernels, 0); }

  const char* name;
  std::vector<Formal> inputs;
  std::vector<Formal> outputs;
  std::function<void(const OrtKernelInfo*)> create = [](const OrtKernelInfo*) {};
  std::function<void(OrtKernelContext*)> compute;
  int kernels = 0;
};

OrtValue* OutputOf(OrtKernelContext* context, size_t index, const Sizes& shape) {
  return Get(api.KernelContext_GetOutput, context, index, shape.data(), shape.size());
}

template <typename Element>
void Give(OrtKernelContext* context, Element value) {
  *static_cast<Element*>(Get(api.GetTensorMutableData, OutputOf(context, 0, {1}))) = value;
}

class Operators : public ClientTest {
 protected:
  void Register(const std::vector<const OrtCustomOp*>& operators) {
    options_ = Make(api.CreateSessionOptions);
    domain_ = Make(api.CreateCustomOpDomain, "test");
    Ok(api.AddCustomOpDomain(options_, domain_));
    for (const OrtCustomOp* op : operators) Ok(api.CustomOpDomain_Add(domain_, op));
  }

  OrtStatus* TryToRun(const char* model, const OrtValue* x) const {
    OrtValue* y = nullptr;
    OrtStatus* status = api.Run(Load(model), nullptr, std::array{"x"}.data(), &x, 1, std::array{"y"}.data(), 1, &y);
    api.ReleaseValue(y);
    return status;
  }

  Owned<OrtCustomOpDomain> domain_;
};

void ExpectDescribesItsNode(const OrtKernelInfo* info) {
  EXPECT_EQ(BufferedText(api.KernelInfo_GetNodeName, info), "splitter");
  EXPECT_EQ(BufferedText(api.KernelInfo_GetOperatorDomain, info), "test");
  EXPECT_EQ(BufferedText(api.KernelInfo_GetOperatorType, info), "Words");
  EXPECT_EQ(Get(api.KernelInfo_GetOperatorSinceVersion, info), 1);
  EXPECT_EQ(Get(api.KernelInfo_GetInputCount, info), 3U);
  EXPECT_EQ(Get(api.KernelInfo_GetOutputCount, info), 2U);
  EXPECT_EQ(BufferedText(api.KernelInfo_GetInputName, info, 2), "limit");
  EXPECT_EQ(BufferedText(api.KernelInfo_GetOutputName, info, 0), "y");
  EXPECT_EQ(Spelled(Make(api.KernelInfo_GetInputTypeInfo, info, 0)), "8[1]");
  EXPECT_EQ(Spelled(Make(api.KernelInfo_GetOutputTypeInfo, info, 0)), "8[n]");
  Fails(api.KernelInfo_GetInputName(info, 3, nullptr, Unused<size_t>()), "no input 3");
  Fails(api.KernelInfo_GetOutputTypeInfo(info, 2, Unused<OrtTypeInfo*>()), "no output 2");
  int is_constant = 0;
  EXPECT_EQ(IntegersOf(Get(api.KernelInfoGetConstantInput_tensor, info, 2, &is_constant)), Sizes{9});
  EXPECT_EQ(is_constant, 1);
  Get(api.KernelInfoGetConstantInput_tensor, info, 0, &is_constant);
  EXPECT_EQ(is_constant, 0);

  EXPECT_EQ(Get(api.KernelInfoGetAttribute_float, info, "real"), 0.5F);
  EXPECT_EQ(Get(api.KernelInfoGetAttribute_int64, info, "whole"), 3);
  EXPECT_EQ(BufferedText(api.KernelInfoGetAttribute_string, info, "text"), "abc");
  EXPECT_EQ(Buffered<float>(api.KernelInfoGetAttributeArray_float, info, "reals"), (Floats{1, 2}));
  EXPECT_EQ(Buffered<int64_t>(api.KernelInfoGetAttributeArray_int64, info, "wholes"), (Sizes{4, 5}));
  const auto allocator = Make(api.KernelInfoGetAllocator, info, OrtMemTypeDefault);
  EXPECT_EQ(FloatsOf(Make(api.KernelInfoGetAttribute_tensor, info, "table", allocator)), (Floats{6, 7}));
  Fails(api.KernelInfoGetAttribute_float(info, "absent", Unused<float>()), "absent is missing", ORT_FAIL);
  Fails(api.KernelInfoGetAttribute_int64(info, "real", Unused<int64_t>()), "wrong type", ORT_FAIL);
  EXPECT_STREQ(api.GetKeyValue(Make(api.KernelInfo_GetConfigEntries, info), "custom_op.words.case"), "keep");
}

void ExpectServesItsKernel(OrtKernelContext* context) {
  EXPECT_EQ(Get(api.KernelContext_GetInputCount, context), 3U);
  EXPECT_EQ(Get(api.KernelContext_GetOutputCount, context), 2U);
  for (const size_t absent : {1, 3}) EXPECT_EQ(Get(api.KernelContext_GetInput, context, absent), nullptr);
  for (const size_t absent : {1, 2}) EXPECT_EQ(OutputOf(context, absent, {1}), nullptr);
  Fails(api.KernelContext_GetOutput(context, 0, Sizes{-1}.data(), 1, Unused<OrtValue*>()), "-1");
  Fails(api.KernelContext_GetOutput(context, 0, Sizes{99}.data(), 1, Unused<OrtValue*>()), "already");
  EXPECT_EQ(Get(api.KernelContext_GetGPUComputeStream, context), nullptr);
  EXPECT_EQ(Get(api.KernelContext_GetResource, context, 1, 0), nullptr);
  const OrtMemoryInfo* host = Get(api.AllocatorGetInfo, DefaultAllocator());
  auto* squares = static_cast<size_t*>(Get(api.KernelContext_GetScratchBuffer, context, host, 3 * sizeof(size_t)));
  const auto square = [](void* list, size_t item) { static_cast<size_t*>(list)[item] = item * item; };
  Ok(api.KernelContext_ParallelFor(context, square, 3, 0, squares));
  EXPECT_EQ(squares[2], 4U);
  Ok(api.AllocatorFree(Make(api.KernelContext_GetAllocator, context, host), squares));
  const auto card = Make(api.CreateMemoryInfo, "Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  Fails(api.KernelContext_GetAllocator(context, card, Unused<OrtAllocator*>()), "on the CPU", ORT_NOT_IMPLEMENTED);
  Ok(api.Logger_LogMessage(Get(api.KernelContext_GetLogger, context), ORT_LOGGING_LEVEL_ERROR, "loud", "a.cc", 3, "F"));
}

TEST_F(Operators, KnowTheirNodeAndChooseTheirShapes) {
  Operator words("Words", {{kString}, {kFloat, INPUT_OUTPUT_OPTIONAL}, {kInt64}},
                 {{kString}, {kInt64, INPUT_OUTPUT_OPTIONAL}});
  Owned<OrtKernelInfo> copy;
  words.create = [&](const OrtKernelInfo* info) {
    copy = Make(api.CopyKernelInfo, info);
    const OrtLogger* logger = Get(api.KernelInfo_GetLogger, info);
    EXPECT_EQ(Get(api.Logger_GetLoggingSeverityLevel, logger), ORT_LOGGING_LEVEL_WARNING);
    Ok(api.Logger_LogMessage(logger, ORT_LOGGING_LEVEL_INFO, "quiet", "a.cc", 2, "F"));
  };
  words.compute = [](OrtKernelContext* context) {
    const std::string text = TextsOf(Get(api.KernelContext_GetInput, context, 0)).at(0);
    OrtValue* output = OutputOf(context, 0, {std::ranges::count(text, ' ') + 1});
    std::istringstream stream(text);
    size_t index = 0;
    for (std::string word; stream >> word;) Ok(api.FillStringTensorElement(output, word.c_str(), index++));
    ExpectServesItsKernel(context);
  };
  Register({&words});
  Ok(api.AddSessionConfigEntry(options_, "custom_op.words.case", "keep"));
  Texts lines;
  const auto collect = [](void* list, OrtLoggingLevel, const char*, const char*, const char* place, const char* text) {
    static_cast<Texts*>(list)->push_back(std::string(place) + ' ' + text);
  };
  Ok(api.SetUserLoggingFunction(options_, collect, &lines));
  const auto session = Load("words.onnx");
  ExpectDescribesItsNode(copy);
  EXPECT_EQ(TextsOf(RunFor(session, {"x"}, {NewTexts({"to be"})})), (Texts{"to", "be"}));
  EXPECT_EQ(TextsOf(RunFor(session, {"x"}, {NewTexts({"or not to"})})), (Texts{"or", "not", "to"}));
  EXPECT_EQ(words.kernels, 1);
  EXPECT_EQ(lines, Texts(2, "a.cc:3 F loud"));
}

TEST_F(Operators, AreChosenByTypeOpsetAndProvider) {
  std::array<Operator, 4> overloads = {{{"Pair", {{kFloat}, {kFloat}}, {{kInt64}}},
                                        {"Pair", {{kFloat}, {kFloat}}, {{kInt64}}},
                                        {"Pair", {{kFloat}, {kFloat}}, {{kInt64}}},
                                        {"Pair", {{kInt64}, {kInt64}}, {{kInt64}}}}};
  for (int64_t index = 0; index < 4; ++index) {
    overloads[index].compute = [index](OrtKernelContext* context) { Give(context, index); };
  }
  overloads[0].GetExecutionProviderType = [](const OrtCustomOp*) { return "CUDAExecutionProvider"; };
  overloads[1].GetEndVersion = [](const OrtCustomOp*) { return 1; };
  Register({&overloads[0], &overloads[1], &overloads[2], &overloads[3]});
  const auto session = Load("pair.onnx");
  EXPECT_EQ(IntegersOf(RunFor(session, {"x"}, {NewFloats({1}, {1})})), Sizes{2});
  EXPECT_EQ(IntegersOf(RunFor(session, {"x"}, {NewIntegers({1})})), Sizes{3});
  Fails(TryToRun("pair.onnx", NewTexts({"a"})), "input 0 is string, but the operator takes float32");
  Register({&overloads[0]});
  Fails(TryToLoad("pair.onnx"), "its kernel is for CUDAExecutionProvider", ORT_INVALID_GRAPH);
  Register({&overloads[1]});
  Fails(TryToLoad("pair.onnx"), "no kernel for opset 2", ORT_INVALID_GRAPH);
}

TEST_F(Operators, AreHeldToTheirArity) {
  Operator pair("Pair", {{kAnyType, INPUT_OUTPUT_VARIADIC}}, {{kAnyType}});
  pair.compute = [](OrtKernelContext* context) { Give<int64_t>(context, 5); };
  Register({&pair});
  // The output has the type of the inputs.
  EXPECT_EQ(IntegersOf(RunFor(Load("pair.onnx"), {"x"}, {NewIntegers({1})})), Sizes{5});
  pair.GetVariadicInputMinArity = [](const OrtCustomOp*) { return 3; };
  Fails(TryToLoad("pair.onnx"), "2 inputs, but the operator has at least 3", ORT_INVALID_GRAPH);
  pair.inputs = {{kFloat}};
  Fails(TryToLoad("pair.onnx"), "at most 1", ORT_INVALID_GRAPH);
  pair.inputs = {{kFloat}, {kFloat}, {kFloat}};
  Fails(TryToLoad("pair.onnx"), "input 2 is missing", ORT_INVALID_GRAPH);
  pair.KernelCompute = nullptr;
  Fails(TryToLoad("pair.onnx"), "lacks a function");
}

OrtStatus* InferIntegers(const OrtCustomOp* /*op*/, OrtShapeInferContext* context) {
  EXPECT_EQ(Get(api.ShapeInferContext_GetInputCount, context), 2U);
  EXPECT_EQ(ShapeOf(Get(api.ShapeInferContext_GetInputTypeShape, context, 1)), Sizes{3});
  const OrtOpAttr* names = Get(api.ShapeInferContext_GetAttribute, context, "names");
  size_t bytes = 0;
  Fails(api.ReadOpAttr(names, ORT_OP_ATTR_STRINGS, nullptr, 0, &bytes), "5 are needed");
  std::string content(bytes, '?');
  Ok(api.ReadOpAttr(names, ORT_OP_ATTR_STRINGS, content.data(), content.size(), &bytes));
  EXPECT_EQ(content, std::string("a\0bc\0", 5));
  Fails(api.ReadOpAttr(names, ORT_OP_ATTR_INT, content.data(), content.size(), &bytes), "another type");
  Fails(api.ShapeInferContext_GetAttribute(context, "absent", Unused<const OrtOpAttr*>()), "missing");
  const auto output = Make(api.CreateTensorTypeAndShapeInfo);
  Ok(api.SetTensorElementType(output, kInt64));
  Fails(api.ShapeInferContext_SetOutputTypeShape(context, 1, output), "no output 1");
  return api.ShapeInferContext_SetOutputTypeShape(context, 0, output);
}

TEST_F(Operators, MayInferTheirTypes) {
  Operator pair("Pair", {{kAnyType}, {kAnyType}}, {{kAnyType}});
  pair.InferOutputShapeFn = InferIntegers;
  pair.compute = [](OrtKernelContext* context) { Give<int64_t>(context, 6); };
  Register({&pair});
  EXPECT_EQ(IntegersOf(RunFor(Load("pair.onnx"), {"x"}, {NewFloats({3}, {1, 2, 3})})), Sizes{6});
}

TEST_F(Operators, FailInTheNameOfTheirNode) {
  const auto x = NewFloats({1}, {1});
  Operator pair("Pair", {{kFloat}, {kFloat}}, {{kFloat}});
  Register({&pair});
  pair.compute = [](OrtKernelContext*) { throw std::out_of_range("too far"); };
  Fails(TryToRun("pair.onnx", x), "(Pair): too far");
  pair.create = [](const OrtKernelInfo*) { throw std::out_of_range("no table"); };
  Fails(TryToLoad("pair.onnx"), "(Pair): no table", ORT_INVALID_GRAPH);

  pair.CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo*, void** kernel) -> OrtStatus* {
    if (Operator::Of(op).compute == nullptr) return api.CreateStatus(ORT_FAIL, "not made");
    *kernel = &Operator::Of(op);
    ++Operator::Of(op).kernels;
    return nullptr;
  };
  pair.KernelComputeV2 = [](void*, OrtKernelContext*) { return api.CreateStatus(ORT_NOT_IMPLEMENTED, "not yet"); };
  Fails(TryToRun("pair.onnx", x), "(Pair): not yet", ORT_NOT_IMPLEMENTED);
  pair.compute = nullptr;
  Fails(TryToLoad("pair.onnx"), "(Pair): not made", ORT_INVALID_GRAPH);
  // An older struct ends before those two.
  pair.version = 15;
  Fails(TryToLoad("pair.onnx"), "(Pair): no table", ORT_INVALID_GRAPH);
}

TEST_F(Operators, ComeFromLibraries) {
  const char* path = std::getenv("ORTLITE_TEST_OPERATORS");
  const auto expect_registered = [&] {
    EXPECT_EQ(FloatsOf(RunFor(Load("pair.onnx"), {"x"}, {NewFloats({2}, {1, 2})})), (Floats{1, 2, 1, 2}));
    options_ = Make(api.CreateSessionOptions);
  };
  void* library = Get(api.RegisterCustomOpsLibrary, options_, path);
  expect_registered();
  EXPECT_EQ(dlclose(library), 0);
  Ok(api.RegisterCustomOpsLibrary_V2(options_, path));
  expect_registered();
  Fails(api.RegisterCustomOpsUsingFunction(options_, "RegisterCustomOps"), "no function");
  ASSERT_NE(dlopen(path, RTLD_NOW | RTLD_GLOBAL), nullptr);
  Ok(api.RegisterCustomOpsUsingFunction(options_, "RegisterCustomOps"));
  expect_registered();

  Fails(api.RegisterCustomOpsLibrary_V2(options_, "./absent.so"), "absent.so", ORT_NO_SUCHFILE);
  Fails(api.RegisterCustomOpsLibrary_V2(options_, "./pair.onnx"), "not a shared library");
  Fails(api.RegisterCustomOpsLibrary_V2(options_, "libm.so.6"), "no function \"RegisterCustomOps\"");
}

}  // namespace

}  // namespace ortlite::testing
