"""Data and weights on which a fast path is likely to do what no order of summation would."""

import math
from collections.abc import Sequence

import numpy as np

from tests.python.check import Array
from tests.python.random_graphs.bounds.graph import Graph


def data(g: Graph, shape: Sequence[int]) -> str:
    """An input whose axis 1, if it has three or more, holds the channels."""
    array = _whole_numbers(g, shape) if g.chance(0.95 if g.whole else 0.2) else g.rng.standard_normal(shape)
    if g.chance(0.15):
        array = np.abs(array)
    share = 0.5 if g.whole else 1
    if g.chance(0.35):
        array[_region(g, shape)] = 0
    if g.chance(0.25 * share):
        array[_region(g, shape)] = g.pick(-9999, -9999, -32768, _for_type(g, 1e20, 6e4), _for_type(g, -1e30, -1e3))
    if g.chance(0.2 * share):
        places = g.rng.integers(array.size, size=g.pick(1, 1, 3, 10))
        array.flat[places] = g.pick(300, -1e4, _for_type(g, 1e6, 1e3), _for_type(g, 1e12, 3e4))
    if g.chance(0.15 * share):
        array[:, g.rng.integers(shape[1])] *= g.pick(2**8, _for_type(g, 2**14, 2**6), _for_type(g, 2**30, 2**10))
    if g.chance(0.25 * share):
        array *= 2.0 ** _for_type(g, g.pick(-90, -70, -30, 30, 64, 83, 120), g.pick(-14, -8, 6))
    return g.floats(array, fed=True)


def _for_type(g: Graph, in_float32: float, in_float16: float) -> float:
    return in_float32 if g.dtype == np.float32 else in_float16


def _whole_numbers(g: Graph, shape: Sequence[int]) -> Array:
    kind = g.word("small small bytes signs bits mask flat sixteenths")
    if kind == "mask":
        mask = np.ones(shape)
        for _ in range(g.integer(1, 3)):
            mask[_region(g, shape)] = 0
        return mask
    if kind == "flat":  # An average is then a whole number.
        levels = [size if axis < max(len(shape) - 2, min(len(shape) - 1, 2)) else 1 for axis, size in enumerate(shape)]
        return np.ones(shape) * g.rng.integers(0, 256, levels)
    if kind == "signs":
        return g.rng.integers(0, 2, shape) * 2.0 - 1
    low, high = {"small": (-8, 8), "bytes": (0, 255), "bits": (0, 1), "sixteenths": (-80, 80)}[kind]
    return g.rng.integers(low, high + 1, shape) / (16 if kind == "sixteenths" else 1)


def _region(g: Graph, shape: Sequence[int]) -> tuple[slice, ...]:
    """A box, mostly through all channels."""
    box = []
    for axis, size in enumerate(shape):
        length = g.integer(max(size // 5, 1), max(size * 2 // 3, 1))
        start = g.integer(0, size - length)
        is_whole = g.chance(0.9 if axis < 2 < len(shape) else 0.2)
        box.append(slice(None) if is_whole else slice(start, start + length))
    return tuple(box)


def weights(g: Graph, shape: Sequence[int], terms: int) -> str:
    """`terms` is the number of them that meet in one sum."""
    if g.chance(0.92 if g.whole else 0.15):
        kind = g.word("small small large signs bits ones eighths")
        low, high = {"small": (-3, 3), "large": (-100, 100), "eighths": (-8, 8), "ones": (1, 1)}.get(kind, (0, 1))
        array: Array = g.rng.integers(low, high + 1, shape) / (8 if kind == "eighths" else 1)
        array = array * 2 - 1 if kind == "signs" else array
    elif g.chance(0.12):
        array = np.full(shape, 1 / terms)
    else:
        array = g.rng.standard_normal(shape) / math.sqrt(terms)
        array = np.abs(array) if g.chance(0.15) else array
    if g.chance(0.15):
        array *= g.rng.random(shape) < g.pick(0.02, 0.1, 0.5)
    if g.chance(0.05):
        array *= 2.0 ** _for_type(g, g.pick(-60, -20, 20, 60), g.pick(-6, 4))
    return g.floats(array, fed=g.chance(0.04))


def offsets(g: Graph, shape: Sequence[int]) -> str:
    if g.chance(0.85 if g.whole else 0.2):
        return g.floats(g.rng.integers(-8, 9, shape) / g.pick(1, 1, 2))
    return g.floats(g.rng.standard_normal(shape) * g.pick(1, 1, 1, 0.1, 1e3))


def factors(g: Graph, shape: Sequence[int]) -> str:
    """None is 0. The reciprocals of the whole ones are not exact."""
    if g.chance(0.8 if g.whole else 0.3):
        return g.floats(g.rng.choice([1, 2, -1, 3, -3, 5, 6, 7, 9, 10, 25, 41, 49, 121, 255, 0.5, 0.1], shape))
    return g.floats(g.rng.uniform(0.3, 3, shape) * g.rng.choice([1, 1, -1], shape))


def extreme_factor(g: Graph, x: str) -> float:
    """Takes x towards an end of the range. The product of two such factors, or a reciprocal, may lie outside it."""
    peak = float(np.abs(g.values[x].value).max()) or 1
    target = _for_type(g, g.pick(1e-27, 1e-27, 1, 1e33, 1e33), g.pick(1e-3, 1, 3e4))
    return min(max(target / peak, 1 / 3e38), 3e38)
