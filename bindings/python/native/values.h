// Values between Python and the library. Contiguous arrays of numpy's own number types pass here; all else goes through
// `encode` and `decode` of _values.py.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "ortlite/value.h"

namespace ortlite::python {

namespace nb = nanobind;

void SetConverters(nb::handle array_type, nb::handle encode, nb::handle decode);

// Text in a model need not be UTF-8, so both ways use Python's surrogate escapes.
nb::object ToPython(std::string_view text);
std::string ToText(nb::handle text);

nb::tuple ToPython(const Shape& shape);
Shape ToShape(nb::handle sizes);

// A writable array that keeps the tensor's elements alive, a list of those, or None.
nb::object ToPython(const Value& value);

// Lends the memory of Python objects to tensors, for as long as it lives. Destroy it with the GIL held.
class Lender {
 public:
  // `object` if it needs no conversion, else a Value of kind kNone.
  Value LendPlain(nb::handle object);

  // `declared` gives a type to lists and Python numbers, and a name to errors.
  Value Lend(nb::handle object, const ValueInfo& declared);

 private:
  const Py_buffer* Hold(nb::handle array);
  Tensor LendEncoded(nb::handle encoded);

  std::vector<nb::object> views_;
};

// For types that numpy cannot take through DLPack: DLPack's type code, and the elements as unsigned integers.
nb::tuple ViewDlpackBits(nb::handle object);

}  // namespace ortlite::python
