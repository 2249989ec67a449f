#include "ops/registry.h"

namespace ortlite {

void RegisterMaps(Registry& registry);

void RegisterMlOps(Registry& registry) { RegisterMaps(registry); }

}  // namespace ortlite
