"""Motifs of convolutions, pools and Resize."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tests.python.random_graphs.dice import require
from tests.python.random_graphs.peer.elementwise import activation, binary
from tests.python.random_graphs.peer.graph import F32, Graph
from tests.python.random_graphs.peer.motif import IMAGES, motif
from tests.python.random_graphs.peer.movement import (
    pad,
    sliced,
)
from tests.python.random_graphs.peer.norms import norm, spelled_norm


def window(g: Graph, x: str, sizes: Sequence[int]) -> tuple[list[int], dict[str, Any]]:
    axes = g.rank(x) - 2
    kernel = [g.pick(*sizes)] * axes if g.chance(0.7) else [g.pick(*sizes) for _ in range(axes)]
    pads = g.pick([0] * 2 * axes, [k // 2 for k in kernel] * 2, [g.integer(0, k - 1) for k in kernel * 2])
    strides, dilations = ([g.pick(1, 2, 3) if odd else 1 for _ in kernel] for odd in (g.chance(0.25), g.chance(0.12)))
    return kernel, {"pads": pads, "strides": strides, "dilations": dilations}


def fits(g: Graph, x: str, kernel: list[int], attributes: dict[str, Any]) -> bool:
    pads, axes = attributes["pads"], len(kernel)
    return all(
        g.least(x, 2 + a) + pads[a] + pads[axes + a] > (kernel[a] - 1) * attributes["dilations"][a]
        and g.least(x, 2 + a) > 0
        for a in range(axes)
    )


def conv_shape(g: Graph, x: str, depthwise: bool = False) -> tuple[list[int], dict[str, Any]]:
    inputs = g.size(x, 1)
    groups = inputs if depthwise else g.pick(1, 1, 1, 1, inputs, *[n for n in (2, 4) if inputs % n == 0])
    outputs = g.pick(inputs, g.channels()) if groups == 1 else inputs * (1 if depthwise else g.pick(1, 1, 2))
    kernel, attributes = window(g, x, (1, 1, 3, 3, 3, 2, 5))
    require(fits(g, x, kernel, attributes))
    return [outputs, inputs // groups, *kernel], dict(attributes, group=groups)


@motif(10, ranks=IMAGES)
def conv(g: Graph, x: str, depthwise: bool = False) -> str:
    shape, attributes = conv_shape(g, x, depthwise)
    bias = [g.weights(shape[:1])] if g.chance(0.6) else []
    return g.add("Conv", x, g.weights(shape, scale=math.prod(shape[1:]) ** -0.5), *bias, **attributes)


def pointwise(g: Graph, x: str) -> str:
    outputs, inputs = g.channels(), g.size(x, 1)
    bias = [g.weights([outputs])] if g.chance(0.6) else []
    return g.add("Conv", x, g.weights([outputs, inputs] + [1] * (g.rank(x) - 2), scale=inputs**-0.5), *bias)


@motif(2, ranks=IMAGES)
def expanded_depthwise(g: Graph, x: str) -> str:
    x = pointwise(g, x)
    for step in (activation, pad):
        x = step(g, x) if g.chance(0.5) else x
    return conv(g, x, depthwise=True)


@motif(2, ranks=IMAGES)
def conv_transpose(g: Graph, x: str) -> str:
    inputs = g.size(x, 1)
    require(all(np.prod(shape) > 0 for shape in g.shapes(x)))
    groups = g.pick(1, 1, inputs)
    kernel, attributes = window(g, x, (1, 2, 3, 4))
    attributes["strides"] = [g.pick(1, 2, 2, 3) for _ in kernel]
    outputs = g.channels() if groups == 1 else 1
    bias = [g.weights([outputs * groups])] if g.chance(0.5) else []
    return g.add(
        "ConvTranspose",
        x,
        g.weights([inputs, outputs, *kernel], scale=inputs**-0.5),
        *bias,
        group=groups,
        output_padding=[g.integer(0, s - 1) for s in attributes["strides"]],
        **attributes,
    )


@motif(2, ranks=IMAGES)
def padding_by_hand(g: Graph, x: str) -> str:
    axis = g.integer(1 if g.chance(0.1) else 2, g.rank(x) - 1)
    before, after = g.pick(((-1, 99, 1), (0, 1, 1)), ((2, 0, -1), (-2, -4, -1)), ((0, 0, 1), (0, 99, 2)))
    return conv(g, g.add("Concat", sliced(g, x, axis, *before), x, sliced(g, x, axis, *after), axis=axis))


@motif(4, "fu", IMAGES)
def pool(g: Graph, x: str) -> str:
    require(g.rank(x) in IMAGES)
    op = g.pick("MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
    if op.startswith("Global"):
        return g.add(op, x)
    kernel, attributes = window(g, x, (2, 2, 3, 5, 7))
    require(fits(g, x, kernel, attributes) and (max(attributes["dilations"]) == 1 or not any(attributes["pads"])))
    return g.add(
        op,
        x,
        kernel_shape=kernel,
        ceil_mode=int(g.chance(0.2)),
        count_include_pad=g.pick(0, 1) if op == "AveragePool" else None,
        **attributes,
    )


@motif(2, ranks=IMAGES)
def channels_last(g: Graph, x: str) -> str:
    rank = g.rank(x)
    x = g.add("Transpose", g.pick(conv, conv, pool)(g, x), perm=[0, *range(2, rank), 1])
    for _ in range(g.integer(1, 3)):
        x = g.pick(binary, activation, pad, spelled_norm, norm)(g, x)
    return conv(g, g.add("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)]))


@motif(2, ranks=IMAGES)
def resize(g: Graph, x: str) -> str:
    mode = g.pick("nearest", "linear", "cubic")
    # Scales of few bits keep the nearest neighbours away from ties that rounding decides.
    scales = [1, 1] + [g.pick(2, 2, 4, 0.5, 1) for _ in range(g.rank(x) - 2)]
    require(all(g.least(x, axis) > 1 for axis in range(2, g.rank(x))))
    transform = g.pick("half_pixel", "asymmetric", "half_pixel" if mode == "nearest" else "align_corners")
    return g.add("Resize", x, "", g.constant(scales, F32), mode=mode, coordinate_transformation_mode=transform)


@motif(2, ranks=IMAGES)
def moved_pointwise(g: Graph, x: str) -> str:
    if g.chance(0.4):
        return pool(g, pointwise(g, x))
    x = resize(g, g.add("Conv", x, g.weights([64, g.size(x, 1)] + [1] * (g.rank(x) - 2), scale=0.2)))
    if g.chance(0.5):
        skip = g.input([(s[0], 5, *s[2:]) for s in g.shapes(x)])
        x = g.add("Concat", *g.pick((x, skip), (skip, x), (skip, x, skip), (x, x)), axis=1)
    return pointwise(g, x)
