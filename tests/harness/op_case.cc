#include "tests/harness/op_case.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "core/tensor/shape.h"
#include "tests/harness/graph_case.h"

namespace ortlite::testing {
namespace {

GraphCase Build(const NodeDef& definition, int opset, const std::vector<std::optional<Value>>& values, size_t outputs) {
  GraphCase graph(opset);
  std::vector<ValueId> inputs;
  for (const std::optional<Value>& value : values) {
    if (!value) {
      inputs.push_back(kNoValue);
    } else {
      const bool parameter = !inputs.empty() && value->kind() == ValueKind::kTensor;
      inputs.push_back(parameter ? graph.Parameter(value->tensor()) : graph.Input(*value));
    }
  }
  const std::string op_type = definition.domain + ":" + definition.op_type;
  for (const ValueId output : graph.AddMany(op_type, static_cast<int>(outputs), inputs, definition.attributes)) {
    graph.Output(output);
  }
  return graph;
}

}  // namespace

Tensor Numbers(DType dtype, Shape shape, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(shape));
  if (tensor.size() != std::ssize(values)) Invalid("{} values cannot fill {}", values.size(), ToString(tensor.shape()));
  Narrow(values, tensor);
  return tensor;
}

Tensor Counting(Shape shape, DType dtype) {
  std::vector<double> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 1.0);
  return Numbers(dtype, std::move(shape), values);
}

Tensor Random(Shape shape, int seed, DType dtype) {
  std::mt19937 stream(seed);
  std::vector<double> values(ElementCount(shape));
  const bool floats = (kFloatTypes | kTinyFloatTypes).Has(dtype);
  for (double& value : values) {
    value = floats ? static_cast<double>(stream() >> 8) / (1 << 23) - 1
                   : static_cast<double>(stream() % (dtype == DType::kBool ? 2 : 10));
  }
  return Numbers(dtype, std::move(shape), values);
}

OpCase::OpCase(std::string op_type, std::string domain) : opsets_{0} {
  definition_.op_type = std::move(op_type);
  definition_.domain = std::move(domain);
}

OpCase& OpCase::Opsets(std::initializer_list<int> opsets) {
  opsets_ = opsets;
  return *this;
}

OpCase& OpCase::Input(Value value) {
  inputs_.emplace_back(std::move(value));
  return *this;
}

OpCase& OpCase::NoInput() {
  inputs_.emplace_back();
  return *this;
}

OpCase& OpCase::Tolerance(double tolerance) {
  tolerance_ = tolerance;
  return *this;
}

void OpCase::ExpectAll(const std::vector<Value>& outputs) const {
  for (const int opset : opsets_) {
    SCOPED_TRACE(fmt::format("{} at opset {}", definition_.op_type, opset));
    Build(definition_, opset, inputs_, outputs.size()).Expect(outputs, tolerance_);
  }
}

void OpCase::ExpectError(std::string_view text, int outputs) const {
  for (const int opset : opsets_) {
    SCOPED_TRACE(fmt::format("{} at opset {}", definition_.op_type, opset));
    try {
      Build(definition_, opset, inputs_, outputs).ExpectError(text);
    } catch (const Error& error) {  // From the parser.
      EXPECT_NE(std::string_view(error.what()).find(text), std::string_view::npos) << error.what();
    }
  }
}

void OpCase::ExpectSameAsReference(int outputs) const {
  for (const int opset : opsets_) {
    SCOPED_TRACE(fmt::format("{} at opset {}", definition_.op_type, opset));
    Build(definition_, opset, inputs_, outputs).ExpectSameAsReference(tolerance_);
  }
}

std::vector<Value> OpCase::Run(int outputs) const {
  return Build(definition_, opsets_[0], inputs_, outputs).Run(AllWays()[0]);
}

}  // namespace ortlite::testing
