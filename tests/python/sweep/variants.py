"""Rewrite a sample for another version of its operator and another element type."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import OpSchema

from tests.python import schemas
from tests.python.check import Array
from tests.python.sweep.samples import Sample

HALF_TYPES = ("float16", "bfloat16")
PACKED_BITS = {"float6e2m3": 6, "float6e3m2": 6, "float4e2m1": 4, "int4": 4, "uint4": 4, "int2": 2, "uint2": 2}
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "output_type", "stash_type")
# Inputs that older versions hold as attributes of another name.
OLD_NAMES = {"constant_value": "value", "K": "k"}


class UnfitError(Exception):
    """The sample cannot take the wanted form."""


@dataclass
class Variant:
    model: onnx.ModelProto
    inputs: dict[str, Any]
    outputs: list[Any]


def each(value: Any, change: Callable[[Array], Array]) -> Any:
    return [change(item) for item in value] if isinstance(value, list) else change(np.asarray(value))


def type_code(name: str) -> int:
    return int(onnx.TensorProto.DataType.Value(name.upper()))


def type_name(value: Any) -> str:
    dtype = (value[0] if isinstance(value, list) else value).dtype
    return str(onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype))).lower()


def convert(array: Array, name: str) -> Array:
    if type_name(array) == name:
        return array
    if type_name(array) == "string":
        array = array.astype(np.float64)
    if name == "string":
        return np.array([f"{x:g}" for x in array.ravel()], object).reshape(array.shape)
    if "int" in name:
        array = array.astype(np.int64)
    return array.astype(helper.tensor_dtype_to_np_dtype(type_code(name)))


def similar_input(array: Array, name: str) -> Array:
    """Data of another type that is still varied, and safe to divide by."""
    if type_name(array) == name:
        return array
    if type_name(array) == "string":
        raise UnfitError
    if "int" in name and array.dtype.kind == "f" and np.any(array != np.round(array)):
        array = np.asarray(np.copysign(np.ceil(np.abs(array) * 3), array))
    if name.startswith("uint") or name == "float8e8m0":
        array = np.asarray(np.abs(array))
    return convert(array, name)


def set_attribute(node: onnx.NodeProto, name: str, value: Any) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


def formal(parameters: Sequence[Any], position: int) -> Any:
    """The last parameter stands for all of a variadic list."""
    return parameters[min(position, len(parameters) - 1)]


def restate(sample: Sample, schema: OpSchema) -> onnx.NodeProto:
    """The sample's node in the spelling of `schema`."""
    node = copy.deepcopy(sample.node)
    own = onnx.defs.get_schema(node.op_type, sample.opset)
    while len(node.input) > schema.max_input:
        name, role = node.input.pop(), formal(own.inputs, len(node.input)).name
        if name:
            value = sample.inputs[name]
            attribute = "paddings" if "paddings" in schema.attributes and role == "pads" else OLD_NAMES.get(role, role)
            if attribute not in schema.attributes or not value.size:
                raise UnfitError
            is_list = schema.attributes[attribute].type in (OpSchema.AttrType.INTS, OpSchema.AttrType.FLOATS)
            set_attribute(node, attribute, value.tolist() if is_list else value.item())
    if "is_test" in schema.attributes:
        set_attribute(node, "is_test", 1)
    if "consumed_inputs" in schema.attributes:
        set_attribute(node, "consumed_inputs", [0] * len(node.input))
    given = {attribute.name for attribute in node.attribute}
    required = {name for name, attribute in schema.attributes.items() if attribute.required}
    fits = len(node.input) >= schema.min_input and schema.min_output <= len(node.output) <= schema.max_output
    if not (fits and required <= given <= schema.attributes.keys() and schema.since_version in sample.versions):
        raise UnfitError
    return node


