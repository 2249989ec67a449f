"""Motifs with subgraphs."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.models import type_of
from tests.python.random_graphs.peer.graph import I64, RUNS, Graph
from tests.python.random_graphs.peer.motif import grow, motif


def subgraph(
    g: Graph,
    x: str,
    inputs: Sequence[onnx.ValueInfoProto] = (),
    outputs: Sequence[onnx.ValueInfoProto] = (),
    keeps_shape: bool = False,
) -> onnx.GraphProto:
    """Some motifs on x, taken out of the graph again. What they read besides is captured."""
    first_node, pool_before = len(g.nodes), list(g.pool)
    y = g.add("Identity", x)
    for _ in range(g.integer(0, 2)):
        y = grow(g, y, nested=True) or y
    require(g.dtype(y) == g.dtype(x) and g.rank(y) == g.rank(x) and (not keeps_shape or g.shapes(y) == g.shapes(x)))
    nodes = g.nodes[first_node:]
    del g.nodes[first_node:]
    g.pool = pool_before
    info = helper.make_tensor_value_info(y, type_of(g.values[y][0]), None)
    return helper.make_graph(nodes, g.name("body"), list(inputs), [*outputs, info])


@motif(1.5, nests=False)
def control_flow(g: Graph, x: str) -> str:
    if g.chance(0.5):
        condition = g.pick(g.feed([np.asarray(g.chance(0.5)) for _ in range(RUNS)]), g.constant(g.chance(0.5)))
        return g.add("If", condition, then_branch=subgraph(g, x), else_branch=subgraph(g, x))
    state, counter, going = g.name("s"), g.name("i"), g.name("go")
    g.values[state] = g.values[x]
    flag = helper.make_tensor_value_info(going, onnx.TensorProto.BOOL, [])
    inputs = [
        helper.make_tensor_value_info(counter, onnx.TensorProto.INT64, []),
        flag,
        helper.make_tensor_value_info(state, type_of(g.values[x][0]), None),
    ]
    body = subgraph(g, state, inputs, [flag], keeps_shape=True)
    return g.add(
        "Loop", g.feed([np.asarray(g.integer(0, 3), I64) for _ in range(RUNS)]), g.constant(True), x, body=body
    )
