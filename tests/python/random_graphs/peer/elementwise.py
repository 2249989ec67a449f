"""Motifs of element-wise operators."""

import numpy as np
from onnx import helper

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.peer.graph import EXACT, F32, INTEGERS, Graph
from tests.python.random_graphs.peer.motif import ANY, motif


@motif(6)
def activation(g: Graph, x: str) -> str:
    require(g.dtype(x).kind == "f")
    op = g.word("Relu Relu Relu LeakyRelu Sigmoid Tanh Clip PRelu swish HardSwish HardSigmoid Elu Gelu Softplus")
    if op == "Clip":
        low, high = (g.constant(g.pick(0, -1, 1, 6), g.dtype(x)) if g.chance(0.8) else "" for _ in range(2))
        return g.add(op, x, low, high)
    if op == "PRelu":
        return g.add(op, x, g.broadcast_weights(x))
    if op == "swish":
        return g.either_order("Mul", x, g.add(g.pick("Sigmoid", "HardSigmoid"), x))
    return g.add(op, x, alpha=g.pick(0.2, -0.5, 2.0, 0.0) if op in ("LeakyRelu", "Elu", "HardSigmoid") else None)


@motif(3, "fi")
def unary(g: Graph, x: str) -> str:
    op = g.word(
        "Neg Abs Sign Floor Ceil Round Exp Erf Sin Cos Atan Softsign Selu "
        "Celu Mish ThresholdedRelu Identity Sqrt Log Reciprocal Pow Dropout Asinh"
    )
    if op in ("Sqrt", "Log", "Reciprocal"):
        x = g.add("Add", g.add("Abs", x), g.scalar(x, 1))
    return g.add(op, x, g.scalar(x, g.pick(2, 3, 1, 0))) if op == "Pow" else g.add(op, x)


@motif(9, "fiu")
def binary(g: Graph, x: str) -> str:
    op = g.word("Add Add Add Mul Mul Mul Sub Sub Div Max Min Sum Mean")
    other = g.partner(x)
    if op == "Div":
        require(all(np.all(np.abs(value) > 1e-3) for value in g.values[other]))
        return g.add(op, x, other)
    return g.add(op, x, other, g.partner(x)) if op in ("Sum", "Max") and g.chance(0.3) else g.either_order(op, x, other)


@motif(2, "fiu")
def select(g: Graph, x: str) -> str:
    exact = g.dtype(x).kind != "f" or all(node.op_type in EXACT for node in g.nodes)
    test = g.add(
        g.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal" if exact else "Less"), x, g.partner(x)
    )
    if g.chance(0.3):
        test = g.add(g.pick("And", "Or", "Xor"), g.add("Not", test), g.broadcast_weights(x, np.dtype(bool)))
    return test if g.chance(0.15) else g.add("Where", test, *g.pick((x, g.partner(x)), (g.partner(x), x)))


@motif(1.5, ANY)
def cast(g: Graph, x: str) -> str:
    to = g.pick(F32, F32, np.dtype("float64"), np.dtype(bool), *INTEGERS) if g.dtype(x) == F32 else F32
    if to.kind in "iu":
        require(not g.special)
        x = g.add("Clip", x, g.constant(0 if to.kind == "u" else -100, F32), g.constant(100, F32))
    return g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


@motif(1)
def spelled_gelu(g: Graph, x: str) -> str:
    def near(value: float) -> str:
        return g.scalar(x, value if g.chance(0.9) else value * g.pick(-1, 1.1))

    if g.chance(0.5):
        curve = g.add("Erf", g.add("Div", x, near(2**0.5)))
    else:
        inner = g.either_order("Add", x, g.either_order("Mul", g.add("Pow", x, g.scalar(x, 3)), near(0.044715)))
        curve = g.add("Tanh", g.either_order("Mul", inner, near((2 / np.pi) ** 0.5)))
    factors = [x if g.chance(0.9) else g.partner(x), near(0.5), g.either_order("Add", curve, near(1))]
    a, b, c = (factors[index] for index in g.rng.permutation(3))
    return g.either_order("Mul", g.add("Mul", a, b), c)
