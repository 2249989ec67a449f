"""Motifs of quantized networks."""

import numpy as np
import onnx

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.peer.elementwise import activation, binary
from tests.python.random_graphs.peer.graph import F32, Graph
from tests.python.random_graphs.peer.motif import motif
from tests.python.random_graphs.peer.movement import gather, transpose
from tests.python.random_graphs.peer.windows import conv_shape, pool


@motif(3, ranks=range(1, 6))
def quantized(g: Graph, x: str) -> str:
    require(g.dtype(x) == F32 and all(np.isfinite(value).all() for value in g.values[x]))

    def form() -> tuple[str, str]:
        dtype = np.dtype(g.pick("uint8", "int8"))
        shape = g.pick((), (), (1,))
        zero = g.integer(-9, 9) + (128 if dtype.kind == "u" else 0)
        return g.constant(np.full(shape, g.pick(2**-4, 0.031, 0.05)), F32), g.constant(np.full(shape, zero), dtype)

    def round_trip(v: str) -> str:
        parameters = form()
        return g.add("DequantizeLinear", g.add("QuantizeLinear", v, *parameters), *parameters)

    def weights(shape: list[int], axis: int) -> str:
        axis = axis if g.chance(0.9) else g.integer(0, len(shape) - 1)
        count = g.pick((), (shape[axis],))
        scale = g.constant(g.rng.uniform(0.5, 1, count) / 64 / np.sqrt(np.prod(shape) / shape[axis]), F32)
        zero = g.constant(g.rng.integers(-3, 4, count) * g.pick(0, 1), np.int8)
        return g.add("DequantizeLinear", g.weights(shape, np.dtype("int8")), scale, zero, axis=axis)

    kind = g.pick("conv", "conv", "matmul", "computed", "transposed", "dynamic", "other")
    if kind == "dynamic":
        require(all(value.size for value in g.values[x]))
        data, scale, zero = g.add_many("DynamicQuantizeLinear", 3, x)
        # With both operands unsigned, onnxruntime's sums do not saturate.
        y = g.add(
            "MatMulInteger",
            data,
            g.weights([g.size(x, -1), g.channels()], np.dtype("uint8")),
            zero,
            g.constant(128, np.uint8),
        )
        y = g.add("Cast", binary(g, y) if g.chance(0.3) else y, to=onnx.TensorProto.FLOAT)
        return g.either_order("Mul", y, g.add("Mul", scale, g.constant(1e-3, F32)))
    x = round_trip(x)
    if kind == "other":
        return g.pick(gather, pool, transpose)(g, x)
    if kind == "conv":
        require(g.rank(x) > 2)
        shape, attributes = conv_shape(g, x)
        y = g.add("Conv", x, weights(shape, 0), *[g.weights(shape[:1])] * g.chance(0.5), **attributes)
    elif kind == "transposed":
        require(g.rank(x) > 2 and all(value.size for value in g.values[x]))
        axes = range(g.rank(x) - 2)
        shape = [g.size(x, 1), g.channels(), *(g.integer(1, 3) for _ in axes)]
        y = g.add("ConvTranspose", x, weights(shape, 1), strides=[g.integer(1, 2) for _ in axes])
    elif kind == "computed":
        require(g.rank(x) > 1)
        *batch, rows, columns = range(g.rank(x))
        y = g.add("MatMul", x, round_trip(g.add("Transpose", x, perm=[*batch, columns, rows])))
    else:
        y = g.add("MatMul", x, weights([g.size(x, -1), g.pick(g.size(x, -1), g.channels())], 1))
    for step in (binary, activation):
        y = step(g, y) if g.chance(0.4) else y
    if g.chance(0.7):
        y = round_trip(y)
        if g.shapes(y) == g.shapes(x) and g.chance(0.7):
            y = round_trip(g.either_order("Add", y, x))
    return y
