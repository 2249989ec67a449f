"""Tensors in float64, with a bound on how far from each element a right answer in float32 may lie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tests.python.check import Array

EPSILON = 2.0**-23
SMALLEST_NORMAL = 2.0**-126
LARGEST = 3.3e38  # A little below float32's, to leave room for rounding.

# Kernels flush denormals, so each of the terms of a result may be lost if it is tiny.
UNDERFLOW = 2.0**20 * SMALLEST_NORMAL


@dataclass(frozen=True)
class Bounded:
    """An error of 0 demands exactly the value. An infinite one allows anything, NaN too; the value is then 0."""

    value: Array
    error: Array
    terms: int = 0  # Of the last sum of products that led here. What is added later may become its first term.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @cached_property
    def magnitude(self) -> Array:
        """The most that a right answer's can be."""
        return np.asarray(np.abs(self.value) + self.error)

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        return Bounded(move(self.value), move(self.error))

    def unknown_where(self, condition: Array) -> "Bounded":
        if not condition.any():
            return self
        return Bounded(np.where(condition, 0, self.value), np.where(condition, np.inf, self.error))

    def below(self, limit: float) -> "Bounded":
        """Gives up on what may overflow or be NaN."""
        return self.unknown_where(~(self.magnitude < limit))

    def excludes(self, got: Array) -> Array:
        return np.asarray(~(np.abs(got - self.value) <= self.error) & np.isfinite(self.error))


def exactly(value: ArrayLike) -> Bounded:
    array = np.asarray(value, float)
    return Bounded(array, np.zeros(array.shape))


def rounded(value: Array, carried: Array, magnitude: Array, epsilons: float) -> Bounded:
    """A result that errs by what its operands carry in, and by some epsilons of the magnitude of its terms."""
    error = carried + epsilons * EPSILON * magnitude + UNDERFLOW * (magnitude > 0)
    return Bounded(value, error).unknown_where(~(magnitude + error < LARGEST))


def correctly_rounded_where(condition: Array, result: Bounded) -> Bounded:
    """There, the value must be rounded once to float32, unless it is a denormal."""
    nearest = result.value.astype(np.float32)
    holds = condition & np.isfinite(result.error) & ((np.abs(nearest) >= SMALLEST_NORMAL) | (result.value == 0))
    return Bounded(np.where(holds, nearest, result.value), np.where(holds, 0, result.error))


def maybe_in_float16(result: Bounded) -> Bounded:
    """A node's result may or may not be rounded to 16 bits."""
    known = np.abs(result.value.astype(np.float16) - result.value)
    most = result.error + 2.0**-11 * result.magnitude + 2.0**-25
    return Bounded(result.value, np.where(result.error == 0, known, most)).below(65504)


def lowest_bit(array: Array) -> Array:
    """The largest power of two that each element is a multiple of. It is infinite for 0."""
    fraction, exponent = np.frexp(array)
    digits = (fraction * 2.0**53).astype(np.int64)
    return np.where(array == 0, np.inf, np.ldexp((digits & -digits).astype(float), exponent - 53))


def exact_step(x: Bounded) -> Array:
    """Like lowest_bit, but 0 for what is not known exactly."""
    return np.where(x.error == 0, lowest_bit(x.value), 0)


def sums_exactly(magnitude: Array, step: Array) -> Array:
    """Whether every partial sum, in any order, fits float32, if all terms are multiples of `step`."""
    return np.asarray((magnitude < 2.0**24 * step) & (step >= SMALLEST_NORMAL))


def epsilons_of_sum(terms: int) -> float:
    """Each addition errs by half an epsilon at most, in any order. The rest is for products, scales and a bias."""
    return terms / 2 + 8
