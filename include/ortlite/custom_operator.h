#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ortlite/error.h"
#include "ortlite/tensor.h"

namespace ortlite {

using AttributeValue = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                                    std::vector<std::string>, Tensor>;

// One use of a custom operator in a model.
struct CustomNode {
  int opset = 0;  // Of the operator's domain.
  int output_count = 0;
  std::map<std::string, AttributeValue> attributes;

  // Throws if the attribute is missing or has another type.
  template <typename T>
  const T& attribute(const std::string& name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) throw Error(ErrorKind::kInvalid, "the attribute " + name + " is missing");
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw Error(ErrorKind::kInvalid, "the attribute " + name + " has the wrong type");
  }

  std::string name;
  std::vector<std::string> input_names;  // Empty where an input is absent.
  std::vector<std::string> output_names;
};

// Computes one node, and returns tensors that own their memory, or that are its inputs.
using CustomKernel = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

// An operator that an application supplies. It wins over a built-in one, or a function of the model, of its domain and
// name. Its functions may be called from several threads at once. What they throw reaches the caller of Run as an Error
// that names the node. An absent input has the type DType::kUndefined.
struct CustomOperator {
  std::string domain;
  std::string name;

  // The type and shape of each output. Only the inputs listed in `shape_inputs` are sure to have elements.
  std::function<std::vector<TensorType>(const CustomNode& node, std::span<const Tensor> inputs)> infer;

  // Fills the outputs, which are as `infer` described them. All tensors are in host memory, and last only for the call.
  std::function<void(const CustomNode& node, std::span<const Tensor> inputs, std::span<Tensor> outputs)> compute;

  std::vector<int> shape_inputs;

  // In place of those three, for an operator whose data decides its shapes, as a tokenizer's does, or that prepares
  // something for each node. It is called once for each, while the model loads.
  std::function<CustomKernel(const CustomNode& node)> make_kernel;
};

// The operators of a plug-in: a shared library, which stays loaded.
ORTLITE_API std::vector<CustomOperator> LoadPlugin(const std::string& path);

}  // namespace ortlite
