"""Turns what callers pass into what the native module reads, and its rarer results into arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ortlite import _cuda, _native
from ortlite._dtypes import DLPACK_TYPES, ELEMENT_TYPES, STRING, UNDEFINED, Array, to_code, to_dtype
from ortlite._errors import InvalidArgument
from ortlite._native import CudaTensor

# The element type, the shape, and the elements as texts or as an array of bytes.
Encoded = tuple[int, tuple[int, ...], Any]

_NOT_ON_HOST = "it is not in host memory, nor on a GPU that the session uses. Copy it to the CPU first"


class Holder:
    """What OrtValue is to this module: it stands for an array, a CudaTensor, a list of arrays, dicts, or None."""

    _value: Any


def from_dlpack(tensor: Any) -> Array:
    """A view of the tensor's memory."""
    if hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] not in _cuda.DLPACK_HOST_DEVICES:
        raise InvalidArgument(_NOT_ON_HOST)
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        dlpack_code, bits = _native.view_dlpack_bits(tensor)
        if bits is None or (dlpack_code, 8 * bits.itemsize) not in DLPACK_TYPES:
            raise InvalidArgument(str(error)) from error
        return bits.view(to_dtype(DLPACK_TYPES[dlpack_code, 8 * bits.itemsize]))


def to_array(value: Any, declared: int = UNDEFINED) -> Array:
    """What has an element type keeps it. Lists and Python's own scalars take the declared one."""
    if isinstance(value, Holder):
        value = value._value
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if isinstance(value, CudaTensor):
        return value.download()
    if hasattr(value, "__dlpack__"):
        return from_dlpack(value)
    if hasattr(value, "__cuda_array_interface__"):
        raise InvalidArgument(_NOT_ON_HOST)
    if declared == UNDEFINED or not isinstance(value, list | tuple | range | int | float | complex | str | bytes):
        return np.asarray(value)
    if declared == STRING:
        return np.array(value, object)
    # Asked for a number type at once, numpy would parse texts and read None as NaN.
    if np.asarray(value).dtype.kind in "OSU":
        raise InvalidArgument(f"it holds something other than numbers of type {to_dtype(declared)}")
    return np.asarray(value, to_dtype(declared))


def held(value: Any, copies: bool = False) -> Any:
    """An input for a later run. As in onnxruntime, that sees changes only to the elements of a contiguous tensor.

    With `copies`, it sees none to a tensor on the host.
    """
    if isinstance(value, Holder):
        value = value._value
    if not isinstance(value, np.ndarray):
        if isinstance(value, list | tuple):
            return [held(element, copies) for element in value]
        if isinstance(value, Mapping):
            return dict(value)
        if not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] not in _cuda.DLPACK_HOST_DEVICES:
            return value
        value = from_dlpack(value)
    return value.view() if value.flags.c_contiguous and not copies else value.copy()


def _pack(elements: Array, bits: int) -> Array:
    return np.packbits(np.unpackbits(elements[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")


def _unpack(packed: Array, bits: int, count: int) -> Array:
    stream = np.unpackbits(packed, count=count * bits, bitorder="little")
    return np.packbits(stream.reshape(count, bits), axis=1, bitorder="little").ravel()


def _as_text(element: Any, declared: int) -> str:
    """As in onnxruntime, a column of strings may hold numbers, and None or NaN where a value is missing."""
    if declared != STRING or not isinstance(element, int | float | np.number | np.bool_ | None):
        raise InvalidArgument(f"it holds a {type(element).__name__}, which is neither a typed number nor a string")
    return str(element)


def _encode_array(array: Array, declared: int = UNDEFINED) -> Encoded:
    code = to_code(array.dtype)
    if code == STRING:
        texts = [each if isinstance(each, str | bytes) else _as_text(each, declared) for each in array.ravel().tolist()]
        return code, array.shape, texts
    elements = np.require(array, to_dtype(code), ("C", "A")).reshape(-1).view(np.uint8)
    bits = ELEMENT_TYPES[code].packed_bits
    return code, array.shape, _pack(elements, bits) if bits else elements


def to_tensor(value: Any, declared: int, stream: int | None) -> Array | CudaTensor:
    """With a stream, what lies in device memory stays there, and is ready in that stream."""
    if isinstance(value, Holder):
        value = value._value
    if _cuda.is_capsule(value):
        value = _cuda.open_capsule(value, _cuda.DEFAULT_STREAM)
    on_device = None if stream is None or isinstance(value, np.ndarray) else _cuda.borrow(value, stream)
    return to_array(value, declared) if on_device is None else on_device


def encode_tensor(tensor: Array | CudaTensor, declared: int = UNDEFINED) -> Encoded | CudaTensor:
    return tensor if isinstance(tensor, CudaTensor) else _encode_array(tensor, declared)


def encode(
    value: Any, name: str, declared: int, sequence: bool, stream: int | None
) -> Encoded | CudaTensor | list[Encoded | CudaTensor] | None:
    if isinstance(value, Holder):
        value = value._value
    try:
        if sequence and isinstance(value, list | tuple):
            return [encode_tensor(to_tensor(element, declared, stream), declared) for element in value]
        return None if value is None else encode_tensor(to_tensor(value, declared, stream), declared)
    except (ValueError, TypeError, OverflowError, BufferError) as error:
        raise InvalidArgument(f"cannot use the input {name!r}: {error}") from None


def is_read_only(tensor: Array | CudaTensor) -> bool:
    return tensor.read_only if isinstance(tensor, CudaTensor) else not tensor.flags.writeable


def encode_place(value: Any, name: str, stream: int | None) -> Encoded | CudaTensor | None:
    """The value's own memory, or None if a run cannot write there."""
    if isinstance(value, Holder):
        value = value._value
    try:
        if not (isinstance(value, CudaTensor) or _cuda.speaks_a_protocol(value)):
            raise InvalidArgument("it is not a tensor")
        place = value if isinstance(value, CudaTensor) else to_tensor(value, UNDEFINED, stream)
        if is_read_only(place):
            raise InvalidArgument("it is read-only")
        if isinstance(place, CudaTensor):
            return None if stream is None else place
        code = to_code(place.dtype)
        is_dense = place.flags.c_contiguous and place.flags.aligned and place.dtype.isnative
        return _encode_array(place) if is_dense and code != STRING and not ELEMENT_TYPES[code].packed_bits else None
    except (ValueError, TypeError, BufferError) as error:
        raise InvalidArgument(f"cannot use the place for the output {name!r}: {error}") from None


def decode(code: int, shape: tuple[int, ...], elements: Any) -> Array:
    if code == STRING:
        return np.array(elements, object).reshape(shape)
    bits = ELEMENT_TYPES[code].packed_bits
    unpacked: Array = _unpack(elements, bits, math.prod(shape)) if bits else elements
    return unpacked.view(to_dtype(code)).reshape(shape)


_native.set_converters(np.ndarray, Holder, encode, encode_place, decode)
