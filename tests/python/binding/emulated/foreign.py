"""Another CUDA library, which follows DLPack and the CUDA array interface, and shares no code with ortlite's side.

The emulator does a stream's work only once something waits for it, so a missing wait gives stale numbers.
"""

import ctypes
from typing import Any

import numpy as np

from tests.python.testing import EMULATED_MODULE

TO_DEVICE, TO_HOST, ON_DEVICE = 1, 2, 3
DEFAULT_STREAM = 1
DLPACK_CUDA = 2

_library = ctypes.CDLL(str(EMULATED_MODULE))
_pointer = ctypes.c_void_p
_allocate = ctypes.CFUNCTYPE(_pointer, ctypes.c_int64, ctypes.c_int)(("EmulatedAllocate", _library))
_copy = ctypes.CFUNCTYPE(None, _pointer, _pointer, ctypes.c_int64, ctypes.c_int, _pointer)(("EmulatedCopy", _library))
_counter = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(("EmulatedCounter", _library))
_content = ctypes.PYFUNCTYPE(_pointer, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
make_stream = ctypes.CFUNCTYPE(_pointer)(("EmulatedMakeStream", _library))
destroy_stream = ctypes.CFUNCTYPE(None, _pointer)(("EmulatedDestroyStream", _library))
order = ctypes.CFUNCTYPE(None, _pointer, _pointer)(("EmulatedOrder", _library))
wait = ctypes.CFUNCTYPE(None, _pointer)(("EmulatedWait", _library))


def counter(name: str) -> int:
    return int(_counter(name.encode()))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", _pointer),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def is_versioned(capsule: Any) -> bool:
    return bool(_name(capsule) == b"dltensor_versioned")


def tensor_in(capsule: Any) -> DLTensor:
    """With a version, it follows that, a context, a deleter and flags."""
    return DLTensor.from_address(_content(capsule, _name(capsule)) + 32 * is_versioned(capsule))


def read(address: int, like: Any, stream: int) -> Any:
    """What a kernel in `stream` would see."""
    array = np.empty(like.shape, like.dtype)
    _copy(array.ctypes.data, address, array.nbytes, TO_HOST, stream)
    wait(stream)
    return array


def _filled(values: Any, device_id: int = 0) -> int:
    address: int = _allocate(max(1, values.nbytes), device_id)
    if device_id == 0:
        _copy(address, values.ctypes.data, values.nbytes, TO_DEVICE, DEFAULT_STREAM)
        wait(DEFAULT_STREAM)
    return address


class Array:
    """Its values are still queued in its stream when it is made. Until then it holds zeros."""

    def __init__(self, values: Any, device_id: int = 0) -> None:
        self.stream, self.device_id = make_stream(), device_id
        self.address = _filled(np.zeros_like(values), device_id)
        # numpy describes the memory, and never touches it.
        memory = (ctypes.c_char * values.nbytes).from_address(self.address)
        self.view: Any = np.ndarray(values.shape, values.dtype, memoryview(memory))
        if device_id == 0:
            self.write(values)

    def write(self, values: Any) -> None:
        _copy(self.address, _filled(np.ascontiguousarray(values)), values.nbytes, ON_DEVICE, self.stream)

    def read(self, stream: int | None = None) -> Any:
        return read(self.address, self.view, stream or self.stream)


class OldDlpackArray(Array):
    code: int | None = None  # In place of numpy's.

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device_id

    def capsule(self, stream: int | None, **options: Any) -> Any:
        assert stream != 0
        if stream != -1:
            order(self.stream, stream or DEFAULT_STREAM)
        capsule = self.view.__dlpack__(**options)
        tensor = tensor_in(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code = self.code or tensor.code
        tensor.data, tensor.byte_offset = self.address, (tensor.data or self.address) - self.address
        return capsule

    def __dlpack__(self, *, stream: int | None = None) -> Any:
        return self.capsule(stream)


class DlpackArray(OldDlpackArray):
    def __dlpack__(self, *, stream: int | None = None, max_version: tuple[int, int] | None = None) -> Any:
        return self.capsule(stream, max_version=max_version)


class InterfaceArray(Array):
    def __init__(self, values: Any, device_id: int = 0, **entries: Any) -> None:
        super().__init__(values, device_id)
        self.entries = entries

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self.view.__array_interface__, "version": 3, "stream": self.stream, **self.entries}
