"""Tensors in a GPU's memory, to and from other libraries: DLPack and the CUDA array interface.

Streams are numbers, as in both protocols: 1 is CUDA's default stream, 2 the calling thread's, and 0 is not allowed.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ortlite import _native
from ortlite._dtypes import DLPACK_CODES, DLPACK_TYPES, ELEMENT_TYPES, FIRST_OF_ML_DTYPES, STRING, to_code, to_dtype
from ortlite._errors import InvalidArgument
from ortlite._native import CudaTensor

DEFAULT_STREAM = 1

DLPACK_CPU, DLPACK_CUDA = 1, 2
DLPACK_HOST_DEVICES = (DLPACK_CPU, 3)  # Ordinary and pinned memory.
_DLPACK_CUDA_DEVICES = (DLPACK_CUDA, 13)  # Ordinary and managed memory.
_DLPACK_VERSION = (1, 1)
_DLPACK_UNORDERED = -1  # As a stream: the consumer sees to the order itself.


def _check_dense(shape: Sequence[int], strides: Sequence[int], step: int) -> None:
    """`step` is the stride of neighbouring elements."""
    if 0 in shape:
        return
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and stride != step:
            raise InvalidArgument(
                f"it has the shape {list(shape)} and the strides {list(strides)}, but a tensor in device memory must "
                "be contiguous in row-major order. PyTorch's contiguous() makes such a copy"
            )
        step *= size


def is_capsule(value: Any) -> bool:
    return type(value).__name__ == "PyCapsule"


def open_capsule(capsule: Any, stream: int) -> Any:
    """A CudaTensor that is ready in `stream`, or else an object that offers the same tensor through DLPack again."""
    opened = _native.open_capsule(capsule)
    if opened is None:
        raise InvalidArgument("its capsule is not DLPack's, or has been used already")
    owner, device_type, device_id, address, shape, strides, (dlpack_code, bits, lanes), read_only = opened
    if device_type not in _DLPACK_CUDA_DEVICES:
        return owner
    if lanes != 1 or (dlpack_code, bits) not in DLPACK_TYPES:
        raise InvalidArgument(f"ONNX has no element type for DLPack's code {dlpack_code} with {lanes} x {bits} bits")
    _check_dense(shape, strides, 1)
    return CudaTensor(DLPACK_TYPES[dlpack_code, bits], shape, address, device_id, owner, read_only, stream)


def _from_dlpack(tensor: Any, stream: int) -> CudaTensor:
    try:
        capsule = tensor.__dlpack__(stream=stream, max_version=_DLPACK_VERSION)
    except TypeError:  # It is from before DLPack had versions.
        capsule = tensor.__dlpack__(stream=stream)
    opened = open_capsule(capsule, stream)
    if not isinstance(opened, CudaTensor):
        raise InvalidArgument("it claims to be in CUDA memory, but its capsule is not")
    return opened


def _from_interface(owner: Any, interface: Mapping[str, Any]) -> CudaTensor:
    if missing := {"shape", "typestr", "data", "version"} - interface.keys():
        raise InvalidArgument(f"its __cuda_array_interface__ lacks {', '.join(sorted(missing))}")
    dtype, shape, (address, read_only) = np.dtype(interface["typestr"]), interface["shape"], interface["data"]
    if interface.get("mask") is not None:
        raise InvalidArgument("it has a mask")
    if not dtype.isnative or to_code(dtype) == STRING:
        raise InvalidArgument(f"elements of type {interface['typestr']!r} cannot be used in device memory")
    if interface.get("strides") is not None:
        _check_dense(shape, interface["strides"], dtype.itemsize)
    # Earlier versions name no stream, and their producers work on the default one.
    stream = interface.get("stream") if interface["version"] >= 3 else DEFAULT_STREAM
    if stream == 0:
        raise InvalidArgument("its __cuda_array_interface__ names the stream 0, which is ambiguous")
    if 0 in shape:
        return CudaTensor(to_code(dtype), shape, 0, 0)
    if (device_id := _native.card_of(address)) < 0:
        raise InvalidArgument(f"its __cuda_array_interface__ names the address {address:#x}, which is in host memory")
    return CudaTensor(to_code(dtype), shape, address, device_id, owner, bool(read_only), stream, True)


def speaks_a_protocol(value: Any) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def borrow(value: Any, stream: int) -> CudaTensor | None:
    """None unless the value lies in CUDA memory. Through DLPack, its producer has it ready in `stream`."""
    if isinstance(value, CudaTensor):
        return value
    if hasattr(value, "__dlpack_device__"):
        return _from_dlpack(value, stream) if value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES else None
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(value, interface)


def to_capsule(tensor: CudaTensor, stream: int | None, max_version: tuple[int, int] | None) -> Any:
    """The consumer's stream then follows the runs that were enqueued with the tensor."""
    if tensor.code not in DLPACK_CODES:
        raise BufferError(f"elements of type {ELEMENT_TYPES[tensor.code].onnx_name} cannot pass through DLPack")
    if tensor.read_only and (max_version is None or max_version[0] < 1):
        raise BufferError("the tensor is read-only, which DLPack can tell only from version 1 on")
    if stream is not None and stream < DEFAULT_STREAM and stream != _DLPACK_UNORDERED:
        raise InvalidArgument(f"the stream is {stream}, but must be None, -1, or 1 or more")
    if stream != _DLPACK_UNORDERED:
        tensor.order_before(stream or DEFAULT_STREAM)
    return tensor.export(DLPACK_CODES[tensor.code]).__dlpack__(max_version=max_version)


def to_interface(tensor: CudaTensor) -> dict[str, Any]:
    if tensor.code >= FIRST_OF_ML_DTYPES:
        raise AttributeError(f"the CUDA array interface has no type for {ELEMENT_TYPES[tensor.code].onnx_name}")
    return {
        "version": 3,
        "shape": tensor.shape,
        "typestr": to_dtype(tensor.code).str,
        "data": (tensor.address if tensor.nbytes else 0, tensor.read_only),
        "strides": None,
        "stream": tensor.stream or None,
    }
