#include "ops/registry.h"

namespace ortlite {

void RegisterEncoders(Registry& registry);
void RegisterFeatures(Registry& registry);
void RegisterLinearModels(Registry& registry);
void RegisterMaps(Registry& registry);
void RegisterSupportVectorMachines(Registry& registry);
void RegisterTrees(Registry& registry);

void RegisterMlOps(Registry& registry) {
  RegisterEncoders(registry);
  RegisterFeatures(registry);
  RegisterLinearModels(registry);
  RegisterMaps(registry);
  RegisterSupportVectorMachines(registry);
  RegisterTrees(registry);
}

}  // namespace ortlite
