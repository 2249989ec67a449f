"""All the cases."""

from collections.abc import Callable

import numpy as np

from tests.python.contrib import attention, kit, layers, plain, quantized

GROUPS = [*plain.GROUPS, *quantized.GROUPS, *attention.GROUPS, *layers.GROUPS]


def cases_of(group: Callable[[], kit.Cases]) -> list[kit.Case]:
    """The same, whichever groups came before."""
    kit.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
    return list(group())
