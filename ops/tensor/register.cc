#include "ops/registry.h"

namespace ortlite {

void RegisterCast(Registry& registry);
void RegisterConcat(Registry& registry);
void RegisterConstant(Registry& registry);
void RegisterGather(Registry& registry);
void RegisterNonZero(Registry& registry);
void RegisterPad(Registry& registry);
void RegisterPositional(Registry& registry);
void RegisterReshape(Registry& registry);
void RegisterScatter(Registry& registry);
void RegisterSelect(Registry& registry);
void RegisterSlice(Registry& registry);
void RegisterTranspose(Registry& registry);

void RegisterTensorOps(Registry& registry) {
  RegisterCast(registry);
  RegisterConcat(registry);
  RegisterConstant(registry);
  RegisterGather(registry);
  RegisterNonZero(registry);
  RegisterPad(registry);
  RegisterPositional(registry);
  RegisterReshape(registry);
  RegisterScatter(registry);
  RegisterSelect(registry);
  RegisterSlice(registry);
  RegisterTranspose(registry);
}

}  // namespace ortlite
