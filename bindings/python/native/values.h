// Values between Python and the library. Contiguous arrays of numpy's own number types pass here, and so does a
// CudaTensor. All else goes through the converters of _values.py.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bindings/python/native/cuda_tensor.h"
#include "ortlite/value.h"

namespace ortlite::python {

void SetConverters(nb::handle array_type, nb::handle holder_type, nb::handle encode, nb::handle encode_place,
                   nb::handle decode);

// Text in a model need not be UTF-8, so both ways use Python's surrogate escapes.
nb::object ToPython(std::string_view text);
std::string ToText(nb::handle text);

nb::tuple ToPython(const Shape& shape);
Shape ToShape(nb::handle sizes);

// A writable array that keeps the tensor's elements alive, a list of those, dicts, or None. A tensor on the card
// `device_id` becomes a CudaTensor instead of an array.
nb::object ToPython(const Value& value, int device_id = 0);

// Lends the memory of Python objects to tensors, for as long as it lives. Destroy it with the GIL held.
class Lender {
 public:
  // Lends tensors in device memory too. Their producers are asked to have them ready in `stream`.
  void AllowDevice(void* stream) { stream_ = stream; }

  // `object`, or what it holds, if that needs no conversion in Python, else a Value of kind kNone.
  Value LendPlain(nb::handle object);

  // `declared` gives a type to lists and Python numbers, and a name to errors.
  Value Lend(nb::handle object, const ValueInfo& declared);

  // For the output `name`. No tensor if a run cannot write to `object` as it lies.
  Tensor LendPlace(const std::string& name, nb::handle object);

  // From a CudaTensor or from (type, shape, elements), whose elements are a list of texts or an array of bytes.
  Tensor LendEncoded(nb::handle encoded);

  const std::vector<CudaTensor*>& device_tensors() const { return device_tensors_; }

 private:
  struct ReleaseBuffer {
    void operator()(Py_buffer* buffer) const;
  };
  using Buffer = std::unique_ptr<Py_buffer, ReleaseBuffer>;  // It may point into itself, so it must not move.

  const Py_buffer* Hold(nb::handle array);
  nb::object StreamNumber() const;

  void* stream_ = nullptr;  // Null if only host memory will do.
  std::vector<Buffer> buffers_;
  std::vector<nb::object> held_;
  std::vector<CudaTensor*> device_tensors_;  // Among `held_`.
};

// For types that numpy cannot take through DLPack: DLPack's type code, and the elements as unsigned integers.
nb::tuple ViewDlpackBits(nb::handle object);

// The other way: an object that offers such an array through DLPack as the type of that code.
nb::object OfferDlpackBits(nb::handle bits, uint8_t dlpack_code);

}  // namespace ortlite::python
