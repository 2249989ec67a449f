"""Turns what callers pass into what the native module reads, and its rarer results into arrays."""

import math
from typing import Any

import numpy as np

from ortlite import _native
from ortlite._dtypes import DLPACK_CODES, ELEMENT_TYPES, STRING, UNDEFINED, Array, to_code, to_dtype
from ortlite._errors import InvalidArgument

# The element type, the shape, and the elements as texts or as an array of bytes.
Encoded = tuple[int, tuple[int, ...], Any]

_DLPACK_HOST_DEVICES = (1, 3)  # Ordinary and pinned memory.


class Holder:
    """What OrtValue is to this module: it stands for an array, a list of them, or None."""

    _value: Any


def from_dlpack(tensor: Any) -> Array:
    """A view of the tensor's memory."""
    if hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
        raise InvalidArgument("it is not in host memory. Copy it to the CPU first")
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        dlpack_code, bits = _native.view_dlpack_bits(tensor)
        if bits is None or dlpack_code not in DLPACK_CODES:
            raise InvalidArgument(str(error)) from error
        return bits.view(to_dtype(DLPACK_CODES[dlpack_code]))


def to_array(value: Any, declared: int = UNDEFINED) -> Array:
    """What has an element type keeps it. Lists and Python's own scalars take the declared one."""
    if isinstance(value, Holder):
        value = value._value
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return from_dlpack(value)
    if declared == UNDEFINED or not isinstance(value, list | tuple | range | int | float | complex | str | bytes):
        return np.asarray(value)
    if declared == STRING:
        return np.array(value, object)
    # Asked for a number type at once, numpy would parse texts and read None as NaN.
    if np.asarray(value).dtype.kind in "OSU":
        raise InvalidArgument(f"it holds something other than numbers of type {to_dtype(declared)}")
    return np.asarray(value, to_dtype(declared))


def _pack(elements: Array, bits: int) -> Array:
    return np.packbits(np.unpackbits(elements[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")


def _unpack(packed: Array, bits: int, count: int) -> Array:
    stream = np.unpackbits(packed, count=count * bits, bitorder="little")
    return np.packbits(stream.reshape(count, bits), axis=1, bitorder="little").ravel()


def _encode_array(array: Array) -> Encoded:
    code = to_code(array.dtype)
    if code == STRING:
        texts = array.ravel().tolist()
        for text in texts:
            if not isinstance(text, str | bytes):
                raise InvalidArgument(f"it holds a {type(text).__name__}, which is neither a typed number nor a string")
        return code, array.shape, texts
    elements = np.require(array, to_dtype(code), ("C", "A")).reshape(-1).view(np.uint8)
    bits = ELEMENT_TYPES[code].packed_bits
    return code, array.shape, _pack(elements, bits) if bits else elements


def encode(value: Any, name: str, declared: int, sequence: bool) -> Encoded | list[Encoded] | None:
    if isinstance(value, Holder):
        value = value._value
    try:
        if sequence and isinstance(value, list | tuple):
            return [_encode_array(to_array(element, declared)) for element in value]
        return None if value is None else _encode_array(to_array(value, declared))
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidArgument(f"cannot use the input {name!r}: {error}") from None


def decode(code: int, shape: tuple[int, ...], elements: Any) -> Array:
    if code == STRING:
        return np.array(elements, object).reshape(shape)
    bits = ELEMENT_TYPES[code].packed_bits
    unpacked: Array = _unpack(elements, bits, math.prod(shape)) if bits else elements
    return unpacked.view(to_dtype(code)).reshape(shape)


_native.set_converters(np.ndarray, encode, decode)
