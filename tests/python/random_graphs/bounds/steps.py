"""Motifs that stand before and after a layer: constants, activations, views and sharp readers."""

import numpy as np
from onnx import TensorProto

from tests.python.random_graphs.bounds.data import data, extreme_factor, factors, offsets
from tests.python.random_graphs.bounds.graph import COMPARISONS, Graph
from tests.python.random_graphs.models import type_of


def _constant_shape(g: Graph, x: str) -> list[int]:
    """Of a scalar, or of one number for each channel or column."""
    shape = g.shape(x)
    return g.pick([], [], [shape[1], *[1] * (len(shape) - 2)], [shape[1], *[1] * (len(shape) - 2)], [shape[-1]])


def affine(g: Graph, x: str) -> str:
    op = g.word("Add Sub Mul Div Div")
    constant = (offsets if op in ("Add", "Sub") else factors)(g, _constant_shape(g, x))
    return g.add(op, x, constant) if op == "Div" else g.either_order(op, x, constant)


def constant_chain(g: Graph, x: str) -> str:
    """Steps that give another result if their constants are merged."""
    kind = g.word("cancel cancel rescale extreme extreme several")
    if kind == "cancel":  # The first of these rounds to a whole number.
        large = g.floats(g.pick(1.5 * 2**23, 1.5 * 2**23, 2**20, 1e4, 0.1))
        return g.add("Sub", g.either_order("Add", x, large), large)
    if kind == "rescale":
        factor = factors(g, _constant_shape(g, x))
        first, second = g.pick(("Div", "Mul"), ("Mul", "Div"))
        return g.add(second, g.add(first, x, factor), factor)
    for _ in range(g.integer(2, 3)):
        x = extreme(g, x) if kind == "extreme" else affine(g, x)
    return x


def extreme(g: Graph, x: str) -> str:
    factor = extreme_factor(g, x)
    return g.add("Mul", x, g.floats(factor)) if g.chance(0.5) else g.add("Div", x, g.floats(1 / factor))


def batch_norm(g: Graph, x: str) -> str:
    shape = [g.shape(x)[1]]
    variance = g.floats(g.rng.uniform(0.5, 2, shape) * g.pick(1, 1, 1e-4, 1e4))
    return g.add("BatchNormalization", x, factors(g, shape), offsets(g, shape), offsets(g, shape), variance)


def activation(g: Graph, x: str) -> str:
    op = g.word("Relu Relu Relu Clip Abs Neg" if g.whole else "Relu Relu Clip Abs LeakyRelu Sigmoid Tanh Mul Sqrt")
    if op == "Clip":
        return g.add(op, x, g.floats(g.pick(0, -1, -100)), g.floats(g.pick(1, 6, 255)))
    if op == "LeakyRelu":
        return g.add(op, x, alpha=0.125)
    return g.add(op, x, x) if op == "Mul" else g.add(op, x)


def residual(g: Graph, x: str) -> str:
    like = [name for name in g.fed if g.shape(name) == g.shape(x)]
    return g.either_order(g.word("Add Add Sub Mul"), x, min(like) if like and g.chance(0.7) else data(g, g.shape(x)))


def view(g: Graph, x: str) -> str:
    """One that keeps the rank."""
    shape, op = g.shape(x), g.word("Transpose Reshape Slice Identity")
    if op == "Transpose":
        return g.add(op, x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
    if op == "Reshape":
        return g.add(op, g.add(op, x, g.ints([shape[0], -1])), g.ints(shape))
    if op == "Slice":
        start, end, step = g.pick((0, 9999, 2), (-1, -9999, -1), (shape[-1] // 3, 9999, 1))
        return g.add(op, x, *(g.ints([number]) for number in (start, end, len(shape) - 1, step)))
    return g.add(op, x)


def one_index(g: Graph, x: str) -> str:
    axis = g.integer(0, g.rank(x) - 1)
    return g.add("Gather", x, g.ints(np.full([1] * g.pick(0, 1), g.pick(0, -1))), axis=axis)


def _comparison(g: Graph, x: str) -> str:
    """With 0 or with one of the elements, so that there are ties."""
    values = g.values[x].value
    return g.either_order(g.pick(*COMPARISONS), x, g.floats(g.pick(0.0, values.flat[g.integer(0, values.size - 1)])))


def sharp_step(g: Graph, x: str) -> str:
    """A sharp reader that gives floats, as in a binarized network or a masked one."""
    op = g.word("Sign Sign Floor Floor Ceil Round Cast Where")
    if op == "Cast":
        return g.add(op, _comparison(g, x), to=type_of(np.zeros(0, g.dtype)))
    return g.add(op, _comparison(g, x), x, g.floats(0)) if op == "Where" else g.add(op, x)


def sharp_end(g: Graph, x: str) -> str:
    kind = g.word("step step step comparison comparison Cast Cast ArgMax ArgMin")
    if kind == "Cast":
        return g.add(kind, x, to=g.pick(TensorProto.INT32, TensorProto.INT32, TensorProto.BOOL))
    if kind.startswith("Arg"):
        return g.add(kind, x, axis=g.pick(1, -1))
    return sharp_step(g, x) if kind == "step" else _comparison(g, x)
