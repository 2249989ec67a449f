#include "ops/registry.h"

namespace ortlite {

void RegisterBinary(Registry& registry);
void RegisterDeterminant(Registry& registry);
void RegisterEinsum(Registry& registry);
void RegisterFourier(Registry& registry);
void RegisterGroupedMatMul(Registry& registry);
void RegisterMatMul(Registry& registry);
void RegisterRandom(Registry& registry);
void RegisterReductions(Registry& registry);
void RegisterSignalWeights(Registry& registry);
void RegisterSoftmax(Registry& registry);
void RegisterUnary(Registry& registry);

void RegisterMathOps(Registry& registry) {
  RegisterBinary(registry);
  RegisterDeterminant(registry);
  RegisterEinsum(registry);
  RegisterFourier(registry);
  RegisterGroupedMatMul(registry);
  RegisterMatMul(registry);
  RegisterRandom(registry);
  RegisterReductions(registry);
  RegisterSignalWeights(registry);
  RegisterSoftmax(registry);
  RegisterUnary(registry);
}

}  // namespace ortlite
