"""Bounds for convolutions, pools and Resize."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.python.check import Array
from tests.python.random_graphs.bounds.bounded import (
    EPSILON,
    LARGEST,
    UNDERFLOW,
    Bounded,
    correctly_rounded_where,
    epsilons_of_sum,
    exact_step,
    lowest_bit,
    rounded,
    sums_exactly,
)

# Of sum(|weights|) times the largest magnitude in the output's own window, over all channels.
EPSILONS_OF_WINOGRAD = 512

# A convolution may move ahead of the interpolation, and so add up what would have cancelled.
EPSILONS_OF_RESIZE = 64


@dataclass(frozen=True)
class Window:
    """Slides over the last axes of an array."""

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int]  # All beginnings, then all ends. Negative ones crop.

    @staticmethod
    def of(attributes: dict[str, Any], kernel: Sequence[int], sizes: Sequence[int]) -> "Window":
        ones = [1] * len(kernel)
        strides, dilations = attributes.get("strides", ones), attributes.get("dilations", ones)
        window = Window(kernel, strides, dilations, attributes.get("pads", [0] * 2 * len(kernel)))
        if attributes.get("auto_pad", "VALID") == "VALID":
            return window
        totals = [max((n - 1) // s * s + span - n, 0) for n, s, span in zip(sizes, strides, window.spans, strict=True)]
        fewer, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return replace(window, pads=fewer + more if attributes["auto_pad"] == "SAME_UPPER" else more + fewer)

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    def taps(self, array: Array, fill: float = 0) -> Array:
        """[batch, channels, *pixels] as [batch, channels, taps, *output pixels]."""
        rank = len(self.kernel)
        sides = list(zip(self.pads[:rank], self.pads[rank:], strict=True))
        if any(self.pads):
            grown = [(max(begin, 0), max(end, 0)) for begin, end in sides]
            array = np.pad(array, [(0, 0), (0, 0), *grown], constant_values=fill)
            array = array[..., *(slice(max(-begin, 0), min(end, 0) or None) for begin, end in sides)]
        spatial = tuple(range(2, 2 + rank))
        views = sliding_window_view(array, self.spans, spatial)
        views = views[_every(1, 1, *self.strides, *self.dilations)]
        taps: Array = views.transpose(0, 1, *(axis + rank for axis in spatial), *spatial)
        return taps.reshape(*array.shape[:2], -1, *taps.shape[-rank:])


def _every(*steps: int) -> tuple[slice, ...]:
    return tuple(slice(None, None, step) for step in steps)


def convolve(x: Bounded, weights: Array, bias: Array, window: Window, groups: int, strict: bool) -> Bounded:
    batch, outputs, terms = x.shape[0], len(weights), weights[0].size
    by_channel = (outputs, *[1] * len(window.kernel))

    def product(data: Array, filters: Array) -> Array:
        taps = window.taps(data)
        sums = filters.reshape(groups, -1, terms) @ taps.reshape(batch, groups, terms, -1)
        return np.asarray(sums).reshape(batch, outputs, *taps.shape[3:])

    def over_window(reduce: np.ufunc, data: Array, fill: float) -> Array:
        by_pixel = reduce.reduce(data.reshape(batch, groups, -1, *data.shape[2:]), 2)
        return np.repeat(reduce.reduce(window.taps(by_pixel, fill), 2), outputs // groups, 1)

    bias = bias.reshape(by_channel)
    peak = over_window(np.maximum, x.magnitude, 0)
    most = peak * np.abs(weights).reshape(outputs, -1).sum(1).reshape(by_channel)
    relative = epsilons_of_sum(terms) * EPSILON
    error = product(x.error + relative * x.magnitude, np.abs(weights)) + relative * np.abs(bias) + UNDERFLOW
    if groups == 1 and math.prod(window.kernel) > 1:
        error += EPSILONS_OF_WINOGRAD * EPSILON * most
    error *= peak > 0  # A window of zeros gives exactly the bias.
    most += np.abs(bias)
    result = Bounded(product(x.value, weights) + bias, error).unknown_where(~(most + error < LARGEST))
    if not strict:
        return result
    step = over_window(np.minimum, exact_step(x), np.inf) * lowest_bit(weights).min()
    return correctly_rounded_where(sums_exactly(most, np.minimum(step, lowest_bit(bias))), result)


def convolve_transposed(
    x: Bounded, weights: Array, bias: Array, window: Window, extra: Sequence[int], groups: int, strict: bool
) -> Bounded:
    """As a convolution with the mirrored kernel, over the input with zeros between its pixels."""
    rank = len(window.kernel)

    def spread(array: Array) -> Array:
        sizes = [(size - 1) * stride + 1 for size, stride in zip(array.shape[2:], window.strides, strict=True)]
        result = np.zeros([*array.shape[:2], *sizes])
        result[_every(1, 1, *window.strides)] = array
        return result

    pads = [
        span - 1 - pad + more
        for span, pad, more in zip(window.spans * 2, window.pads, [*[0] * rank, *extra], strict=True)
    ]
    swapped = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    mirrored = np.flip(swapped.reshape(-1, *swapped.shape[2:]), tuple(range(2, 2 + rank)))
    return convolve(x.moved(spread), mirrored, bias, replace(window, strides=[1] * rank, pads=pads), groups, strict)


def average(terms: Bounded, axes: tuple[int, ...], divisor: Array | float, strict: bool) -> Bounded:
    """Sums over the axes, which stay, and divides."""
    value, carried, magnitude = (part.sum(axes, keepdims=True) for part in (terms.value, terms.error, terms.magnitude))
    epsilons = epsilons_of_sum(terms.value.size // value.size)
    result = rounded(value / divisor, carried / divisor, magnitude / divisor, epsilons)
    result = result.unknown_where(magnitude >= LARGEST)
    if not strict:
        return result
    return correctly_rounded_where(sums_exactly(magnitude, exact_step(terms).min(axes, keepdims=True)), result)


def average_pool(x: Bounded, window: Window, counts_padding: bool, strict: bool) -> Bounded:
    cells = window.taps(np.ones((1, 1, *x.shape[2:])), counts_padding).sum(2, keepdims=True)
    return average(x.moved(window.taps), (2,), cells, strict).moved(lambda array: array[:, :, 0])


def max_pool(x: Bounded, window: Window) -> Bounded:
    error = window.taps(x.error).max(2)
    return Bounded(window.taps(x.value, -np.inf).max(2), error).unknown_where(np.isinf(error))


def resize(x: Bounded, scales: Array, mode: str) -> Bounded:
    """Nearest neighbours with `asymmetric` coordinates rounded down, or linear with `half_pixel` ones."""
    for axis, scale in enumerate(scales):
        if scale != 1:
            x = _resize_axis(x, axis, scale, mode)
    return x


def _resize_axis(x: Bounded, axis: int, scale: float, mode: str) -> Bounded:
    size = x.shape[axis]
    places = np.arange(int(size * scale))
    if mode == "nearest":
        return x.moved(lambda array: array.take((places / scale).astype(int), axis))
    source = np.clip((places + 0.5) / scale - 0.5, 0, size - 1)
    left = source.astype(int)
    share = (source - left).reshape(-1, *[1] * (len(x.shape) - 1 - axis))

    def blend(array: Array) -> Array:
        return np.asarray((1 - share) * array.take(left, axis) + share * array.take(left + 1, axis, mode="clip"))

    return rounded(blend(x.value), blend(x.error), blend(x.magnitude), EPSILONS_OF_RESIZE)
