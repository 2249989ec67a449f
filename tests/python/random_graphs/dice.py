"""The seeded choices that graphs are made of."""

from typing import TypeVar

import numpy as np

T = TypeVar("T")


class UnfitError(Exception):
    """What was chosen does not fit the graph so far, so something else is tried."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


class Dice:
    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._names = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: T) -> T:
        return options[int(self.rng.random() * len(options))]

    def word(self, words: str) -> str:
        return self.pick(*words.split())

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"
