// What RNN, GRU and LSTM make of their gates' sums.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"
#include "ops/recurrent/recurrence.h"

namespace ortlite::cpu {

// The equations of one direction, for `units` of the `hidden` ones of one sequence. Each pointer is to the first of
// those units, and one gate lies `hidden` after the other. They overwrite the sums in `gates`.
class GateEquations {
 public:
  GateEquations(const Routines& simd, const RecurrenceSettings& settings, int64_t direction, int64_t hidden,
                int64_t units);

  void UpdateRnn(float* gates, float* state) const;

  // Leaves the reset state in the place of the reset gate, unless the linear part comes first.
  void ResetGru(float* gates, const float* previous) const;
  void UpdateGru(float* gates, const float* projected, const float* previous, float* state) const;

  void UpdateLstm(float* gates, const float* peepholes, float* state, float* cell) const;

 private:
  void Combine(Function function, const float* a, const float* b, float* result) const;
  void Activate(const GateActivation& activation, const float* from, float* to, int64_t count) const;
  void Gate(int activation, float* sums, int64_t gates) const;

  const Routines& simd_;
  const RecurrenceSettings& settings_;
  const GateActivation* activations_;
  int64_t hidden_;
  int64_t units_;
};

}  // namespace ortlite::cpu
