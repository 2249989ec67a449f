#include "ops/registry.h"

namespace ortlite {

void RegisterMathOps(Registry& /*registry*/) {}

}  // namespace ortlite
