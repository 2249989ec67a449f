#include "ops/registry.h"

namespace ortlite {

void RegisterBinary(Registry& registry);
void RegisterMatMul(Registry& registry);
void RegisterReductions(Registry& registry);
void RegisterSoftmax(Registry& registry);
void RegisterUnary(Registry& registry);

void RegisterMathOps(Registry& registry) {
  RegisterBinary(registry);
  RegisterMatMul(registry);
  RegisterReductions(registry);
  RegisterSoftmax(registry);
  RegisterUnary(registry);
}

}  // namespace ortlite
