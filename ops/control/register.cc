#include "ops/registry.h"

namespace ortlite {

void RegisterControlOps(Registry& /*registry*/) {}

}  // namespace ortlite
