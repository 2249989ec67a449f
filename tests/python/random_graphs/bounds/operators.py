"""Evaluates one node, with the attributes and inputs that the motifs use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from tests.python.check import Array
from tests.python.random_graphs.bounds import elementwise, rows, windows
from tests.python.random_graphs.bounds.bounded import LARGEST, Bounded, exactly
from tests.python.random_graphs.bounds.elementwise import add, approximated, difference, divide, monotonic, multiply
from tests.python.random_graphs.bounds.windows import Window

ARITHMETIC = {"Add": add, "Sub": elementwise.subtract, "Mul": multiply, "Div": divide}
ROUNDING_NOTHING: dict[str, Callable[[Array], Array]] = {
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Relu": partial(np.maximum, 0),
    "Round": np.rint,
    "Sign": np.sign,
}
APPROXIMATED: dict[str, Callable[[Array], Array]] = {
    "Log": np.log,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Tanh": np.tanh,
}


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


def evaluate(node: Node, inputs: list[Bounded], strict: bool) -> Bounded:
    """`strict` demands the exact result wherever float32 can hold every partial one."""
    for family in (_elementwise, _sharp, _movement, _window, _row):
        if result := family(node.op, inputs[0], inputs[1:], node.attributes, strict):
            return result
    raise NotImplementedError(node.op)


def count_terms(node: Node, inputs: list[Bounded]) -> int:
    """The result's `terms`, or a little more."""
    if node.op in ("Conv", "ConvTranspose"):
        return inputs[0].shape[1] * math.prod(inputs[1].shape[2:])
    return inputs[0].shape[-1] if node.op in ("MatMul", "Gemm") else max(operand.terms for operand in inputs)


def _elementwise(op: str, x: Bounded, rest: list[Bounded], attributes: dict[str, Any], strict: bool) -> Bounded | None:
    if op in ARITHMETIC:
        return ARITHMETIC[op](x, rest[0], strict)
    if op in ROUNDING_NOTHING:
        return monotonic(ROUNDING_NOTHING[op], x)
    if op in APPROXIMATED:
        return approximated(APPROXIMATED[op], x)
    match op:
        case "Neg":
            return elementwise.negate(x)
        case "Abs":
            return Bounded(np.abs(x.value), x.error)
        case "Clip":
            return monotonic(lambda array: np.clip(array, rest[0].value, rest[1].value), x)
        case "LeakyRelu":
            return approximated(lambda array: np.maximum(array, attributes["alpha"] * array), x)
        case "Sqrt":
            return elementwise.square_root(x, strict)
        case "Reciprocal":
            return divide(exactly(1), x, strict)
        case "Pow":  # Of 2.
            return multiply(x, x)
        case "Where":
            return elementwise.where(x, *rest)
    return None


def _sharp(op: str, x: Bounded, rest: list[Bounded], attributes: dict[str, Any], strict: bool) -> Bounded | None:
    match op, attributes.get("to"):
        case "Greater" | "GreaterOrEqual", _:
            return elementwise.is_positive(difference(x, rest[0]), op.endswith("Equal"))
        case "Less" | "LessOrEqual", _:
            return elementwise.is_positive(difference(rest[0], x), op.endswith("Equal"))
        case "Equal", _:
            return elementwise.is_zero(difference(x, rest[0]))
        case "ArgMax", _:
            return elementwise.arg_max(x, attributes["axis"])
        case "ArgMin", _:
            return elementwise.arg_max(elementwise.negate(x), attributes["axis"])
        case "Cast", TensorProto.BOOL:
            return elementwise.invert(elementwise.is_zero(x))
        case "Cast", TensorProto.INT32:
            return monotonic(np.trunc, x).below(2**31)
        case "Cast", _:  # Of a mask, to float.
            return x
    return None


