// One operator against expected values: on the reference kernels and on every instruction set, with its inputs
// constant and fed, and with guard bytes around every buffer.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/graph/node_def.h"
#include "core/tensor/convert.h"

namespace ortlite::testing {

// A tensor of any real type from numbers that it can hold.
Tensor Numbers(DType dtype, Shape shape, const std::vector<double>& values);

// 1, 2, 3, ...
Tensor Counting(Shape shape, DType dtype = DType::kFloat32);

// Seeded: floats are uniform in [-1, 1), integers in [0, 10), bools either.
Tensor Random(Shape shape, int seed = 0, DType dtype = DType::kFloat32);

class OpCase {
 public:
  explicit OpCase(std::string op_type, std::string domain = "");

  // The case runs at each of them; by default at the newest.
  OpCase& Opsets(std::initializer_list<int> opsets);

  template <typename T>
  OpCase& Attr(std::string name, T value) {
    definition_.attributes.emplace_back(std::move(name), std::move(value));
    return *this;
  }

  OpCase& Input(Value value);
  OpCase& NoInput();
  template <typename T>
  OpCase& Input(Shape shape, std::initializer_list<T> values) {
    return Input(Tensor::From<T>(std::move(shape), values));
  }
  template <typename T>
  OpCase& Input(std::initializer_list<T> values) {
    return Input<T>({static_cast<int64_t>(values.size())}, values);
  }

  // Floats may differ by this share of the larger of 1 and the expected value. By default 1e-5, or what the type
  // allows.
  OpCase& Tolerance(double tolerance);

  void ExpectAll(const std::vector<Value>& outputs) const;
  void Expect(const Value& output) const { ExpectAll({output}); }
  template <typename T>
  void Expect(Shape shape, std::initializer_list<T> values) const {
    Expect(Tensor::From<T>(std::move(shape), values));
  }
  template <typename T>
  void Expect(std::initializer_list<T> values) const {
    Expect<T>({static_cast<int64_t>(values.size())}, values);
  }

  // Every way of running it throws an Error whose message holds `text`.
  void ExpectError(std::string_view text, int outputs = 1) const;

  // Every way of running it gives what the reference kernels give.
  void ExpectSameAsReference(int outputs = 1) const;

  // The outputs of the reference kernels at the first opset, for checks of the test's own.
  std::vector<Value> Run(int outputs = 1) const;

 private:
  NodeDef definition_;
  std::vector<int> opsets_;
  std::vector<std::optional<Value>> inputs_;
  double tolerance_ = 1e-5;
};

}  // namespace ortlite::testing
