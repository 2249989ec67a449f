#include "ops/registry.h"

namespace ortlite {

void RegisterAttention(Registry& registry);
void RegisterStatefulLayers(Registry& registry);

void RegisterTransformerOps(Registry& registry) {
  RegisterAttention(registry);
  RegisterStatefulLayers(registry);
}

}  // namespace ortlite
