// A library of onnxruntime's custom operators. test::Pair joins two lists of floats.
#include <onnxruntime_c_api.h>

#include <array>
#include <cstring>
#include <memory>
#include <vector>

namespace {

const OrtApi* api = nullptr;

OrtStatus* Compute(void* /*kernel*/, OrtKernelContext* context) {
  std::vector<char> joined;
  for (const size_t index : {0, 1}) {
    const OrtValue* input = nullptr;
    const void* data = nullptr;
    size_t bytes = 0;
    if (OrtStatus* status = api->KernelContext_GetInput(context, index, &input)) return status;
    if (OrtStatus* status = api->GetTensorData(input, &data)) return status;
    if (OrtStatus* status = api->GetTensorSizeInBytes(input, &bytes)) return status;
    joined.insert(joined.end(), static_cast<const char*>(data), static_cast<const char*>(data) + bytes);
  }
  const auto size = static_cast<int64_t>(joined.size() / sizeof(float));
  OrtValue* output = nullptr;
  void* data = nullptr;
  if (OrtStatus* status = api->KernelContext_GetOutput(context, 0, &size, 1, &output)) return status;
  if (OrtStatus* status = api->GetTensorMutableData(output, &data)) return status;
  std::memcpy(data, joined.data(), joined.size());
  return nullptr;
}

OrtCustomOp Pair() {
  OrtCustomOp op{ORT_API_VERSION};
  op.GetName = [](const OrtCustomOp*) { return "Pair"; };
  op.GetInputTypeCount = [](const OrtCustomOp*) { return size_t{2}; };
  op.GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
  op.GetInputType = op.GetOutputType = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.CreateKernelV2 = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**) -> OrtStatus* {
    return nullptr;
  };
  op.KernelComputeV2 = Compute;
  op.KernelDestroy = [](void*) {};
  return op;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  static const OrtCustomOp pair = Pair();
  static std::vector<std::shared_ptr<OrtCustomOpDomain>> domains;
  api = base->GetApi(ORT_API_VERSION);
  OrtCustomOpDomain* domain = nullptr;
  if (OrtStatus* status = api->CreateCustomOpDomain("test", &domain)) return status;
  domains.emplace_back(domain, api->ReleaseCustomOpDomain);
  if (OrtStatus* status = api->CustomOpDomain_Add(domain, &pair)) return status;
  return api->AddCustomOpDomain(options, domain);
}
