// The operator as a plug-in.
#include "ortlite/plugin.h"

#include "reflection_pad.h"

ORTLITE_PLUGIN(example::ReflectionPadNd())
