"""Motifs of matrix products and attention."""

import numpy as np

from tests.python.random_graphs.peer.elementwise import binary
from tests.python.random_graphs.peer.graph import F32, RUNS, Graph
from tests.python.random_graphs.peer.motif import motif


@motif(5, "fi", range(1, 6))
def matmul(g: Graph, x: str) -> str:
    if g.rank(x) > 1 and g.chance(0.25):
        swapped = g.add("Transpose", x, perm=[*range(g.rank(x) - 2), g.rank(x) - 1, g.rank(x) - 2])
        return g.either_order("MatMul", x, swapped)
    if g.rank(x) > 1 and g.chance(0.2):
        return g.add("MatMul", g.weights([g.channels(), g.size(x, -2)], g.dtype(x), g.size(x, -2) ** -0.5), x)
    depth = g.size(x, -1)
    columns = g.pick(depth, g.channels())
    if g.rank(x) == 2 and g.chance(0.6):
        swaps = g.pick(0, 1)
        y = g.weights([columns, depth] if swaps else [depth, columns], scale=depth**-0.5)
        return g.add(
            "Gemm",
            x,
            y,
            g.weights(g.pick([columns], [1, columns], [])),
            transB=swaps,
            alpha=g.pick(1.0, 1.0, -0.5),
            beta=g.pick(1.0, 1.0, 2.0),
        )
    shape = g.pick([depth, columns], [depth, columns], [depth], [n or 1 for n in g.fixed(x)[:-2]] + [depth, columns])
    return g.add("MatMul", x, g.weights(shape, g.dtype(x), depth**-0.5))


def mask_for(g: Graph, scores: str) -> str:
    kept = [g.chance(0.5) for _ in range(g.rank(scores) - 1)] + [g.chance(0.9)]
    hidden = g.pick(-np.inf, np.finfo(F32).min, -1e4 if g.whole_numbers else -100)
    share = g.pick(0.1, 0.5, 0.95)
    shapes = [[n if k else 1 for n, k in zip(shape, kept, strict=True)] for shape in g.shapes(scores)]
    return g.feed([np.where(g.rng.random(shape) < share, hidden, 0).astype(F32) for shape in shapes])


@motif(4, ranks=range(2, 6))
def attention(g: Graph, q: str) -> str:
    rank = g.rank(q)
    shared = [g.chance(0.15) for _ in range(rank - 2)]
    keys = [g.pick(1, 3, 8, 17, 50, 100, 130) for _ in range(RUNS)]
    shapes = [
        [1 if s else n for n, s in zip(shape, shared, strict=False)] + [k, shape[-1]]
        for shape, k in zip(g.shapes(q), keys, strict=True)
    ]
    k, v = (q, q) if g.chance(0.3) else (g.input(shapes), g.input(shapes))

    def scaled(x: str) -> str:
        return g.add(g.pick("Mul", "Div"), x, g.scalar(x, g.pick(0.5, 2, -0.5, 4))) if g.chance(0.4) else x

    x = scaled(g.add("MatMul", scaled(q), scaled(g.add("Transpose", k, perm=[*range(rank - 2), rank - 1, rank - 2]))))
    product = x
    if regroups := rank == 4 and g.chance(0.3):
        x = g.add("Reshape", x, g.add("Concat", g.ints([-1]), g.add("Shape", x, start=2), axis=0))
    for _ in range(g.integer(0, 3)):
        kind = g.rng.random()
        x = g.either_order("Add", x, mask_for(g, x)) if kind < 0.6 else binary(g, x) if kind < 0.9 else scaled(x)
    x = g.add("Softmax", x, axis=-1 if g.chance(0.9) else g.axis(x))
    if g.chance(0.4):
        x = g.add("Where", g.add("IsNaN", x), g.scalar(x, g.pick(0, 0, 0, 1)), x)
    return g.add("MatMul", g.reshape_like(x, product) if regroups else x, v)
