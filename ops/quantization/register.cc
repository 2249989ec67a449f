#include "ops/registry.h"

namespace ortlite {

void RegisterQuantizationOps(Registry& /*registry*/) {}

}  // namespace ortlite
