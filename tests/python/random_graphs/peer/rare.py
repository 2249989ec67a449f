"""Operators that no pattern holds, but which must take whatever layout the others leave."""

import numpy as np

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.peer.graph import F32, Graph
from tests.python.random_graphs.peer.motif import motif


@motif(2, "fi", range(1, 6))
def miscellany(g: Graph, x: str) -> str:
    op = g.word("CumSum ArgMax ArgMin TopK Trilu DepthToSpace SpaceToDepth Einsum Compress LSTM GRU GridSample")
    axis = g.axis(x)
    if op == "CumSum":
        return g.add(op, x, g.ints(axis), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    if op in ("ArgMax", "ArgMin", "TopK"):
        require(g.least(x, axis) > 0 and not any(np.isnan(value).any() for value in g.values[x]))
        if op == "TopK":
            k = g.ints([g.integer(1, g.least(x, axis))])
            return g.pick(*g.add_many(op, 2, x, k, axis=axis, largest=g.pick(0, 1)))
        return g.add(op, x, axis=axis, keepdims=g.pick(0, 1), select_last_index=g.pick(0, 1))
    if op == "Trilu":
        return g.add(op, x, g.ints(g.integer(-2, 2)), upper=g.pick(0, 1))
    if op in ("DepthToSpace", "SpaceToDepth"):
        return g.add(op, x, blocksize=2, mode=g.pick("DCR", "CRD") if op == "DepthToSpace" else None)
    if op == "Compress":
        return g.add(op, x, g.feed([g.rng.random(shape[axis]) < 0.7 for shape in g.shapes(x)]), axis=axis)
    require(all(value.size for value in g.values[x]))
    if op == "Einsum":
        letters = "abcde"[: g.rank(x)]
        result = "".join(g.rng.permutation(list(letters))[: g.integer(0, len(letters))])
        return g.add(op, x, g.partner(x), equation=f"{letters},{letters}->{result}")
    if op == "GridSample":
        require(g.rank(x) == 4)
        grid = g.feed([g.rng.uniform(-1.2, 1.2, (shape[0], 5, 6, 2)).astype(F32) for shape in g.shapes(x)])
        return g.add(op, x, grid, padding_mode=g.pick("zeros", "border"), align_corners=g.pick(0, 1))
    require(g.rank(x) == 3 and all(np.isfinite(value).all() for value in g.values[x]))
    hidden, gates, ways = g.pick(3, 16, 20), 4 if op == "LSTM" else 3, g.pick(1, 2)
    w, r = (g.weights([ways, gates * hidden, n], scale=n**-0.5) for n in (g.size(x, 2), hidden))
    return g.pick(
        *g.add_many(
            op,
            2,
            x,
            w,
            r,
            g.weights([ways, 2 * gates * hidden]),
            hidden_size=hidden,
            direction="bidirectional" if ways == 2 else g.pick("forward", "reverse"),
        )
    )
