#include "ops/registry.h"

namespace ortlite {

void RegisterIntegerProducts(Registry& registry);
void RegisterMatMulNBits(Registry& registry);
void RegisterQLinear(Registry& registry);
void RegisterQuantize(Registry& registry);

void RegisterQuantizationOps(Registry& registry) {
  RegisterIntegerProducts(registry);
  RegisterMatMulNBits(registry);
  RegisterQLinear(registry);
  RegisterQuantize(registry);
}

}  // namespace ortlite
