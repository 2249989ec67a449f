#include "ops/custom.h"

#include <algorithm>
#include <exception>
#include <new>

#include "core/function_ref.h"
#include "core/tensor/elements.h"

namespace ortlite {
namespace {

AttributeValue ValueOf(const Attribute& attribute) {
  switch (attribute.kind) {
    case Attribute::Kind::kInt:
      return attribute.ints[0];
    case Attribute::Kind::kInts:
      return attribute.ints;
    case Attribute::Kind::kFloat:
      return attribute.floats[0];
    case Attribute::Kind::kFloats:
      return attribute.floats;
    case Attribute::Kind::kString:
      return attribute.strings[0];
    case Attribute::Kind::kStrings:
      return attribute.strings;
    case Attribute::Kind::kTensor:
      return attribute.tensor;
    default:
      Unsupported("attribute {} is a graph or a type, which a custom operator cannot take", Quoted(attribute.name));
  }
}

// Only an Error gets the name of the node on its way up.
void CallApplication(FunctionRef<void()> call) {
  try {
    call();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    Fail(ErrorKind::kOutOfMemory, "the custom operator ran out of memory");
  } catch (const std::exception& error) {
    Invalid("{}", Printable(error.what()));
  } catch (...) {
    if (!std::current_exception()) throw;  // The thread is being ended.
    Invalid("the custom operator threw something that is no std::exception");
  }
}

std::vector<Tensor> TensorsOf(const Inputs& inputs) {
  std::vector<Tensor> tensors(inputs.size());
  for (int index = 0; index < inputs.size(); ++index) {
    if (inputs.has(index)) tensors[index] = inputs[index];
  }
  return tensors;
}

class CustomOp final : public TensorOp {
 public:
  CustomOp(std::shared_ptr<const CustomOperator> definition, CustomNode node)
      : definition_(std::move(definition)), node_(std::move(node)) {}

  bool ReadsValue(int input) const override { return std::ranges::count(definition_->shape_inputs, input) > 0; }

  // Nothing is known of it: it may have a state, may mean something by a 16-bit type, and may round.
  bool Foldable() const override { return false; }
  bool AllowsWidening() const override { return false; }
  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    std::vector<TensorType> types;
    CallApplication([&] { types = definition_->infer(node_, TensorsOf(inputs)); });
    if (std::ssize(types) < node_.output_count) {
      Invalid("it names {} outputs, but its shape function describes {}", node_.output_count, types.size());
    }
    for (size_t index = 0; index < types.size(); ++index) {
      try {
        ByteCount(DTypeFromCode(static_cast<int64_t>(types[index].dtype)), ElementCount(types[index].shape));
      } catch (const Error& error) {
        Invalid("its shape function describes output {} wrongly: {}", index, error.what());
      }
    }
    return types;
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    std::vector<Tensor> results(outputs.begin(), outputs.end());
    CallApplication([&] { definition_->compute(node_, TensorsOf(inputs), results); });
    // A kernel may have assigned to an output where it was to fill it.
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Tensor& result = results[index];
      if (TypeOf(result) != TypeOf(outputs[index]) || !HasElements(result) || result.device() != Device::kCpu) {
        Invalid("its kernel replaced output {} with something other than {} in host memory", index,
                ToString(TypeOf(outputs[index])));
      }
      if (result.data() != outputs[index].data()) CopyElements(result, 0, outputs[index], 0, result.size());
    }
  }

 private:
  std::shared_ptr<const CustomOperator> definition_;
  CustomNode node_;
};

// One that has a kernel of its own, whose results no shape function foretells.
class CustomDynamicOp final : public DynamicOp {
 public:
  CustomDynamicOp(std::shared_ptr<const CustomOperator> definition, const DescribedNode& node)
      : definition_(std::move(definition)), output_count_(node.output_count) {
    CallApplication([&] { kernel_ = definition_->make_kernel(node); });
    if (!kernel_) Invalid("make_kernel returned no kernel");
  }

