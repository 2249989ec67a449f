"""Bounds for element-wise operators and sharp readers.

Where `strict` is set, exact operands must give the bits of one float32 operation. Elsewhere, constants may be merged
and a division may become a product.
"""

from collections.abc import Callable

import numpy as np

from tests.python.check import Array
from tests.python.random_graphs.bounds.bounded import (
    EPSILON,
    LARGEST,
    Bounded,
    correctly_rounded_where,
    rounded,
)

EPSILONS_OF_ARITHMETIC = 2
EPSILONS_OF_A_FUNCTION = 16


def add(a: Bounded, b: Bounded, strict: bool = False) -> Bounded:
    carried = a.error + b.error
    epsilons = EPSILONS_OF_ARITHMETIC + max(a.terms, b.terms) / 2
    result = rounded(a.value + b.value, carried, a.magnitude + b.magnitude, epsilons)
    return correctly_rounded_where(carried == 0, result) if strict else result


def negate(x: Bounded) -> Bounded:
    return Bounded(-x.value, x.error, x.terms)


def subtract(a: Bounded, b: Bounded, strict: bool = False) -> Bounded:
    return add(a, negate(b), strict)


def multiply(a: Bounded, b: Bounded, strict: bool = False) -> Bounded:
    return _scaled(a.value * b.value, a.error * b.magnitude + np.abs(a.value) * b.error, strict)


def divide(a: Bounded, b: Bounded, strict: bool = False) -> Bounded:
    value = a.value / b.value
    return _scaled(value, (a.error + np.abs(value) * b.error) / np.maximum(np.abs(b.value) - b.error, 0), strict)


def _scaled(value: Array, carried: Array, strict: bool) -> Bounded:
    result = rounded(value, carried, np.abs(value) + carried, EPSILONS_OF_ARITHMETIC)
    if strict:
        result = correctly_rounded_where(carried == 0, result)
    # A factor may be applied to the terms of an earlier sum. The error tells how large they were before they cancelled.
    return result.unknown_where(result.error > EPSILON * LARGEST)


def monotonic(function: Callable[[Array], Array], x: Bounded) -> Bounded:
    """For a function that rounds nothing."""
    value = function(x.value)
    error = np.maximum(np.abs(function(x.value + x.error) - value), np.abs(function(x.value - x.error) - value))
    return Bounded(value, error).unknown_where(np.isinf(x.error) | ~np.isfinite(error))


def approximated(function: Callable[[Array], Array], x: Bounded) -> Bounded:
    """For a monotonic function whose kernel is accurate relative to its result."""
    result = monotonic(function, x)
    return rounded(result.value, result.error, result.magnitude, EPSILONS_OF_A_FUNCTION)


def square_root(x: Bounded, strict: bool = False) -> Bounded:
    result = approximated(np.sqrt, x)
    return correctly_rounded_where(x.error == 0, result) if strict else result


def is_positive(x: Bounded, or_zero: bool = False) -> Bounded:
    test = np.greater_equal if or_zero else np.greater
    return _truth(test(x.value, 0), test(x.value - x.error, 0) != test(x.value + x.error, 0))


def is_zero(x: Bounded) -> Bounded:
    return _truth(x.value == 0, (x.error > 0) & (np.abs(x.value) <= x.error))


def invert(condition: Bounded) -> Bounded:
    return Bounded(1 - condition.value, condition.error)


def difference(a: Bounded, b: Bounded) -> Bounded:
    """What a comparison looks at, which is not rounded."""
    return Bounded(a.value - b.value, a.error + b.error)


def _truth(value: Array, in_doubt: Array) -> Bounded:
    return Bounded(np.asarray(value, float), np.asarray(in_doubt, float))


def where(condition: Bounded, a: Bounded, b: Bounded) -> Bounded:
    chosen = np.where(condition.value, a.error, b.error)
    either = np.abs(a.value - b.value) + a.error + b.error
    return Bounded(np.where(condition.value, a.value, b.value), np.where(condition.error > 0, either, chosen))


def arg_max(x: Bounded, axis: int) -> Bounded:
    may_win = x.value + x.error >= (x.value - x.error).max(axis, keepdims=True)
    in_doubt = (may_win.sum(axis, keepdims=True) > 1) & (may_win & (x.error > 0)).any(axis, keepdims=True)
    return Bounded(x.value.argmax(axis, keepdims=True).astype(float), np.zeros(in_doubt.shape)).unknown_where(in_doubt)
