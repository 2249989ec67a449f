"""Maps, which are dicts, and sequences of maps, which are lists of dicts."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ortlite import _native
from ortlite._dtypes import STRING, UNDEFINED, Array, to_code, to_dtype
from ortlite._errors import InvalidArgument
from ortlite._values import Holder, encode_tensor

_INT64, _FLOAT = to_code(np.dtype(np.int64)), to_code(np.dtype(np.float32))


def holds_maps(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, Mapping)


def types_of(maps: Any) -> tuple[int, int]:
    """The types of keys and values. Python's floats do not tell their width, and count as float32."""
    first = maps[0] if isinstance(maps, list) else maps

    def code(items: Any) -> int:
        if all(isinstance(item, str | bytes) for item in items):
            return STRING
        return _INT64 if all(isinstance(item, Integral) for item in items) else _FLOAT

    return code(first), code(first.values()) if first else _FLOAT


def _elements(items: list[Any], declared: int, what: str) -> Array:
    if declared == STRING:
        wrong = [item for item in items if not isinstance(item, str | bytes)]
    else:
        wrong = [item for item in items if item is None or isinstance(item, str | bytes) or np.ndim(item) != 0]
        if not wrong and to_dtype(declared).kind in "iub":
            wrong = [item for item in items if item != to_dtype(declared).type(int(item))]
    if wrong:
        kind = "a string" if declared == STRING else f"of type {to_dtype(declared)}"
        raise InvalidArgument(f"its {what} {wrong[0]!r} is not {kind}")
    return np.array(items, to_dtype(declared))


def _encode(value: Any, key_type: int, value_type: int, sequence: bool) -> tuple[Any, Any]:
    maps = list(value) if sequence and isinstance(value, list | tuple) else [value]
    if isinstance(value, Mapping) == sequence or not all(isinstance(each, Mapping) for each in maps):
        wanted = "a list of dicts" if sequence else "one dict in each run"
        raise InvalidArgument(f"it takes {wanted}, and not this {type(value).__name__}")
    keys = list(maps[0]) if maps else []
    for index, each in enumerate(maps):
        if each.keys() != maps[0].keys():
            raise InvalidArgument(f"its dicts must all have the same keys, but those at 0 and {index} do not")
    if value_type == UNDEFINED:
        value_type = types_of(maps)[1] if maps else _FLOAT
    values = _elements([each[key] for each in maps for key in keys], value_type, "value")
    shape = (len(maps), len(keys)) if sequence else (len(keys),)
    return encode_tensor(_elements(keys, key_type, "key")), encode_tensor(values.reshape(shape))


def encode(value: Any, name: str, key_type: int, value_type: int, sequence: bool) -> tuple[Any, Any] | None:
    """The keys and the values, each as an encoded tensor."""
    if isinstance(value, Holder):
        value = value._value
    try:
        return None if value is None else _encode(value, key_type, value_type, sequence)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidArgument(f"cannot use the input {name!r}: {error}") from None


_native.set_map_encoder(encode)