def _movement(op: str, x: Bounded, rest: list[Bounded], attributes: dict[str, Any], strict: bool) -> Bounded | None:
    if op == "Concat":
        values, errors = [part.value for part in (x, *rest)], [part.error for part in (x, *rest)]
        return Bounded(np.concatenate(values, attributes["axis"]), np.concatenate(errors, attributes["axis"]))
    match op:
        case "Identity":
            return x
        case "Transpose":
            return x.moved(lambda array: array.transpose(attributes["perm"]))
        case "Reshape":
            return x.moved(lambda array: array.reshape(rest[0].value.astype(int)))
        case "Slice":
            start, end, axis, step = (int(part.value[0]) for part in rest)
            return x.moved(lambda array: array.take(np.arange(x.shape[axis])[start:end:step], axis))
        case "Gather":
            return x.moved(lambda array: array.take(rest[0].value.astype(int), attributes["axis"]))
        case "Pad":
            return x.moved(lambda array: np.pad(array, rest[0].value.astype(int).reshape(2, -1).T, attributes["mode"]))
    return None


def _window(op: str, x: Bounded, rest: list[Bounded], attributes: dict[str, Any], strict: bool) -> Bounded | None:
    if op in ("Conv", "ConvTranspose"):
        weights, groups = rest[0].value, attributes.get("group", 1)
        window = Window.of(attributes, weights.shape[2:], x.shape[2:])
        bias = rest[1].value if rest[1:] else np.zeros(len(weights) if op == "Conv" else weights.shape[1] * groups)
        if op == "Conv":
            return windows.convolve(x, weights, bias, window, groups, strict)
        return windows.convolve_transposed(x, weights, bias, window, attributes["output_padding"], groups, strict)
    if op in ("AveragePool", "MaxPool"):
        window = Window.of(attributes, attributes["kernel_shape"], x.shape[2:])
        if op == "MaxPool":
            return windows.max_pool(x, window)
        return windows.average_pool(x, window, attributes["count_include_pad"], strict)
    if op in ("GlobalAveragePool", "ReduceMean", "ReduceSum"):
        axes = tuple(map(int, rest[0].value)) if rest else tuple(range(2, len(x.shape)))
        count = 1 if op == "ReduceSum" else np.prod([x.shape[axis] for axis in axes], dtype=float)
        return windows.average(x, axes, count, strict)
    return windows.resize(x, rest[-1].value, attributes["mode"]) if op == "Resize" else None


def _row(op: str, x: Bounded, rest: list[Bounded], attributes: dict[str, Any], strict: bool) -> Bounded | None:
    rank, epsilon = len(x.shape), float(np.float32(attributes.get("epsilon", 1e-5)))

    def by_channel() -> list[Bounded]:
        return [part.moved(lambda array: array.reshape(-1, *[1] * (rank - 2))) for part in rest]

    match op:
        case "MatMul":
            return rows.matmul(x, rest[0], exactly(0), strict)
        case "Gemm":
            weights = rest[0].value.T if attributes["transB"] else rest[0].value
            scaled, bias = exactly(attributes["alpha"] * weights), exactly(attributes["beta"] * rest[1].value)
            # The specification multiplies by alpha last, so the product may overflow before it shrinks.
            overflows = ~(x.magnitude @ np.abs(weights) < LARGEST)
            return rows.matmul(x, scaled, bias, strict).unknown_where(overflows)
        case "Softmax":
            return rows.softmax(x, attributes["axis"])
        case "LogSoftmax":
            return rows.log_softmax(x, attributes["axis"])
        case "LayerNormalization":
            return add(multiply(rows.standardize(x, (rank - 1,), epsilon), rest[0]), rest[1])
        case "InstanceNormalization":
            scale, bias = by_channel()
            return add(multiply(rows.standardize(x, tuple(range(2, rank)), epsilon), scale), bias)
        case "BatchNormalization":
            scale, bias, mean, variance = by_channel()
            factor = divide(scale, elementwise.square_root(add(variance, exactly(epsilon))))
            return add(replace(multiply(elementwise.subtract(x, mean), factor), terms=x.terms), bias)
    return None