  // As for CustomOp.
  bool Foldable() const override { return false; }
  bool AllowsWidening() const override { return false; }
  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const std::vector<Tensor> given = TensorsOf(TensorInputs(inputs));
    std::vector<Tensor> results;
    CallApplication([&] { results = kernel_(given); });
    if (std::ssize(results) < output_count_) {
      Invalid("it names {} outputs, but its kernel returned {}", output_count_, results.size());
    }
    std::vector<Value> outputs(output_count_);
    for (int index = 0; index < output_count_; ++index) {
      Tensor& result = results[index];
      if (result.dtype() == DType::kUndefined) continue;
      if (!HasElements(result) || result.device() != Device::kCpu) {
        Invalid("its kernel returned output {} without elements in host memory", index);
      }
      // Nothing tells how long borrowed memory lasts.
      outputs[index] = result.owner() != nullptr ? std::move(result) : result.Clone();
    }
    return outputs;
  }

 private:
  std::shared_ptr<const CustomOperator> definition_;  // The kernel may refer to what make_kernel has captured.
  int output_count_;
  CustomKernel kernel_;
};

std::vector<std::string> NamesOf(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<std::string> names;
  for (const ValueId value : values) names.push_back(value == kNoValue ? "" : graph.values[value].name);
  return names;
}

// An input's default is no constant, since a run may replace it.
std::vector<Tensor> ConstantsAmong(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<Tensor> constants;
  for (const ValueId value : values) {
    const bool may_vary = value == kNoValue || std::ranges::count(graph.inputs, value) > 0;
    constants.push_back(may_vary ? Tensor() : graph.values[value].tensor);
  }
  return constants;
}

}  // namespace

CustomOperators::CustomOperators(std::span<const CustomOperator> operators) {
  for (const CustomOperator& given : operators) {
    if (given.name.empty()) Invalid("a custom operator of the domain {} has no name", Quoted(given.domain));
    const std::string label =
        fmt::format("the custom operator {} of the domain {}", Quoted(given.name), Quoted(given.domain));
    if (given.make_kernel) {
      if (given.infer || given.compute) Invalid("{} has make_kernel, and so may have neither infer nor compute", label);
    } else if (!given.infer || !given.compute) {
      Invalid("{} has no {}", label, given.infer ? "kernel" : "shape function");
    }
    for (const int input : given.shape_inputs) {
      if (input < 0) Invalid("{} lists {} among its shape inputs", label, input);
    }
    const auto kept = std::make_shared<CustomOperator>(given);
    if (kept->domain == "ai.onnx") kept->domain.clear();
    if (!operators_.try_emplace({kept->domain, kept->name}, kept).second) Invalid("{} is given twice", label);
  }
}

Node CustomOperators::MakeNode(Graph& graph, std::string name, const NodeDef& definition, std::vector<ValueId> inputs,
                               std::vector<ValueId> outputs, DescribedNode::Types types) const {
  Node node{.name = std::move(name), .op_type = definition.op_type};
  const std::shared_ptr<const CustomOperator>& custom = operators_.at({definition.domain, definition.op_type});
  CustomNode use{.opset = definition.opset,
                 .output_count = static_cast<int>(outputs.size()),
                 .name = node.name,
                 .input_names = NamesOf(graph, inputs),
                 .output_names = NamesOf(graph, outputs)};
  try {
    if (outputs.empty()) Invalid("it has no output");
    for (const Attribute& attribute : definition.attributes) use.attributes[attribute.name] = ValueOf(attribute);
    if (custom->make_kernel) {
      types.inputs.resize(inputs.size());
      types.outputs.resize(outputs.size());
      const DescribedNode described{std::move(use), std::move(types), ConstantsAmong(graph, inputs)};
      node.op = std::make_shared<CustomDynamicOp>(custom, described);
    } else {
      node.op = std::make_shared<CustomOp>(custom, std::move(use));
    }
  } catch (const Error& error) {
    RethrowIn(node, error);
  }
  for (ValueId& output : outputs) {
    if (output == kNoValue) output = graph.AddValue("");
  }
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  return node;
}

}  // namespace ortlite
