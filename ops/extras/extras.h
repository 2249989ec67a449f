// The optional library ortlite_extras. Targets that link it have ORTLITE_HAS_EXTRAS defined.
#pragma once

namespace ortlite {

// Adds ImageDecoder and RegexFullMatch to Registry::Global(). Call it before any model is loaded; calling it again
// does nothing. A model that names one of them loads ortlite_codecs.so, from beside the binary that holds this function
// or else from the library search path.
void RegisterExtras();

}  // namespace ortlite
