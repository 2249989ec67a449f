#include "ortlite/model.h"

namespace ortlite {

std::string_view Version() { return ORTLITE_VERSION; }

}  // namespace ortlite
