"""Motifs that only move elements."""

import numpy as np

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.peer.elementwise import activation, binary
from tests.python.random_graphs.peer.graph import Graph
from tests.python.random_graphs.peer.motif import ANY, motif


@motif(4, "fiu", range(1, 7))
def pad(g: Graph, x: str) -> str:
    mode = g.pick("constant", "constant", "reflect", "edge", "wrap")
    first = 2 if g.rank(x) > 2 and g.chance(0.8) else 0
    low = -1 if mode == "constant" and g.chance(0.3) else 0
    most = [min(3, g.least(x, axis) - 1) if axis >= first else 0 for axis in range(g.rank(x))]
    pads = [g.integer(low, n) if n > 1 else max(n, 0) for n in most * 2]
    fill = [g.constant(g.pick(0, 1, 5), g.dtype(x))] if mode == "constant" and g.chance(0.6) else []
    return g.add("Pad", x, g.ints(pads), *fill, mode=mode)


def sliced(g: Graph, x: str, axis: int, start: int, end: int, step: int) -> str:
    return g.add("Slice", x, g.ints([start]), g.ints([end]), g.ints([axis]), g.ints([step]))


@motif(3, ANY, range(1, 7))
def slices(g: Graph, x: str) -> str:
    bounds = g.pick(
        (1, 99, 1), (0, -1, 1), (0, 99, 2), (1, 99, 2), (-1, -99, -1), (-2, -99, -2), (0, 1, 1), (-2, 99, 1)
    )
    return sliced(g, x, g.axis(x), *bounds)


@motif(4, ANY, range(1, 7))
def concat(g: Graph, x: str) -> str:
    axis = g.pick(1 % g.rank(x), g.axis(x) % g.rank(x))

    def rest(v: str) -> list[tuple[int, ...]]:
        return [shape[:axis] + shape[axis + 1 :] for shape in g.shapes(v)]

    like = [v for v in g.pool if g.rank(v) == g.rank(x) and g.dtype(v) == g.dtype(x) and rest(v) == rest(x)] or [x]
    parts = [g.pick(*like) for _ in range(g.integer(0, 2))]
    parts.insert(g.integer(0, len(parts)), x)
    whole = g.add("Concat", *parts, axis=axis)
    if g.chance(0.3):  # As in DenseNet.
        return g.add("Concat", *parts, g.pick(activation, binary)(g, whole), axis=axis)
    return whole


@motif(1.5, ANY, range(1, 7))
def split(g: Graph, x: str) -> str:
    a, b = g.add_many("Split", 2, x, axis=(axis := g.axis(x)), num_outputs=2)
    if g.chance(0.4):
        return g.add("Concat", activation(g, b), a, axis=axis)
    return g.add("Mul", a, g.add("Sigmoid", b)) if g.chance(0.5) else g.pick(a, b)


@motif(4, ANY, range(2, 7))
def transpose(g: Graph, x: str) -> str:
    rank = g.rank(x)
    return g.add(
        "Transpose",
        x,
        perm=g.pick(
            [0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)], [int(axis) for axis in g.rng.permutation(rank)]
        ),
    )


@motif(3, ANY)
def reshape(g: Graph, x: str) -> str:
    kind = g.pick("Unsqueeze", "Squeeze", "Flatten", "merge", "divide", "divide", "back")
    if kind == "Unsqueeze":
        require(g.rank(x) < 6)
        return g.add(kind, x, g.ints([g.integer(0, g.rank(x))]))
    axis = g.axis(x) % g.rank(x)
    if kind == "Squeeze":
        return g.add(kind, x, g.ints([axis]))
    if kind == "Flatten":
        return g.add(kind, x, axis=axis)
    if kind == "merge":
        return g.add("Reshape", x, g.ints([0] * axis + [-1]))
    if kind == "back":
        like = [v for v in g.pool if [np.prod(s) for s in g.shapes(v)] == [np.prod(s) for s in g.shapes(x)]]
        return g.reshape_like(x, g.pick(x, *like))
    require(g.rank(x) < 6)
    shape = g.add(
        "Concat", g.add("Shape", x, end=axis), g.ints([g.pick(2, 4), -1]), g.add("Shape", x, start=axis + 1), axis=0
    )
    return g.add("Reshape", x, shape)


@motif(1.5, ANY, range(1, 6))
def repeat(g: Graph, x: str) -> str:
    if g.chance(0.4):
        return g.add("Tile", x, g.ints([g.pick(1, 1, 2) for _ in range(g.rank(x))]))
    return g.add("Expand", x, g.ints([2] * g.chance(0.3) + [g.pick(1, 3) if n == 1 else 1 for n in g.fixed(x)]))


@motif(2, ANY, range(1, 6))
def gather(g: Graph, x: str) -> str:
    axis = g.axis(x)
    size = g.least(x, axis)
    require(size > 0)
    kind = g.pick("Gather", "Gather", "GatherElements", "ScatterElements", "GatherND")
    if kind == "Gather":
        return g.add(kind, x, g.ints(g.rng.integers(-size, size, g.pick((), (1,), (1, 1), (3,), (2, 2)))), axis=axis)
    if kind == "GatherND":
        require(g.least(x, 0) > 0)
        return g.add(kind, x, g.ints(g.rng.integers(0, g.least(x, 0), g.pick((1,), (1, 1), (3, 1)))))
    indices = g.feed([g.rng.integers(-size, size, shape) for shape in g.shapes(x)])
    if kind == "GatherElements":
        return g.add(kind, x, indices, axis=axis)
    return g.add(
        kind, x, indices, g.pick(x, g.input(g.shapes(x), g.dtype(x))), axis=axis, reduction=g.pick("add", "max")
    )
