#include "ops/registry.h"

namespace ortlite {

void RegisterContribOps(Registry& /*registry*/) {}

}  // namespace ortlite
