// What a client's custom operator says that it takes and gives, whichever version of the interface it was built for.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bindings/onnxruntime/entries.h"
#include "ortlite/tensor.h"

namespace ortlite::onnxruntime {

// The inputs, or the outputs.
struct Formals {
  struct Formal {
    DType dtype;  // Undefined for any.
    Presence presence;
  };

  // The one that a node's value at `index` stands for: a variadic last one takes all the rest.
  const Formal& At(size_t index) const { return list[index < list.size() ? index : list.size() - 1]; }

  // Why a node's values do not fit, or empty. An absent one has no name.
  std::string CountProblem(std::span<const std::string> names, std::string_view role) const;

  std::vector<Formal> list;
  int least_variadic = 1;
  bool variadic_are_alike = true;
};

struct Signature {
  // Throws if a function is missing.
  explicit Signature(const OrtCustomOp& op);

  // Why inputs of these types do not fit, or empty. An undefined one is absent, or not known yet.
  std::string TypeProblem(std::span<const DType> dtypes) const;

  const OrtCustomOp* op;
  std::string name;
  std::string provider;  // Empty for the CPU.
  Formals inputs;
  Formals outputs;
  int first_opset = 1;
  int last_opset;
  bool returns_statuses;  // From create_checked and compute_checked, which take the place of the older two.
  bool infers;
};

}  // namespace ortlite::onnxruntime
