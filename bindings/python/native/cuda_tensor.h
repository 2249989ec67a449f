// Tensors in a GPU's memory, as Python holds them. _cuda.py speaks the protocols by which they come and go.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "ortlite/tensor.h"

namespace ortlite::python {

namespace nb = nanobind;

// The GIL guards it.
struct CudaTensor {
  Tensor tensor;
  int device_id = 0;
  bool read_only = false;
  nb::object keeper;  // Keeps another library's memory alive.

  // Whoever waits for this stream has waited for all work that uses the elements. Null if there is none. After an
  // enqueued run it is a stream of ours: the caller's may be destroyed, and its handle given to another.
  std::shared_ptr<void> finished_in;
  bool hands_back =
      false;  // Its producer goes on in `finished_in`, which must therefore follow a run that is enqueued.
};

// CUDA's default stream has the handles 0 and 1, of which the protocols allow only the latter.
inline void* const kLegacyStream = reinterpret_cast<void*>(1);

// Python has streams as numbers.
void* ToStream(nb::handle number);

void DefineCudaTensor(nb::module_& module);

}  // namespace ortlite::python
