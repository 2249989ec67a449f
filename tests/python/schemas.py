"""onnx's operator schemas, in the terms of `ortlite operators`."""

import re
from functools import cache

import onnx
from onnx.defs import OpSchema

FLOAT_NAMES = {"float": "float32", "double": "float64"}


@cache
def versions(domain: str = "") -> dict[str, list[OpSchema]]:
    """Of each operator of the domain, oldest first."""
    found: dict[str, list[OpSchema]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        if schema.domain == domain:
            found.setdefault(schema.name, []).append(schema)
    return found


def element_types(schema: OpSchema, parameter: str) -> list[str]:
    """What a type parameter ("T") or a fixed type allows in tensors, also inside sequences and optionals."""
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    return sorted({name for text in allowed.get(parameter, [parameter]) for name in re.findall(r"tensor\((\w+)", text)})


def plain_name(name: str) -> str:
    """Makes onnx's and ortlite's spellings of an element type equal."""
    return FLOAT_NAMES.get(name, name).lower().replace("_", "")
