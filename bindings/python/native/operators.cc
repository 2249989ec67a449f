#include "bindings/python/native/operators.h"

#include <algorithm>
#include <cstddef>
#include <variant>

#include "bindings/python/native/interpreter.h"
#include "bindings/python/native/values.h"

namespace ortlite::python {
namespace {

// Python code may keep or change what it is given, so it gets copies.
nb::object CopyOf(const Tensor& tensor) {
  return tensor.dtype() == DType::kUndefined ? nb::none() : ToPython(Value(tensor.Clone()));
}

struct AttributeToPython {
  nb::object operator()(int64_t number) const { return nb::int_(number); }
  nb::object operator()(float number) const { return nb::float_(number); }
  nb::object operator()(const std::string& text) const { return ToPython(text); }
  nb::object operator()(const Tensor& tensor) const { return CopyOf(tensor); }
  template <typename T>
  nb::object operator()(const std::vector<T>& items) const {
    nb::list list;
    for (const T& item : items) list.append((*this)(item));
    return list;
  }
};

nb::tuple Describe(const CustomNode& node) {
  nb::dict attributes;
  for (const auto& [name, value] : node.attributes) attributes[ToPython(name)] = std::visit(AttributeToPython(), value);
  return nb::make_tuple(node.opset, node.output_count, attributes);
}

nb::tuple Describe(const Tensor& tensor) {
  return nb::make_tuple(static_cast<int>(tensor.dtype()), ToPython(tensor.shape()));
}

std::vector<TensorType> Infer(nb::handle adaptor, const std::vector<int>& shape_inputs, const CustomNode& node,
                              std::span<const Tensor> inputs) {
  nb::list given;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const bool whole = inputs[index].dtype() == DType::kUndefined || std::ranges::count(shape_inputs, index) > 0;
    given.append(whole ? CopyOf(inputs[index]) : Describe(inputs[index]));
  }
  std::vector<TensorType> types;
  const nb::object results = CallPython(adaptor.attr("infer"), nb::make_tuple(Describe(node), given));
  for (const nb::handle type : results) types.push_back({static_cast<DType>(nb::cast<int>(type[0])), ToShape(type[1])});
  return types;
}

void Compute(nb::handle adaptor, const CustomNode& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  nb::list given;
  nb::list wanted;
  for (const Tensor& input : inputs) given.append(CopyOf(input));
  for (const Tensor& output : outputs) wanted.append(Describe(output));
  const nb::object results = CallPython(adaptor.attr("compute"), nb::make_tuple(Describe(node), given, wanted));
  for (size_t index = 0; index < outputs.size(); ++index) {
    Tensor& output = outputs[index];
    Lender lender;
    const Tensor result = lender.Lend(results[index], {.name = "result", .dtype = output.dtype()}).tensor();
    if (result.dtype() != output.dtype() || result.shape() != output.shape()) nb::raise("a result changed its type");
    if (output.dtype() == DType::kString) {
      std::ranges::copy(result.values<std::string>(), output.values<std::string>().begin());
    } else {
      std::copy_n(static_cast<const std::byte*>(result.data()), output.byte_size(),
                  static_cast<std::byte*>(output.data()));
    }
  }
}

}  // namespace

CustomOperator ToOperator(nb::handle adaptor) {
  const nb::object declared = adaptor.attr("operator");
  CustomOperator result{.domain = ToText(declared.attr("domain")), .name = ToText(declared.attr("name"))};
  for (const nb::handle index : declared.attr("shape_inputs")) result.shape_inputs.push_back(nb::cast<int>(index));
  result.infer = [adaptor, shape_inputs = result.shape_inputs](const CustomNode& node, std::span<const Tensor> inputs) {
    std::vector<TensorType> types;
    LibraryCall::CallBack(LibraryCall::Locks::kMayBeHeld, [&] { types = Infer(adaptor, shape_inputs, node, inputs); });
    return types;
  };
  result.compute = [adaptor](const CustomNode& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    LibraryCall::CallBack(LibraryCall::Locks::kNone, [&] { Compute(adaptor, node, inputs, outputs); });
  };
  return result;
}

}  // namespace ortlite::python
