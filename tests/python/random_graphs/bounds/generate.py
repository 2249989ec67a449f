"""Grows the graph of a seed. It has a layer or two, since a bound widens with each."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import DTypeLike

from tests.python.random_graphs.bounds import layers, steps
from tests.python.random_graphs.bounds.data import data
from tests.python.random_graphs.bounds.graph import Graph
from tests.python.random_graphs.dice import UnfitError

# Motifs with their weights.
Motifs = Mapping[Callable[[Graph, str], str], float]

ON_PICTURES: Motifs = {
    layers.conv: 14,
    layers.conv_transpose: 4,
    layers.pool: 3,
    layers.pooled_pointwise: 1,
    layers.resized_pointwise: 3,
    layers.reduction: 0.7,
    layers.norm: 1,
    layers.spelled_norm: 0.5,
    layers.softmax: 0.3,
}
ON_ROWS: Motifs = {
    layers.matmul: 5,
    layers.attention: 3,
    layers.reduction: 1,
    layers.norm: 1.5,
    layers.spelled_norm: 1.5,
    layers.softmax: 2,
}
STEPS: Motifs = {
    steps.affine: 5,
    steps.constant_chain: 2,
    steps.extreme: 0.7,
    steps.batch_norm: 1,
    steps.activation: 2,
    steps.residual: 1,
    steps.view: 1.5,
}
# These leave whole numbers exact without a sharp reader to demand it.
EXACT_STEPS: Motifs = {steps.activation: 2, steps.sharp_step: 2, steps.view: 1}


def generate(seed: int, dtype: DTypeLike = np.float32) -> tuple[Graph, list[str]]:
    """Returns a graph and its outputs."""
    g = Graph(seed, dtype)
    is_picture = g.chance(0.68)
    x = data(g, _picture_shape(g) if is_picture else _rows_shape(g))
    for _ in range(g.pick(1, 1, 2)):
        for _ in range(g.pick(0, 0, 0, 1, 2)):
            x = _grow(g, x, EXACT_STEPS if g.whole else STEPS)
        x = _grow(g, x, ON_PICTURES if is_picture else ON_ROWS)
        for _ in range(g.pick(0, 0, 1, 1, 2, 3)):
            x = _grow(g, x, STEPS)
        if g.chance(0.25 if g.whole else 0.04):
            x = steps.sharp_step(g, x)
    if g.chance(0.7 if g.whole else 0.15):
        x = steps.sharp_end(g, x)
    elif g.chance(0.06) or not g.nodes:
        x = steps.one_index(g, x)
    # A second reader prevents a fusion, so it is the exception.
    share = g.pick(0, 0, 0, 0.3)
    return g, [node.output for node in g.nodes if node.output == x or g.chance(share)]


def _picture_shape(g: Graph) -> list[int]:
    """Mostly with enough channels and pixels for Winograd to pay."""
    axes = g.pick(1, 2, 2, 2, 3)
    low, high = {1: (48, 300), 2: (12, 36), 3: (6, 10)}[axes]
    channels = g.pick(16, 16, 24, 32, 32, 48, 64) if g.chance(0.85) else g.pick(1, 3, 8, 17)
    return [g.pick(1, 1, 1, 1, 2), channels, *(g.integer(low, high) for _ in range(axes))]


def _rows_shape(g: Graph) -> list[int]:
    batch = [g.pick(1, 2, 3) for _ in range(g.pick(0, 0, 1, 2))]
    return [*batch, g.pick(1, 4, 17, 48, 70), g.pick(4, 8, 16, 32, 41, 64, 100, 300)]


def _grow(g: Graph, x: str, motifs: Motifs) -> str:
    """Adds one motif on x, and returns its result; x if none fits."""
    weights = np.array(list(motifs.values()))
    for _ in range(8):
        count = len(g.nodes)
        try:
            return list(motifs)[int(g.rng.choice(len(weights), p=weights / weights.sum()))](g, x)
        except UnfitError:
            del g.nodes[count:]
    return x
