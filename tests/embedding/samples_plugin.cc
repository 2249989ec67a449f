#include "ortlite/plugin.h"
#include "samples.h"

ORTLITE_PLUGIN(ortlite::samples::Flatten(), ortlite::samples::Describe(), ortlite::samples::Types(),
               ortlite::samples::Throw())
