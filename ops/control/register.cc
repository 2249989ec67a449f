#include "ops/registry.h"

namespace ortlite {

void RegisterFlow(Registry& registry);
void RegisterScan(Registry& registry);
void RegisterSequence(Registry& registry);

void RegisterControlOps(Registry& registry) {
  RegisterFlow(registry);
  RegisterScan(registry);
  RegisterSequence(registry);
}

}  // namespace ortlite
