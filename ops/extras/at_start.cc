// Part of the shared and the static library, whose users cannot call RegisterExtras.
#include "ops/extras/extras.h"

[[maybe_unused]] static const bool kRegistered = (ortlite::RegisterExtras(), true);
