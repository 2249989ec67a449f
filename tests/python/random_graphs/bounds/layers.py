"""Motifs around the operators that have fast kernels."""

import math
from typing import Any

import numpy as np

from tests.python.random_graphs.bounds.data import data, factors, offsets, weights
from tests.python.random_graphs.bounds.graph import Graph
from tests.python.random_graphs.dice import require

# The most elements that the windows of one layer hold together, which is what a check's time goes by.
MOST_TAPS = 700_000


def _window(g: Graph, x: str, *sizes: int) -> tuple[list[int], dict[str, Any]]:
    """A kernel that fits into x, with its strides, dilations and pads."""
    pixels = g.shape(x)[2:]
    kernel = [g.pick(*sizes)] * len(pixels) if g.chance(0.8) else [g.pick(1, *sizes) for _ in pixels]
    strides, dilations = (
        [g.pick(1, 2, 2, 3) if varies else 1 for _ in kernel] for varies in (g.chance(0.15), g.chance(0.12))
    )
    require(all((k - 1) * dilation < size for k, dilation, size in zip(kernel, dilations, pixels, strict=True)))
    require(math.prod(g.shape(x)) * math.prod(kernel) <= MOST_TAPS * math.prod(strides))
    halves = [k // 2 for k in kernel] * 2
    pads = g.pick([0] * len(halves), halves, halves, [g.integer(0, k - 1) for k in kernel * 2])
    return kernel, {"strides": strides, "dilations": dilations, "pads": pads}


def _groups_and_outputs(g: Graph, inputs: int) -> tuple[int, int]:
    if g.chance(0.85):
        return 1, g.pick(inputs, 16, 16, 24, 32, 32, 48, g.pick(1, 3, 8, 17))
    groups = g.pick(inputs, *(count for count in (2, 4) if inputs % count == 0))
    return groups, inputs * g.pick(1, 1, 2)


def _bias(g: Graph, outputs: int) -> list[str]:
    return [offsets(g, [outputs])] if g.chance(0.5) else []


def conv(g: Graph, x: str) -> str:
    sizes = {3: (3, 3, 5, 7, 11, 2), 4: (3, 3, 3, 3, 3, 5, 2, 7, 1), 5: (3, 3, 3, 2)}[g.rank(x)]
    kernel, attributes = _window(g, x, *sizes)
    if g.chance(0.25):
        pads = np.insert(np.reshape(attributes.pop("pads"), (2, -1)), [0, 0], 0, axis=1)
        x = g.add("Pad", x, g.ints(pads.ravel()), mode=g.word("constant reflect edge wrap"))
    elif g.chance(0.15):
        del attributes["pads"]
        attributes["auto_pad"] = g.word("SAME_UPPER SAME_LOWER VALID")
    groups, outputs = _groups_and_outputs(g, g.shape(x)[1])
    shape = [outputs, g.shape(x)[1] // groups, *kernel]
    return g.add("Conv", x, weights(g, shape, math.prod(shape[1:])), *_bias(g, outputs), group=groups, **attributes)


def conv_transpose(g: Graph, x: str) -> str:
    kernel, attributes = _window(g, x, *{3: (3, 4, 6, 8, 16), 4: (2, 3, 3, 4, 4, 6), 5: (2, 3)}[g.rank(x)])
    strides = attributes["strides"] = [g.pick(1, 2, 2, 4 if len(kernel) == 1 else 1)] * len(kernel)
    require(math.prod([*g.shape(x), *kernel, *strides]) <= 2 * MOST_TAPS)
    inputs = g.shape(x)[1]
    groups, outputs = _groups_and_outputs(g, inputs)
    filters = weights(g, [inputs, outputs // groups, *kernel], inputs // groups * math.prod(kernel))
    extra = [g.integer(0, stride - 1) for stride in strides]
    return g.add("ConvTranspose", x, filters, *_bias(g, outputs), group=groups, output_padding=extra, **attributes)


def pointwise(g: Graph, x: str, outputs: int = 0) -> str:
    inputs, outputs = g.shape(x)[1], outputs or g.pick(3, 16, 32)
    return g.add("Conv", x, weights(g, [outputs, inputs, *[1] * (g.rank(x) - 2)], inputs), *_bias(g, outputs))


def pool(g: Graph, x: str) -> str:
    if g.chance(0.15):
        return g.add("GlobalAveragePool", x)
    kernel, attributes = _window(g, x, *{3: (2, 3, 7, 25, 41), 4: (2, 3, 3, 5, 7, 11), 5: (2, 3)}[g.rank(x)])
    del attributes["dilations"]
    if g.chance(0.3):
        attributes["strides"] = kernel
    if g.chance(0.12):
        return g.add("MaxPool", x, kernel_shape=kernel, **attributes)
    return g.add("AveragePool", x, kernel_shape=kernel, count_include_pad=g.pick(0, 1), **attributes)


def pooled_pointwise(g: Graph, x: str) -> str:
    return pool(g, pointwise(g, x))


def resized_pointwise(g: Graph, x: str) -> str:
    mode, scale = g.pick(("nearest", 2), ("nearest", 3), ("linear", 2), ("linear", 2), ("linear", 4))
    require(64 * math.prod(g.shape(x)[2:]) * scale ** (g.rank(x) - 2) <= MOST_TAPS / 4)
    if g.shape(x)[1] < 64:  # The convolution moves only ahead of so many channels.
        x = pointwise(g, x, 64)
    scales = g.leaf(np.array([1, 1, *[scale] * (g.rank(x) - 2)], np.float32))
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} if mode == "nearest" else {}
    x = g.add("Resize", x, "", scales, mode=mode, **rounding)
    if g.chance(0.3):
        skip = data(g, [g.shape(x)[0], 5, *g.shape(x)[2:]])
        x = g.add("Concat", *g.pick((x, skip), (skip, x)), axis=1)
    return pointwise(g, x)


def reduction(g: Graph, x: str) -> str:
    axes = g.pick([-1], [1], list(range(2, g.rank(x))) or [0])
    return g.add(g.word("ReduceMean ReduceMean ReduceSum"), x, g.ints(axes))


def matmul(g: Graph, x: str) -> str:
    depth, columns = g.shape(x)[-1], g.pick(1, 5, 16, 40, 64, 100)
    require(math.prod(g.shape(x)[:-1]) * columns <= MOST_TAPS / 10)
    if g.rank(x) > 2 or g.chance(0.4):
        return g.add("MatMul", x, weights(g, [depth, columns], depth))
    swaps = g.pick(0, 1)
    matrix = weights(g, [columns, depth] if swaps else [depth, columns], depth)
    alpha, beta = g.pick(1.0, 1.0, -0.5, 3.0), g.pick(1.0, 1.0, 2.0)
    return g.add("Gemm", x, matrix, offsets(g, [columns]), transB=swaps, alpha=alpha, beta=beta)


def _epsilon(g: Graph) -> float:
    return g.pick(1e-5, 1e-5, 1e-5, 1e-2, 1e-12, 0.0)


def norm(g: Graph, x: str) -> str:
    shape = g.shape(x)
    if len(shape) == 2 or g.chance(0.4):
        return g.add("LayerNormalization", x, factors(g, shape[-1:]), offsets(g, shape[-1:]), epsilon=_epsilon(g))
    groups = g.pick(shape[1], *(count for count in (shape[1], 1, 4) if shape[1] % count == 0))
    if groups < shape[1]:
        x = g.add("Reshape", x, g.ints([shape[0], groups, -1]))
    x = g.add("InstanceNormalization", x, factors(g, [groups]), offsets(g, [groups]), epsilon=_epsilon(g))
    return g.add("Reshape", x, g.ints(shape)) if groups < shape[1] else x


def spelled_norm(g: Graph, x: str) -> str:
    axes = g.ints(g.pick([-1], [-1], [1], list(range(2, g.rank(x))) or [-1]))
    if g.chance(0.7):
        x = g.add("Sub", x, g.add("ReduceMean", x, axes))
    square = g.add("Mul", x, x) if g.chance(0.5) else g.add("Pow", x, g.floats(2))
    deviation = g.add("Sqrt", g.add("Add", g.add("ReduceMean", square, axes), g.floats(_epsilon(g))))
    return g.add("Div", x, deviation) if g.chance(0.6) else g.either_order("Mul", x, g.add("Reciprocal", deviation))


def softmax(g: Graph, x: str) -> str:
    if g.chance(0.5):  # Spreads ordinary data over the whole range of the exponential.
        x = g.add("Mul", x, g.floats(g.pick(8, 20)))
    kind, axis = g.word("Softmax Log LogSoftmax"), g.pick(-1, -1, 1)
    return g.add("Log", g.add("Softmax", x, axis=axis)) if kind == "Log" else g.add(kind, x, axis=axis)


def attention(g: Graph, q: str) -> str:
    *batch, queries, depth = g.shape(q)
    keys = g.pick(3, 8, 17, 50, 130)
    require(math.prod([*batch, max(queries, depth), keys]) <= MOST_TAPS / 20)
    k = data(g, [*batch, keys, depth]) if g.chance(0.4) else g.floats(g.rng.normal(size=[*batch, keys, depth]), True)
    scale = g.floats(g.pick(depth**-0.5, depth**-0.5, 0.125, 4))
    if scales_queries := g.chance(0.3):
        q = g.add("Mul", q, scale)
    scores = g.add("MatMul", q, g.add("Transpose", k, perm=[*range(len(batch)), len(batch) + 1, len(batch)]))
    if not scales_queries:
        scores = g.add(g.word("Mul Div"), scores, scale)
    if g.chance(0.5):
        hidden = g.rng.random([g.pick(1, queries), keys]) < g.pick(0.1, 0.5, 0.9)
        scores = g.either_order("Add", scores, g.floats(hidden * g.pick(-80, -1e4, -1e9, -1e30), g.chance(0.7)))
    shape = [*batch, keys, g.pick(depth, 16)]
    # The mean of such values fits their type, but not their sum.
    v = g.floats(g.rng.uniform(0.3, 0.9, shape) * np.finfo(g.dtype).max, True) if g.chance(0.1) else data(g, shape)
    return g.add("MatMul", g.add("Softmax", scores, axis=-1), v)
