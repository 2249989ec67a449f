"""OrtValue and IOBinding. Their memory is always the host's."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ortlite import _errors
from ortlite._dtypes import ELEMENT_TYPES, STRING, UNDEFINED, Array, as_dtype, to_code, to_dtype, type_string
from ortlite._environment import has_cuda
from ortlite._errors import InvalidArgument
from ortlite._values import Holder, from_dlpack, to_array


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu" and not (device_type.lower() == "cuda" and has_cuda()):
        raise _errors.NotImplemented(f"the device {device_type!r} is not available")


def _at_address(device_type: str, element_type: Any, shape: Sequence[int], address: int) -> Array:
    if device_type.lower() != "cpu":
        raise _errors.NotImplemented(f"only an address in host memory can be bound, not one on {device_type!r}")
    dtype = as_dtype(element_type)
    if to_code(dtype) == STRING or ELEMENT_TYPES[to_code(dtype)].packed_bits:
        raise _errors.NotImplemented(f"elements of type {dtype} cannot be bound by address")
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size > 0 and not address):
        raise InvalidArgument(f"cannot bind the shape {list(shape)} at the address {address}")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_char * size).from_address(address)) if size else None)


class OrtValue(Holder):
    """A tensor, a sequence of them, or an empty optional. Make one with the static methods."""

    def __init__(self, value: Array | list[Array] | None) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Any, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU, it shares the memory of a contiguous array."""
        _check_device(device_type)
        array = to_array(numpy_obj)
        if device_type.lower() != "cpu":
            array = array.copy()
        return OrtValue(np.require(array, to_dtype(to_code(array.dtype)), ("C", "A")))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same width."""
        dtype = to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or ELEMENT_TYPES[onnx_element_type].packed_bits:
            raise InvalidArgument(f"cannot read {data.dtype} as {dtype}, whose width differs")
        return OrtValue.ortvalue_from_numpy(data.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _check_device(device_type)
        dtype = as_dtype(element_type)
        return OrtValue(np.full(shape, "", dtype) if dtype.hasobject else np.zeros(shape, dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        return OrtValue.ortvalue_from_numpy(from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise InvalidArgument("the value is not a tensor")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Any) -> None:
        array = to_array(data)
        self._check_fits(array, "the update")
        self.numpy()[...] = array

    def _check_fits(self, array: Any, what: str) -> None:
        own = self.numpy()
        if not isinstance(array, np.ndarray):
            raise InvalidArgument(f"{what} is not a tensor")
        if (to_code(array.dtype), array.shape) != (to_code(own.dtype), own.shape):
            raise InvalidArgument(
                f"{what} is {array.dtype}{list(array.shape)}, but its place is {own.dtype}{list(own.shape)}"
            )
        if not own.flags.writeable:
            raise InvalidArgument(f"the place for {what} is read-only")

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        arrays = self._value if self.is_tensor_sequence() else [self.numpy()]
        return to_code(arrays[0].dtype) if arrays else UNDEFINED

    def data_type(self) -> str:
        return type_string(self.element_type(), self.is_tensor_sequence())

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False


class IOBinding:
    """Inputs, and places for outputs, for InferenceSession.run_with_iobinding. Use each from one thread at a time."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._value

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The caller keeps the memory at `buffer_ptr` alive."""
        self._inputs[name] = _at_address(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output."""
        if buffer_ptr is None:
            _check_device(device_type)
            self._places[name], self._results[name] = None, OrtValue(None)
        elif element_type is None or shape is None:
            raise InvalidArgument(f"the output {name!r} is bound to an address, so it needs a type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_at_address(device_type, element_type, shape, buffer_ptr)))

    def _store(self, results: list[Any]) -> None:
        """Writes all the results or none."""
        outputs = list(zip(self._places.items(), results, strict=True))
        for (name, place), result in outputs:
            if place is not None:
                place._check_fits(result, f"the output {name!r}")
        for (name, place), result in outputs:
            if place is None:
                self._results[name] = OrtValue(result)
            else:
                place.numpy()[...] = result

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [output.numpy().copy() if output.is_tensor() else output._value for output in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect: a run is complete when it returns."""

    def synchronize_outputs(self) -> None:
        """Has no effect: a run is complete when it returns."""
