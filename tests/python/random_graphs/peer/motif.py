"""Declares motifs, and chooses one that fits."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeVar

import numpy as np

from tests.python.random_graphs.dice import UnfitError
from tests.python.random_graphs.peer.graph import Graph, Motif

Build = TypeVar("Build", bound=Callable[[Graph, str], str])

IMAGES = (3, 4, 5)
ANY = "fiub"

_declared: list[Motif] = []


def motif(
    weight: float, kinds: str = "f", ranks: Sequence[int] = range(7), nests: bool = True
) -> Callable[[Build], Build]:
    def declare(build: Build) -> Build:
        _declared.append(Motif(build, weight, kinds, ranks, nests))
        return build

    return declare


def motifs_of(family: ModuleType) -> list[Motif]:
    return [entry for entry in _declared if entry.build.__module__ == family.__name__]


def grow(g: Graph, x: str, nested: bool = False) -> str | None:
    """Adds one motif on x, and returns its result; None if none fits."""
    fitting = [
        entry
        for entry in g.motifs
        if g.dtype(x).kind in entry.kinds and g.rank(x) in entry.ranks and (entry.nests or not nested)
    ]
    if not fitting:
        return None
    weights = np.array([entry.weight for entry in fitting])
    for _ in range(6):
        nodes, pool = list(g.nodes), list(g.pool)
        try:
            return fitting[int(g.rng.choice(len(fitting), p=weights / weights.sum()))].build(g, x)
        except UnfitError:
            g.nodes, g.pool = nodes, pool
    return None
