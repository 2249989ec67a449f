#include "bindings/onnxruntime/signature.h"

#include <limits>

#include "bindings/onnxruntime/providers.h"
#include "bindings/onnxruntime/types.h"
#include "core/error.h"

namespace ortlite::onnxruntime {
namespace {

// The versions that added members to OrtCustomOp.
constexpr uint32_t kFirstWithOptional = 8;
constexpr uint32_t kFirstWithVariadic = 14;
constexpr uint32_t kFirstWithStatuses = 16;
constexpr uint32_t kFirstWithOpsets = 17;

// The members of OrtCustomOp that describe its inputs, or its outputs. None is read unless its version has it.
struct Members {
  decltype(&OrtCustomOp::input_count) count;
  decltype(&OrtCustomOp::input_type) type;
  decltype(&OrtCustomOp::input_presence) presence;
  decltype(&OrtCustomOp::least_inputs) least;
  decltype(&OrtCustomOp::inputs_are_alike) are_alike;
};

Formals FormalsOf(const OrtCustomOp& op, const Members& members) {
  if (op.*members.count == nullptr || op.*members.type == nullptr) Invalid("a custom operator does not tell its types");
  const bool tells_presence = op.version >= kFirstWithOptional && op.*members.presence != nullptr;
  const size_t count = (op.*members.count)(&op);
  Formals formals;
  for (size_t index = 0; index < count; ++index) {
    const Presence presence = tells_presence ? (op.*members.presence)(&op, index) : Presence::kRequired;
    formals.list.push_back({ToDType((op.*members.type)(&op, index)), presence});
    if (presence != Presence::kVariadic) continue;
    if (index + 1 < count) Invalid("only the last input or output of a custom operator may be variadic");
    if (op.version < kFirstWithVariadic) continue;
    if (op.*members.least != nullptr) formals.least_variadic = (op.*members.least)(&op);
    if (op.*members.are_alike != nullptr) formals.variadic_are_alike = (op.*members.are_alike)(&op) != 0;
  }
  return formals;
}

}  // namespace

std::string Formals::CountProblem(std::span<const std::string> names, std::string_view role) const {
  const bool is_variadic = !list.empty() && list.back().presence == Presence::kVariadic;
  if (names.size() > list.size() && !is_variadic) {
    return fmt::format("it has {} {}s, but the operator has at most {}", names.size(), role, list.size());
  }
  for (size_t index = 0; index < list.size(); ++index) {
    if (list[index].presence == Presence::kRequired && (index >= names.size() || names[index].empty())) {
      return fmt::format("its {} {} is missing", role, index);
    }
  }
  const int64_t least = std::ssize(list) - 1 + least_variadic;
  if (is_variadic && least_variadic > 0 && std::ssize(names) < least) {
    return fmt::format("it has {} {}s, but the operator has at least {}", names.size(), role, least);
  }
  return "";
}

Signature::Signature(const OrtCustomOp& op)
    : op(&op),
      last_opset(std::numeric_limits<int>::max()),
      returns_statuses(op.version >= kFirstWithStatuses && op.create_checked != nullptr &&
                       op.compute_checked != nullptr),
      infers(op.version >= kFirstWithOpsets && op.infer != nullptr) {
  const char* const given_name = op.name != nullptr ? op.name(&op) : nullptr;
  if (given_name == nullptr) Invalid("a custom operator has no name");
  name = given_name;
  if (op.destroy == nullptr || (!returns_statuses && (op.create == nullptr || op.compute == nullptr))) {
    Invalid("the custom operator {} lacks a function that creates, runs or destroys its kernel", Quoted(name));
  }
  const char* const given_provider = op.provider != nullptr ? op.provider(&op) : nullptr;
  if (given_provider != nullptr && Text(given_provider) != kCpuProvider) provider = given_provider;
  inputs = FormalsOf(op, {&OrtCustomOp::input_count, &OrtCustomOp::input_type, &OrtCustomOp::input_presence,
                          &OrtCustomOp::least_inputs, &OrtCustomOp::inputs_are_alike});
  outputs = FormalsOf(op, {&OrtCustomOp::output_count, &OrtCustomOp::output_type, &OrtCustomOp::output_presence,
                           &OrtCustomOp::least_outputs, &OrtCustomOp::outputs_are_alike});
  if (op.version >= kFirstWithOpsets && op.first_opset != nullptr) first_opset = op.first_opset(&op);
  if (op.version >= kFirstWithOpsets && op.last_opset != nullptr) last_opset = op.last_opset(&op);
}

std::string Signature::TypeProblem(std::span<const DType> dtypes) const {
  DType alike = DType::kUndefined;
  for (size_t index = 0; index < dtypes.size(); ++index) {
    if (dtypes[index] == DType::kUndefined) continue;
    const Formals::Formal& formal = inputs.At(index);
    DType wanted = formal.dtype;
    if (wanted == DType::kUndefined && formal.presence == Presence::kVariadic && inputs.variadic_are_alike) {
      wanted = alike = alike != DType::kUndefined ? alike : dtypes[index];
    }
    if (wanted != DType::kUndefined && dtypes[index] != wanted) {
      return fmt::format("input {} is {}, but the operator takes {}", index, Name(dtypes[index]), Name(wanted));
    }
  }
  return "";
}

}  // namespace ortlite::onnxruntime
