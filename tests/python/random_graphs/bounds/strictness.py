"""Which values must be exact wherever float32 can be, and the bounds that follow."""

from collections.abc import Collection

import numpy as np

from tests.python.random_graphs.bounds.bounded import Bounded, lowest_bit
from tests.python.random_graphs.bounds.graph import COMPARISONS, Graph
from tests.python.random_graphs.bounds.operators import Node

# These turn the last bit of a value into another answer.
SHARP_READERS = {"ArgMax", "ArgMin", "Cast", "Ceil", "Floor", "Round", "Sign", *COMPARISONS}

# A sharp reader sees through these.
VIEWS = {"Identity", "Reshape", "Slice", "Transpose"}
ELEMENTWISE = {"Abs", "Add", "Clip", "Div", "Mul", "Neg", "Reciprocal", "Relu", "Sqrt", "Sub", "Where"}

# The weights of masks, binary networks and box filters are no more than this many times their common step.
SMALL_MULTIPLE = 8

# No constant of these is merged into the convolution before them.
PLAIN_READERS = {"Conv", "ConvTranspose", "MaxPool", "Relu"}


def strict_values(g: Graph, outputs: Collection[str]) -> set[str]:
    nodes, seen_sharply = g.leading_to(outputs), set[str]()
    for node in reversed(nodes):
        if node.op in SHARP_READERS or (node.output in seen_sharply and node.op in VIEWS | ELEMENTWISE):
            seen_sharply.update(node.inputs)
    merged = {name for node in nodes if node.op not in PLAIN_READERS for name in node.inputs} - set(outputs)
    return seen_sharply | {node.output for node in nodes if node.output not in merged and _has_stepped_weights(g, node)}


def _has_stepped_weights(g: Graph, node: Node) -> bool:
    if node.op not in ("Conv", "ConvTranspose"):
        return False
    weights = g.values[node.inputs[1]].value
    return bool(np.abs(weights).max() <= SMALL_MULTIPLE * lowest_bit(weights).min())


def expected_values(g: Graph, outputs: Collection[str]) -> dict[str, Bounded]:
    strict, values = strict_values(g, outputs), dict(g.values)
    for node in g.leading_to(outputs):
        if node.output in strict or any(values[name] is not g.values[name] for name in node.inputs):
            values[node.output] = g.evaluate(node, values, node.output in strict)
    return values
