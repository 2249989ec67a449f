"""Bounds for matrix products, normalizations and Softmax."""

import math

import numpy as np

from tests.python.random_graphs.bounds.bounded import (
    EPSILON,
    SMALLEST_NORMAL,
    Bounded,
    correctly_rounded_where,
    epsilons_of_sum,
    exact_step,
    rounded,
    sums_exactly,
)
from tests.python.random_graphs.bounds.elementwise import divide


def matmul(a: Bounded, b: Bounded, bias: Bounded, strict: bool) -> Bounded:
    magnitude = a.magnitude @ b.magnitude + bias.magnitude
    carried = a.error @ b.magnitude + np.abs(a.value) @ b.error + bias.error
    result = rounded(a.value @ b.value + bias.value, carried, magnitude, epsilons_of_sum(a.shape[-1]))
    if not strict:
        return result
    step = exact_step(a).min(-1, keepdims=True) * exact_step(b).min(-2, keepdims=True)
    return correctly_rounded_where(sums_exactly(magnitude, np.minimum(step, exact_step(bias))), result)


def standardize(x: Bounded, axes: tuple[int, ...], epsilon: float) -> Bounded:
    """Nothing is excused for squares that leave float32's range, since the result does not."""
    relative = 2 * epsilons_of_sum(math.prod(x.shape[axis] for axis in axes)) * EPSILON
    centred = x.value - x.value.mean(axes, keepdims=True)
    own = x.error + 4 * EPSILON * x.magnitude
    error = own + (x.error + relative * x.magnitude).mean(axes, keepdims=True)
    deviation = np.sqrt(np.square(centred).mean(axes, keepdims=True) + epsilon)
    # By the triangle inequality, a root mean square moves by no more than that of the errors.
    deviation_error = np.sqrt(np.square(error).mean(axes, keepdims=True)) + relative * deviation
    return divide(Bounded(centred, error), Bounded(deviation, deviation_error))


def log_softmax(x: Bounded, axis: int) -> Bounded:
    shifted = x.value - x.value.max(axis, keepdims=True)
    moves = x.error + 2 * EPSILON * np.abs(shifted)
    total = np.logaddexp.reduce(shifted, axis, keepdims=True)
    most, least = (np.logaddexp.reduce(shifted + sign * moves, axis, keepdims=True) for sign in (1, -1))
    error = moves + np.maximum(most - total, total - least) + (epsilons_of_sum(x.shape[axis]) + 16) * EPSILON
    return Bounded(shifted - total, error).unknown_where(~np.isfinite(error))


def softmax(x: Bounded, axis: int) -> Bounded:
    """A probability keeps its digits however small it is, down to the denormals."""
    logarithm = log_softmax(x, axis)
    value = np.exp(logarithm.value)
    most, least = np.exp(np.minimum(logarithm.value + logarithm.error, 1)), np.exp(logarithm.value - logarithm.error)
    error = np.maximum(most - value, value - least) + SMALLEST_NORMAL * (least < SMALLEST_NORMAL)
    return Bounded(value, error).unknown_where(np.isinf(logarithm.error))
