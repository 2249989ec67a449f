#include "ops/registry.h"

namespace ortlite {

void RegisterTensorOps(Registry& /*registry*/) {}

}  // namespace ortlite
