#include "ops/registry.h"

namespace ortlite {

void RegisterRecurrentOps(Registry& /*registry*/) {}

}  // namespace ortlite
