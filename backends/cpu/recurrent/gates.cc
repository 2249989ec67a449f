#include "backends/cpu/recurrent/gates.h"

#include <algorithm>
#include <array>
#include <limits>

namespace ortlite::cpu {
namespace {

Function VectorFunction(GateActivation::Kind kind) {
  using Kind = GateActivation::Kind;
  switch (kind) {
    case Kind::kSigmoid:
      return Function::kSigmoid;
    case Kind::kTanh:
      return Function::kTanh;
    case Kind::kRelu:
      return Function::kRelu;
    case Kind::kLeakyRelu:
      return Function::kLeakyRelu;
    case Kind::kHardSigmoid:
      return Function::kHardSigmoid;
    case Kind::kElu:
      return Function::kElu;
    case Kind::kSoftplus:
      return Function::kSoftplus;
    default:
      return Function::kOther;
  }
}

}  // namespace

GateEquations::GateEquations(const Routines& simd, const RecurrenceSettings& settings, int64_t direction,
                             int64_t hidden, int64_t units)
    : simd_(simd),
      settings_(settings),
      activations_(&settings.activations[direction * settings.activations_per_direction()]),
      hidden_(hidden),
      units_(units) {}

void GateEquations::UpdateRnn(float* gates, float* state) const {
  Gate(0, gates, 1);
  std::copy_n(gates, units_, state);
}

void GateEquations::ResetGru(float* gates, const float* previous) const {
  Gate(0, gates, 2);
  if (!settings_.linear_before_reset) Combine(Function::kMul, gates + hidden_, previous, gates + hidden_);
}

void GateEquations::UpdateGru(float* gates, const float* projected, const float* previous, float* state) const {
  float* candidate = gates + 2 * hidden_;
  if (settings_.linear_before_reset) {
    Combine(Function::kMul, candidate, gates + hidden_, candidate);
    Combine(Function::kAdd, candidate, projected + 2 * hidden_, candidate);
  }
  Gate(1, candidate, 1);
  Combine(Function::kSub, previous, candidate, state);
  Combine(Function::kMul, state, gates, state);
  Combine(Function::kAdd, state, candidate, state);
}

void GateEquations::UpdateLstm(float* gates, const float* peepholes, float* state, float* cell) const {
  float* output = gates + hidden_;
  float* forget = gates + 2 * hidden_;
  float* candidate = gates + 3 * hidden_;
  // Until the new state is known, its place holds each peephole's product with the cell.
  const auto peep = [&](int gate) {
    Combine(Function::kMul, peepholes + gate * hidden_, cell, state);
    Combine(Function::kAdd, gates + gate * hidden_, state, gates + gate * hidden_);
    Gate(0, gates + gate * hidden_, 1);
  };
  if (peepholes == nullptr) {
    Gate(0, gates, 3);
  } else {
    peep(0);
    peep(2);
  }
  if (settings_.input_forget) std::transform(gates, gates + units_, forget, [](float input) { return 1 - input; });
  Gate(1, candidate, 1);
  Combine(Function::kMul, candidate, gates, candidate);
  Combine(Function::kMul, cell, forget, cell);
  Combine(Function::kAdd, cell, candidate, cell);
  if (peepholes != nullptr) peep(1);
  Activate(activations_[2], cell, state, units_);
  Combine(Function::kMul, state, output, state);
}

void GateEquations::Combine(Function function, const float* a, const float* b, float* result) const {
  const std::array<Stream, 3> arguments = {{{a}, {b}}};
  simd_.apply(function, 0, 0, arguments.data(), result, units_);
}

void GateEquations::Activate(const GateActivation& activation, const float* from, float* to, int64_t count) const {
  const Function function = VectorFunction(activation.kind);
  if (function == Function::kOther) {
    std::transform(from, from + count, to, [&](float x) { return static_cast<float>(activation(x)); });
  } else {
    const std::array<Stream, 3> arguments = {{{from}}};
    simd_.apply(function, activation.alpha, activation.beta, arguments.data(), to, count);
  }
}

void GateEquations::Gate(int activation, float* sums, int64_t gates) const {
  const int64_t run = units_ == hidden_ ? gates * hidden_ : units_;
  for (int64_t done = 0; done < gates * units_; done += run) {
    float* first = sums + done / units_ * hidden_;
    if (const float clip = settings_.clip; clip < std::numeric_limits<float>::infinity())
      std::transform(first, first + run, first, [&](float x) { return std::clamp(x, -clip, clip); });
    Activate(activations_[activation], first, first, run);
  }
}

}  // namespace ortlite::cpu
