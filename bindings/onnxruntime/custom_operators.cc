#include "bindings/onnxruntime/custom_operators.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "bindings/onnxruntime/kernel.h"
#include "bindings/onnxruntime/session_options.h"
#include "bindings/onnxruntime/status.h"
#include "core/backend/weight.h"

namespace ortlite::onnxruntime {
namespace {

// A client's kernel for one node.
class ClientKernel {
 public:
  explicit ClientKernel(OrtKernelInfo info) : info_(std::move(info)) {
    const OrtCustomOp& op = *info_.signature.op;
    const OrtApi* api = ApiBase().api(std::max(op.version, 1U));
    if (info_.signature.returns_statuses) {
      ThrowIfFailed(op.create_checked(&op, api, &info_, &state_));
    } else {
      state_ = op.create(&op, api, &info_);
    }
  }
  ClientKernel(const ClientKernel&) = delete;
  ClientKernel& operator=(const ClientKernel&) = delete;
  ~ClientKernel() { info_.signature.op->destroy(state_); }

  std::vector<Tensor> Compute(std::span<const Tensor> inputs) const {
    OrtKernelContext context{info_, std::vector<OrtValue>(inputs.size()),
                             std::vector<OrtValue>(info_.node->output_count), OutputTypes(inputs)};
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index].dtype() != DType::kUndefined) context.inputs[index].value = inputs[index];
    }
    const OrtCustomOp& op = *info_.signature.op;
    if (info_.signature.returns_statuses) {
      ThrowIfFailed(op.compute_checked(state_, &context));
    } else {
      op.compute(state_, &context);
    }
    std::vector<Tensor> results;
    for (const OrtValue& output : context.outputs) {
      results.push_back(output.value.kind() == ValueKind::kTensor ? output.value.tensor() : Tensor());
    }
    return results;
  }

 private:
  // What neither the operator nor the model declares comes from its shape function, or from an input of any type.
  std::vector<DType> OutputTypes(std::span<const Tensor> inputs) const {
    std::vector<DType> dtypes;
    for (const ValueInfo& output : info_.types.outputs) dtypes.push_back(output.dtype);
    if (std::ranges::count(dtypes, DType::kUndefined) == 0) return dtypes;
    OrtShapeInferContext context{info_, {}, std::vector<OrtTensorTypeAndShapeInfo>(dtypes.size())};
    DType open = DType::kUndefined;
    for (size_t index = 0; index < inputs.size(); ++index) {
      context.inputs.push_back(DescribeTensor(inputs[index]));
      if (open == DType::kUndefined && info_.signature.inputs.At(index).dtype == open) open = inputs[index].dtype();
    }
    if (info_.signature.infers) ThrowIfFailed(info_.signature.op->infer(info_.signature.op, &context));
    for (size_t index = 0; index < dtypes.size(); ++index) {
      if (dtypes[index] == DType::kUndefined) dtypes[index] = ToDType(context.outputs[index].type);
      if (dtypes[index] == DType::kUndefined) dtypes[index] = open;
    }
    return dtypes;
  }

  OrtKernelInfo info_;
  void* state_ = nullptr;
};

// A node, and the overloads of its operator that may serve it. Their types tell them apart, and where the model
// declares none, those are known only in a run.
class NodeKernels {
 public:
  NodeKernels(std::shared_ptr<const KernelSetting> setting, std::string domain, std::span<const Signature> overloads,
              const DescribedNode& node)
      : setting_(std::move(setting)), domain_(std::move(domain)), node_(Kept(node)) {
    std::vector<DType> declared;
    for (const ValueInfo& input : node_->types.inputs) declared.push_back(input.dtype);
    std::string problem;
    for (const Signature& overload : overloads) {
      std::string own = ProblemOf(overload, declared);
      if (own.empty()) candidates_.push_back(overload);
      if (problem.empty() || overload.provider.empty()) problem = std::move(own);
    }
    if (candidates_.empty()) Invalid("{}", problem);
    kernels_.resize(candidates_.size());
    if (candidates_.size() == 1) KernelOf(0, declared);
  }

  std::vector<Tensor> Compute(std::span<const Tensor> inputs) {
    std::vector<DType> dtypes;
    for (const Tensor& input : inputs) dtypes.push_back(input.dtype());
    for (size_t index = 0; index < candidates_.size(); ++index) {
      if (candidates_[index].TypeProblem(dtypes).empty()) return KernelOf(index, dtypes).Compute(inputs);
    }
    Invalid("{}", candidates_[0].TypeProblem(dtypes));
  }

