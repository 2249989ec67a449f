// From accepted offers to steps, once the layouts are final.
#pragma once

#include <vector>

#include "runtime/plan/plan.h"
#include "runtime/plan/slots.h"

namespace ortlite {

struct PendingStep {
  const TypedNode* node = nullptr;  // Null for the copy of a result.
  Offer offer;
  int home = 0;
  std::vector<int> inputs;  // Slots.
  std::vector<int> outputs;
  bool is_copy = false;  // It serves the node, without computing it.
};

// Moves a dense buffer from the host to the device of a backend, or back.
Offer TransferOffer(const Backend& device, bool upload, int rank);

// Fills the steps of `plan`, and moves the buffers there.
void PrepareSteps(const std::vector<PendingStep>& pending, Slots& slots, const Absorbed& absorbed, WeightCache& weights,
                  Plan& plan);

}  // namespace ortlite