def ask_for_output_type(node: onnx.NodeProto, schema: OpSchema, dtype: str) -> bool:
    """Whether the operator has an attribute for it."""
    for attribute in node.attribute:
        if attribute.name == "value" and attribute.HasField("t"):
            attribute.t.CopyFrom(numpy_helper.from_array(similar_input(numpy_helper.to_array(attribute.t), dtype)))
            return True
    for name in schema.attributes.keys() & TYPE_ATTRIBUTES:
        is_text = schema.attributes[name].type == OpSchema.AttrType.STRING
        set_attribute(node, name, dtype.upper() if is_text else type_code(dtype))
        return True
    return False


def declare(name: str, value: Any, dtype: str) -> onnx.ValueInfoProto:
    make = helper.make_tensor_sequence_value_info if isinstance(value, list) else helper.make_tensor_value_info
    return make(name, type_code(dtype), None)


def make_variant(sample: Sample, schema: OpSchema, parameter: str, dtype: str) -> Variant:
    """The sample at the version of `schema`, with one type parameter set to `dtype`. Raises UnfitError."""
    node, original, inputs = restate(sample, schema), copy.deepcopy(sample.node), dict(sample.inputs)
    roles = {name: formal(schema.inputs, position).type_str for position, name in enumerate(node.input) if name}
    output_roles = {
        name: formal(schema.outputs, position).type_str for position, name in enumerate(node.output) if name
    }
    # What a branch captures, it returns.
    roles |= dict.fromkeys(inputs.keys() - set(original.input), schema.outputs[0].type_str)
    # Sequences hold one type, and so do the tensors that go in and out, though the schemas name two parameters.
    linked = {"S", "T", "V", "O"} if any(word in schema.name for word in ("Sequence", "Optional")) else set()
    changed = linked if parameter in linked else {parameter}

    def widened(name: str) -> str:
        """The evaluator rounds at every step, so it gets 16-bit floats as float32."""
        return "float" if name in HALF_TYPES and schema.name != "BitCast" else name

    bound = {}
    if not changed & set(roles.values()) and ask_for_output_type(node, schema, dtype):
        ask_for_output_type(original, onnx.defs.get_schema(node.op_type, sample.opset), widened(dtype))
        bound[parameter] = dtype
    for name, role in roles.items():
        if role in changed:
            inputs[name] = each(inputs[name], lambda array: similar_input(array, dtype))
        bound[role] = type_name(inputs[name])
    if any(name not in schemas.element_types(schema, role) for role, name in bound.items()):
        raise UnfitError

    def widen(array: Array) -> Array:
        return convert(array, widened(type_name(array)))

    try:
        results = sample.evaluate(original, {name: each(value, widen) for name, value in inputs.items()})
    except Exception as error:  # The evaluator has no error type of its own.
        raise UnfitError from error
    outputs, declared = [], []
    for (name, role), result in zip(output_roles.items(), results, strict=False):
        if role not in bound:
            bound[role] = implied_type(schema, role, result, node, bound)
        outputs.append(each(result, partial(convert, name=bound[role])))
        declared.append(declare(name, result, bound[role]))
    if bound.get(parameter) != dtype or len(outputs) != len(output_roles):
        raise UnfitError
    # numpy gives each element of a packed type a whole byte, and so would let it pass for another width.
    if schema.name == "BitCast" and len({PACKED_BITS.get(name) for name in bound.values()}) > 1:
        raise UnfitError

    fed = {name: inputs[name] for name in roles}
    graph = helper.make_graph([node], "variant", [declare(n, v, type_name(v)) for n, v in fed.items()], declared)
    return Variant(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", schema.since_version)]), fed, outputs
    )


def implied_type(schema: OpSchema, role: str, result: Any, node: onnx.NodeProto, bound: dict[str, str]) -> str:
    """Of an output whose type parameter no input shares."""
    allowed = schemas.element_types(schema, role)
    if len(allowed) == 1:
        return allowed[0]
    found = type_name(each(result, np.asarray))
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    is_chosen = any(attribute.name in TYPE_ATTRIBUTES and attribute.i for attribute in (*node.attribute, *defaults))
    # The evaluator saw 16-bit floats as float32.
    halves = [name for name in bound.values() if name in HALF_TYPES]
    return halves[0] if found == "float" and halves and not is_chosen else found
