"""What the cases share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, helper, numpy_helper

from tests.python import oracle
from tests.python.cases.kit import info
from tests.python.check import Array
from tests.python.command import untyped

MICROSOFT = "com.microsoft"
RANDOM = np.random.default_rng(0)


def floats(*shape: int, scale: float = 1) -> Array:
    return np.asarray(RANDOM.standard_normal(shape) * scale, np.float32)


def whole(low: int, high: int, *shape: int, dtype: DTypeLike = np.int32) -> Array:
    return np.asarray(RANDOM.integers(low, high, shape), dtype)


def ints(values: ArrayLike, dtype: DTypeLike = np.int32) -> Array:
    return np.array(values, dtype)


def number(value: float) -> Array:
    return np.array(value, np.float32)


@dataclass
class Case:
    """One node. Its right answer is onnxruntime's, unless `gives` or `fails` says otherwise."""

    op_type: str
    inputs: Sequence[Array | None]
    outputs: Sequence[bool]  # Whether each is named.
    attributes: dict[str, Any]
    domain: str = MICROSOFT
    expected: Sequence[Array] = field(default_factory=list)
    error: str = ""
    tolerance: float = 1e-4

    def gives(self, *expected: Array, dtype: DTypeLike = np.float32) -> "Case":
        """Floats become `dtype`."""
        arrays = [array.astype(dtype) if array.dtype.kind == "f" else array for array in expected]
        return replace(self, expected=arrays, outputs=[True] * len(arrays))

    def fails(self, error: str) -> "Case":
        return replace(self, error=error)

    def within(self, tolerance: float) -> "Case":
        return replace(self, tolerance=tolerance)

    def fed(self, constant: bool) -> dict[str, Array]:
        """With `constant`, only the first input is fed."""
        inputs = self.inputs[:1] if constant else self.inputs
        return {f"x{index}": array for index, array in enumerate(inputs) if array is not None}

    def model(self, constant: bool) -> ModelProto:
        names = ["" if array is None else f"x{index}" for index, array in enumerate(self.inputs)]
        results = [f"y{index}" if named else "" for index, named in enumerate(self.outputs)]
        node = helper.make_node(self.op_type, names, results, domain=self.domain, **self.attributes)
        fed = self.fed(constant)
        stored = [numpy_helper.from_array(array, name) for name, array in self.fed(False).items() if name not in fed]
        graph = helper.make_graph(
            [node], "case", [info(*item) for item in fed.items()], untyped(*filter(None, results)), stored
        )
        opsets = [helper.make_opsetid("", 17 if self.domain else 7), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def answer(self) -> list[Array]:
        if self.expected:
            return list(self.expected)
        return list(oracle.run(self.model(True).SerializeToString(), self.fed(True), threads=1).values())


Cases = Iterator[Case]


def node(op_type: str, *inputs: Array | None, outputs: int | Sequence[bool] = 1, **attributes: Any) -> Case:
    return Case(op_type, inputs, [True] * outputs if isinstance(outputs, int) else outputs, attributes)


def standard(op_type: str, *inputs: Array | None, **attributes: Any) -> Case:
    """A node of the default domain, at opset 7, from before any was retired."""
    return replace(node(op_type, *inputs, **attributes), domain="")


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def gelu(x: Array) -> Array:
    return node("Gelu", x.astype(np.float32)).answer()[0]


def split_heads(x: Array, heads: int) -> Array:
    """From [..., length, heads * size] to [..., heads, length, size]."""
    return x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads).swapaxes(-2, -3)


def merge_heads(x: Array) -> Array:
    return x.swapaxes(-2, -3).reshape(*x.shape[:-3], x.shape[-2], x.shape[-3] * x.shape[-1])


def attend(query: Array, key: Array, value: Array, bias: Any = 0, scale: float = 0) -> Array:
    """For split heads, of which consecutive ones may share a key. The result is merged."""
    key, value = (np.repeat(x, query.shape[-3] // key.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    return merge_heads(softmax(scores + bias) @ value)


def hiding(seen: Array) -> Array:
    """A bias for `attend`."""
    return np.where(seen, 0, -np.inf)


def rotate(heads: Array, cosines: Array, sines: Array) -> Array:
    """The members of a pair lie as far apart as there are pairs."""
    pairs = cosines.shape[-1]
    x, y, rest = heads[..., :pairs], heads[..., pairs : 2 * pairs], heads[..., 2 * pairs :]
    return np.concatenate([x * cosines - y * sines, x * sines + y * cosines, rest], -1)