 private:
  // The model's files are open only while it loads.
  static std::shared_ptr<const DescribedNode> Kept(const DescribedNode& node) {
    auto kept = std::make_shared<DescribedNode>(node);
    for (size_t index = 0; index < kept->constants.size(); ++index) {
      Tensor& constant = kept->constants[index];
      if (constant.dtype() == DType::kUndefined) continue;
      constant = WithElements(constant);
      ValueInfo& input = kept->types.inputs[index] = {.dtype = constant.dtype(), .shape = std::vector<Dimension>()};
      for (const int64_t size : constant.shape()) input.shape->push_back({.size = size});
    }
    return kept;
  }

  std::string ProblemOf(const Signature& overload, std::span<const DType> declared) const {
    if (!overload.provider.empty()) {
      return fmt::format("its kernel is for {}, but custom operators run on the CPU", Printable(overload.provider));
    }
    if (node_->opset < overload.first_opset || node_->opset > overload.last_opset) {
      return fmt::format("the operator has no kernel for opset {}", node_->opset);
    }
    std::string problem = overload.inputs.CountProblem(node_->input_names, "input");
    if (problem.empty()) problem = overload.outputs.CountProblem(node_->output_names, "output");
    if (problem.empty()) problem = overload.TypeProblem(declared);
    for (int index = 0; index < node_->output_count && problem.empty(); ++index) {
      const DType given = overload.outputs.At(index).dtype;
      const DType wanted = node_->types.outputs[index].dtype;
      if (given == wanted || given == DType::kUndefined || wanted == DType::kUndefined) continue;
      problem = fmt::format("output {} is declared as {}, but the operator gives {}", index, Name(wanted), Name(given));
    }
    return problem;
  }

  const ClientKernel& KernelOf(size_t candidate, std::span<const DType> input_types) {
    const std::lock_guard lock(mutex_);
    if (kernels_[candidate] != nullptr) return *kernels_[candidate];
    OrtKernelInfo info{setting_, node_, domain_, candidates_[candidate], node_->types};
    for (size_t index = 0; index < input_types.size(); ++index) {
      const bool is_known = input_types[index] != DType::kUndefined;
      info.types.inputs[index].dtype = is_known ? input_types[index] : info.signature.inputs.At(index).dtype;
      const Tensor& constant = node_->constants[index];
      info.constants.push_back({constant.dtype() != DType::kUndefined ? Value(constant) : Value()});
    }
    for (int index = 0; index < node_->output_count; ++index) {
      DType& dtype = info.types.outputs[index].dtype;
      if (dtype == DType::kUndefined) dtype = info.signature.outputs.At(index).dtype;
    }
    kernels_[candidate] = std::make_unique<ClientKernel>(std::move(info));
    return *kernels_[candidate];
  }

  std::shared_ptr<const KernelSetting> setting_;
  std::string domain_;
  std::shared_ptr<const DescribedNode> node_;
  std::vector<Signature> candidates_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<ClientKernel>> kernels_;  // For each candidate, once it is needed.
};

}  // namespace

std::vector<CustomOperator> OperatorsOf(const OrtSessionOptions& options, const OrtLogger& logger) {
  std::map<std::pair<std::string, std::string>, std::vector<Signature>> overloads;  // By domain and name.
  for (const std::shared_ptr<const CustomDomain>& domain : options.domains) {
    for (const OrtCustomOp* op : domain->operators) {
      const Signature signature(*op);
      std::vector<Signature>& known = overloads[{domain->name == "ai.onnx" ? "" : domain->name, signature.name}];
      if (std::ranges::count(known, op, &Signature::op) == 0) known.push_back(signature);
    }
  }
  const auto setting = std::make_shared<const KernelSetting>(KernelSetting{logger, options.entries});
  std::vector<CustomOperator> operators;
  for (const auto& [key, list] : overloads) {
    const auto make_kernel = [setting, domain = key.first, signatures = list](const CustomNode& node) -> CustomKernel {
      const auto& described = static_cast<const DescribedNode&>(node);
      return [kernels = std::make_shared<NodeKernels>(setting, domain, signatures, described)](
                 std::span<const Tensor> inputs) { return kernels->Compute(inputs); };
    };
    operators.push_back({.domain = key.first, .name = key.second, .make_kernel = make_kernel});
  }
  return operators;
}

}  // namespace ortlite::onnxruntime
