#include "bindings/python/native/cuda_tensor.h"

#include <nanobind/ndarray.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "bindings/python/native/interpreter.h"
#include "bindings/python/native/values.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "ortlite/device.h"

namespace ortlite::python {
namespace {

uintptr_t NumberOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// `stream` is the one in whose order the elements are ready, or None.
void Borrow(CudaTensor* self, int code, nb::handle shape, uintptr_t address, int device_id, nb::object keeper,
            bool read_only, nb::handle stream, bool hands_back) {
  Tensor tensor = Tensor::Borrow(DTypeFromCode(code), ToShape(shape), reinterpret_cast<void*>(address), Device::kCuda);
  void* ready_in = stream.is_none() ? nullptr : ToStream(stream);
  const std::shared_ptr<void> unowned(std::shared_ptr<void>(), ready_in);
  new (self) CudaTensor{std::move(tensor), device_id, read_only, std::move(keeper), unowned, hands_back};
}

CudaTensor Allocate(int code, nb::handle sizes, int device_id) {
  Tensor tensor;
  LibraryCall().Run([&, shape = ToShape(sizes)] { tensor = AllocateOnGpu(DTypeFromCode(code), shape, device_id); });
  return {std::move(tensor), device_id};
}

void Assign(const CudaTensor& self, nb::handle encoded) {
  Lender lender;
  lender.AllowDevice(kLegacyStream);
  const Tensor source = lender.LendEncoded(encoded);
  LibraryCall().Run([&] { CopyTensor(source, self.tensor); });
}

nb::object Download(const CudaTensor& self) {
  Tensor copy;
  LibraryCall().Run([&] {
    copy = UninitializedTensor(self.tensor.dtype(), self.tensor.shape());
    CopyTensor(self.tensor, copy);
  });
  return ToPython(copy);
}

void OrderBefore(const CudaTensor& self, nb::handle number) {
  void* stream = ToStream(number);
  if (self.finished_in == nullptr || self.finished_in.get() == stream) return;
  LibraryCall().Run([&, earlier = self.finished_in] { OrderStreams(earlier.get(), stream, self.device_id); });
}

template <typename... Access>
nb::object ExportAs(nb::handle owner, const CudaTensor& self, uint8_t dlpack_code) {
  const std::vector<size_t> sizes(self.tensor.shape().begin(), self.tensor.shape().end());
  const nb::dlpack::dtype dtype{dlpack_code, static_cast<uint8_t>(BitWidth(self.tensor.dtype())), 1};
  return nb::ndarray<nb::array_api, Access...>(const_cast<void*>(self.tensor.data()), sizes.size(), sizes.data(), owner,
                                               nullptr, dtype, nb::device::cuda::value, self.device_id)
      .cast(nb::rv_policy::reference);
}

nb::object Export(nb::handle owner, uint8_t dlpack_code) {
  const auto& self = nb::cast<const CudaTensor&>(owner);
  return self.read_only ? ExportAs<nb::ro>(owner, self, dlpack_code) : ExportAs<>(owner, self, dlpack_code);
}

template <typename... Access>
nb::object TryOpening(nb::handle capsule) {
  nb::ndarray<nb::array_api, Access...> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) return nb::none();
  const auto list = [&](const int64_t* first) { return ToPython(Shape(first, first + array.ndim())); };
  const nb::dlpack::dtype dtype = array.dtype();
  return nb::make_tuple(array.cast(nb::rv_policy::reference), array.device_type(), array.device_id(),
                        NumberOf(array.data()), list(array.shape_ptr()), list(array.stride_ptr()),
                        nb::make_tuple(dtype.code, dtype.bits, dtype.lanes), sizeof...(Access) > 0);
}

// A refusal leaves the capsule unused.
nb::object OpenCapsule(const nb::capsule& capsule) {
  const nb::object writable = TryOpening<>(capsule);
  return writable.is_none() ? TryOpening<nb::ro>(capsule) : writable;
}

// Negative for the host's memory.
int CardOf(uintptr_t address) {
  int device_id = -1;
  LibraryCall().Run([&] {
    const MemoryPlace place = PlaceOf(reinterpret_cast<void*>(address));
    if (place.kind == MemoryKind::kDevice || place.kind == MemoryKind::kManaged) device_id = place.device_id;
  });
  return device_id;
}

}  // namespace

void* ToStream(nb::handle number) {
  uintptr_t handle = 0;
  if (!nb::try_cast(number, handle)) nb::raise_type_error("a stream must be a cudaStream_t as an int of 0 or more");
  return handle == 0 ? kLegacyStream : reinterpret_cast<void*>(handle);
}

void DefineCudaTensor(nb::module_& module) {
  module.def("open_capsule", OpenCapsule);
  module.def("card_of", CardOf);
  module.def("wait_for_card", [](int device_id) { LibraryCall().Run([&] { WaitForGpu(device_id); }); });

  nb::class_<CudaTensor>(module, "CudaTensor")
      .def("__init__", Borrow, nb::arg("code"), nb::arg("shape"), nb::arg("address"), nb::arg("device_id"),
           nb::arg("keeper") = nb::none(), nb::arg("read_only") = false, nb::arg("stream") = nb::none(),
           nb::arg("hands_back") = false)
      .def_static("allocate", Allocate)
      .def_ro("device_id", &CudaTensor::device_id)
      .def_ro("read_only", &CudaTensor::read_only)
      .def_prop_ro("code", [](const CudaTensor& self) { return static_cast<int>(self.tensor.dtype()); })
      .def_prop_ro("shape", [](const CudaTensor& self) { return ToPython(self.tensor.shape()); })
      .def_prop_ro("nbytes", [](const CudaTensor& self) { return self.tensor.byte_size(); })
      .def_prop_ro("address", [](const CudaTensor& self) { return NumberOf(self.tensor.data()); })
      .def_prop_ro("stream", [](const CudaTensor& self) { return NumberOf(self.finished_in.get()); })
      .def("assign", Assign)
      .def("download", Download)
      .def("order_before", OrderBefore)
      .def("export", Export);
}

}  // namespace ortlite::python
