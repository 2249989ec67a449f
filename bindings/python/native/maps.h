// Maps between Python and the library. A dict of Python's own numbers passes here, and all else through _maps.py.
#pragma once

#include "bindings/python/native/values.h"

namespace ortlite::python {

void SetMapEncoder(nb::handle encode);

// A dict, or a list of dicts.
nb::object MapsToPython(const Value& maps);

// For an input that is declared as a map, or as a sequence of maps.
Value LendMaps(nb::handle object, const ValueInfo& declared, Lender& lender);

}  // namespace ortlite::python
