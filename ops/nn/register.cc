#include "ops/registry.h"

namespace ortlite {

void RegisterConvolutions(Registry& registry);
void RegisterNormalizations(Registry& registry);
void RegisterPools(Registry& registry);
void RegisterResize(Registry& registry);

void RegisterNnOps(Registry& registry) {
  RegisterConvolutions(registry);
  RegisterNormalizations(registry);
  RegisterPools(registry);
  RegisterResize(registry);
}

}  // namespace ortlite
