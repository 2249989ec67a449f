#include "ops/registry.h"

namespace ortlite {

void RegisterNnOps(Registry& /*registry*/) {}

}  // namespace ortlite
