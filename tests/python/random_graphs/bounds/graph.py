"""A graph that is evaluated in float64 as it grows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper

from tests.python.check import Array
from tests.python.random_graphs.bounds.bounded import SMALLEST_NORMAL, Bounded, exactly, maybe_in_float16
from tests.python.random_graphs.bounds.operators import Node, count_terms, evaluate
from tests.python.random_graphs.dice import Dice
from tests.python.random_graphs.models import make_model
from tests.python.random_graphs.subject import Feed

COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


class Graph(Dice):
    def __init__(self, seed: int, dtype: DTypeLike) -> None:
        super().__init__(seed)
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.nodes: list[Node] = []
        self.leaves: dict[str, Array] = {}
        self.fed: set[str] = set()
        # No node is strict here, since that depends on readers yet to come.
        self.values: dict[str, Bounded] = {"": exactly(0)}
        self.whole = self.chance(0.45)  # Whether data and weights tend to be such that sums are exact.

    def shape(self, x: str) -> tuple[int, ...]:
        return self.values[x].shape

    def rank(self, x: str) -> int:
        return len(self.shape(x))

    def leaf(self, array: Array, fed: bool = False) -> str:
        name = self.name("x" if fed else "c")
        self.leaves[name], self.values[name] = array, exactly(array)
        if fed:
            self.fed.add(name)
        return name

    def floats(self, value: ArrayLike, fed: bool = False) -> str:
        """What is too large for the graph's type saturates, and float32's denormals become 0."""
        largest = float(np.finfo(self.dtype).max)
        array = np.clip(np.asarray(value, float), -largest, largest)
        return self.leaf(np.where(np.abs(array) < SMALLEST_NORMAL, 0, array).astype(self.dtype), fed)

    def ints(self, value: ArrayLike) -> str:
        return self.leaf(np.asarray(value, np.int64))

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        node = Node(op, inputs, self.name("t"), attributes)
        self.values[node.output] = self.evaluate(node, self.values, strict=False)
        self.nodes.append(node)
        return node.output

    def either_order(self, op: str, a: str, b: str) -> str:
        return self.add(op, *((a, b) if self.chance(0.6) else (b, a)))

    def evaluate(self, node: Node, values: dict[str, Bounded], strict: bool) -> Bounded:
        inputs = [values[name] for name in node.inputs]
        result = evaluate(node, inputs, strict)
        if self.dtype == np.float16 and gives_floats(node):
            result = maybe_in_float16(result)
        return replace(result, terms=count_terms(node, inputs))

    def leading_to(self, outputs: Collection[str]) -> list[Node]:
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if node.output in needed:
                nodes.append(node)
                needed.update(node.inputs)
        return nodes[::-1]

    def model(self, outputs: Sequence[str]) -> tuple[onnx.ModelProto, Feed]:
        nodes = self.leading_to(outputs)
        leaves = {name: self.leaves[name] for node in nodes for name in node.inputs if name in self.leaves}
        feed = {name: array for name, array in leaves.items() if name in self.fed}
        constants = {name: array for name, array in leaves.items() if name not in self.fed}
        protos = [helper.make_node(node.op, node.inputs, [node.output], **node.attributes) for node in nodes]
        return make_model(protos, feed, outputs, constants), feed


def gives_floats(node: Node) -> bool:
    if node.op == "Cast":
        return node.attributes["to"] in (TensorProto.FLOAT, TensorProto.FLOAT16)
    return node.op not in (*COMPARISONS, "ArgMax", "ArgMin")
