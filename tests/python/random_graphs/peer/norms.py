"""Motifs of normalizations and reductions."""

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.peer.elementwise import binary
from tests.python.random_graphs.peer.graph import F32, Graph
from tests.python.random_graphs.peer.motif import motif


@motif(3, ranks=range(1, 6))
def norm(g: Graph, x: str) -> str:
    op = g.word("BatchNormalization InstanceNormalization LayerNormalization groups Softmax LogSoftmax LpNormalization")
    if op in ("Softmax", "LogSoftmax", "LpNormalization"):
        return g.add(op, x, axis=g.axis(x))
    if op == "LayerNormalization":
        axis = g.pick(-1, -1, g.axis(x))
        shape = [g.size(x, a) for a in range(axis % g.rank(x), g.rank(x))]
        return g.add(op, x, g.weights(shape), *[g.weights(shape)] * g.chance(0.7), axis=axis, epsilon=1e-2)
    count = g.size(x, 1)
    if op == "groups":
        groups = g.pick(*[n for n in (1, 2, 4, count) if count % n == 0])
        grouped = g.add("Reshape", x, g.ints([0, groups, -1]))
        y = g.add("InstanceNormalization", grouped, g.weights([groups]), g.weights([groups]), epsilon=1e-2)
        return g.reshape_like(binary(g, y) if g.chance(0.2) else y, x)
    moments = [g.weights([count]), g.constant(g.rng.random(count) + 0.5, F32)] if op == "BatchNormalization" else []
    return g.add(op, x, g.weights([count]), g.weights([count]), *moments, epsilon=1e-2)


@motif(3, ranks=range(1, 6))
def spelled_norm(g: Graph, x: str) -> str:
    axes = g.pick([-1], list(range(2, g.rank(x))) or [0], g.axes(x))

    def mean_of(v: str) -> str:
        return g.add("ReduceMean", v, g.ints(axes if g.chance(0.92) else g.axes(x)), keepdims=int(g.chance(0.97)))

    mean = mean_of(x)
    centred = g.add("Sub", x, mean) if g.chance(0.75) else x
    base = centred if g.chance(0.9) else x
    square = g.add("Mul", base, base) if g.chance(0.5) else g.add("Pow", base, g.scalar(x, g.pick(2, 2, 2, 4)))
    spread = g.either_order("Add", mean_of(square), g.scalar(x, g.pick(1e-2, 1)))
    if g.chance(0.4):
        return g.add("Div", centred if g.chance(0.9) else x, g.add("Sqrt", spread))
    inverse = g.add("Reciprocal", g.add("Sqrt", spread)) if g.chance(0.5) else g.add("Pow", spread, g.scalar(x, -0.5))
    if g.chance(0.5):
        return g.either_order("Mul", centred, inverse)
    factor = g.either_order("Mul", inverse, g.partner(x))
    return g.either_order(
        "Add", g.either_order("Mul", x, factor), g.add("Sub", g.partner(x), g.either_order("Mul", mean, factor))
    )


@motif(3, "fi", range(1, 7))
def reduce(g: Graph, x: str) -> str:
    op = "Reduce" + g.word("Sum Sum Mean Mean Max Min L1 L2 SumSquare LogSumExp")
    require(g.dtype(x).kind == "f" or op in ("ReduceSum", "ReduceMax", "ReduceMin"))
    if g.chance(0.4):
        x = g.either_order("Mul", x, g.partner(x))
    require(op == "ReduceSum" or all(value.size for value in g.values[x]))
    return g.add(op, x, g.ints(g.axes(x)), keepdims=g.pick(0, 1, 1))
