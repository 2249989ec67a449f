"""Grows the graph of a seed."""

import math

import numpy as np

from tests.python.random_graphs.peer import (
    control_flow,
    elementwise,
    movement,
    norms,
    products,
    quantized,
    rare,
    windows,
)
from tests.python.random_graphs.peer.graph import F32, INTEGERS, RUNS, Graph
from tests.python.random_graphs.peer.motif import grow, motifs_of

FAMILIES = (elementwise, movement, norms, windows, products, quantized, rare, control_flow)
MOTIFS = [entry for family in FAMILIES for entry in motifs_of(family)]

# What stands between the other motifs.
GLUE = ("concat", "split", "slices", "transpose", "reshape", "binary", "activation")


def generate(seed: int) -> tuple[Graph, list[str]]:
    """Returns a graph and its outputs."""
    g = Graph(seed, MOTIFS)
    rank = g.pick(2, 3, 3, 4, 4, 4, 4, 5)
    side = {2: 70, 3: 50, 4: g.pick(9, 20, 36), 5: 8}[rank] * (g.pick(1, 2, 4) if g.large else 1)
    sizes = [lambda: g.pick(1, 1, 2, 3, 0 if g.chance(0.1) else 1), g.channels] + [lambda: g.integer(1, side)] * 3
    varies = [g.chance(0.6), g.chance(0.05)] + [g.chance(0.5) for _ in range(3)]
    first = [size() for size in sizes[:rank]]
    if g.chance(0.15):  # Equal sizes hide no mix-up of axes behind an error.
        first, varies = [g.pick(2, 4, 8)] * rank, [False] * rank
    shapes = [first] + [
        [size() if v else n for n, size, v in zip(first, sizes, varies, strict=False)] for _ in range(RUNS - 1)
    ]
    g.most_elements = max(g.most_elements, *map(math.prod, shapes))
    x = g.input(shapes, F32 if g.chance(0.9) else g.pick(np.dtype("float64"), *INTEGERS))
    g.pool.append(x)
    ends, most_nodes, branching = [], 15, 0.15
    if g.chance(0.5):  # A few motifs, many times over, meet in ways that all of them together hardly ever do.
        g.motifs = [entry for entry in MOTIFS if g.chance(0.6 if entry.build.__name__ in GLUE else 0.1)]
        most_nodes, branching = g.pick(15, 30), g.pick(0.15, 0.4)
    for _ in range(g.integer(2, most_nodes * 2 // 3)):
        if len(g.nodes) >= most_nodes:
            break
        if g.chance(branching):
            ends.append(x)
            x = g.pick(*g.pool)
        x = grow(g, x) or x
    share = g.pick(0, 0, 0.1, 0.3)
    return g, list(dict.fromkeys([x, *ends, *(v for v in g.pool if g.chance(share))]))
