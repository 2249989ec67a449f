"""ONNX's element types, and numpy's for them."""

import importlib
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortlite._errors import InvalidArgument

Array = NDArray[Any]


class ElementType(NamedTuple):
    onnx_name: str
    numpy_name: str  # In numpy, or else in ml_dtypes.
    packed_bits: int = 0  # For types narrower than a byte. ml_dtypes gives each of their elements a whole one.


UNDEFINED, STRING = 0, 8

# By their number in TensorProto.
ELEMENT_TYPES = (
    ElementType("undefined", ""),
    ElementType("float", "float32"),
    ElementType("uint8", "uint8"),
    ElementType("int8", "int8"),
    ElementType("uint16", "uint16"),
    ElementType("int16", "int16"),
    ElementType("int32", "int32"),
    ElementType("int64", "int64"),
    ElementType("string", "object"),
    ElementType("bool", "bool"),
    ElementType("float16", "float16"),
    ElementType("double", "float64"),
    ElementType("uint32", "uint32"),
    ElementType("uint64", "uint64"),
    ElementType("complex64", "complex64"),
    ElementType("complex128", "complex128"),
    ElementType("bfloat16", "bfloat16"),
    ElementType("float8e4m3fn", "float8_e4m3fn"),
    ElementType("float8e4m3fnuz", "float8_e4m3fnuz"),
    ElementType("float8e5m2", "float8_e5m2"),
    ElementType("float8e5m2fnuz", "float8_e5m2fnuz"),
    ElementType("uint4", "uint4", 4),
    ElementType("int4", "int4", 4),
    ElementType("float4e2m1", "float4_e2m1fn", 4),
    ElementType("float8e8m0", "float8_e8m0fnu"),
    ElementType("uint2", "uint2", 2),
    ElementType("int2", "int2", 2),
    ElementType("float6e2m3", "float6_e2m3fn", 6),
    ElementType("float6e3m2", "float6_e3m2fn", 6),
)
_CODES = {element.numpy_name: code for code, element in enumerate(ELEMENT_TYPES)}
FIRST_OF_ML_DTYPES = _CODES["bfloat16"]

# By DLPack's type code and bits.
DLPACK_TYPES = {
    **{(0, bits): _CODES[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{(1, bits): _CODES[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{(2, bits): _CODES[f"float{bits}"] for bits in (16, 32, 64)},
    (4, 16): _CODES["bfloat16"],
    **{(5, bits): _CODES[f"complex{bits}"] for bits in (64, 128)},
    (6, 8): _CODES["bool"],
    (10, 8): _CODES["float8_e4m3fn"],
    (11, 8): _CODES["float8_e4m3fnuz"],
    (12, 8): _CODES["float8_e5m2"],
    (13, 8): _CODES["float8_e5m2fnuz"],
    (14, 8): _CODES["float8_e8m0fnu"],
}
DLPACK_CODES = {code: dlpack_code for (dlpack_code, _), code in DLPACK_TYPES.items()}


@cache
def to_dtype(code: int) -> np.dtype[Any]:
    if not UNDEFINED < code < len(ELEMENT_TYPES):
        raise InvalidArgument(f"{code} is not an element type of ONNX")
    name = ELEMENT_TYPES[code].numpy_name
    if code >= FIRST_OF_ML_DTYPES:
        importlib.import_module("ml_dtypes")  # It teaches numpy the names.
    return np.dtype(name)


@cache
def to_code(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OSUT":
        return STRING
    if dtype.name not in _CODES:
        raise InvalidArgument(f"ONNX has no element type for {dtype}")
    return _CODES[dtype.name]


def as_dtype(element_type: Any) -> np.dtype[Any]:
    """From ONNX's number, or from whatever numpy takes for a type."""
    return to_dtype(element_type if isinstance(element_type, int) else to_code(np.dtype(element_type)))


def type_string(code: int, sequence: bool = False, optional: bool = False, key_code: int = UNDEFINED) -> str:
    """Only a map has a `key_code`."""
    text = f"tensor({ELEMENT_TYPES[code].onnx_name})"
    text = text if key_code == UNDEFINED else f"map({ELEMENT_TYPES[key_code].onnx_name},{text})"
    text = f"seq({text})" if sequence else text
    return f"optional({text})" if optional else text
