// Custom operators whose functions are written in Python.
#pragma once

#include <nanobind/nanobind.h>

#include "ortlite/custom_operator.h"

namespace ortlite::python {

// From an `Adaptor` of _operators.py, which the caller keeps alive: a reference from here would hide cycles from
// Python's collector.
CustomOperator ToOperator(nanobind::handle adaptor);

}  // namespace ortlite::python
