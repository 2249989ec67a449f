"""Checks a seed: each element of each output must lie within its own bound, in float32 and in float16."""

import numpy as np

from tests.python.check import Array
from tests.python.random_graphs.bounds.bounded import Bounded
from tests.python.random_graphs.bounds.generate import generate
from tests.python.random_graphs.bounds.graph import Graph, gives_floats
from tests.python.random_graphs.bounds.strictness import expected_values
from tests.python.random_graphs.outcome import Outcome
from tests.python.random_graphs.readers import check_readers
from tests.python.random_graphs.subject import FaultError, Subject


def check(seed: int, subject: Subject) -> Outcome:
    _check_graph(*generate(seed, np.float32), subject)
    g, outputs = generate(seed, np.float16)
    _check_graph(g, outputs, subject)
    values = [node.output for node in g.leading_to(outputs) if gives_floats(node)]
    check_readers(subject, *g.model(outputs), values, seed)
    return Outcome.AGREE


def _check_graph(g: Graph, outputs: list[str], subject: Subject) -> None:
    try:
        _check_outputs(g, outputs, subject)
    except FaultError:
        for node in g.leading_to(outputs):  # The first that is wrong by itself says more.
            _check_outputs(g, [node.output], subject)
        raise


def _check_outputs(g: Graph, outputs: list[str], subject: Subject) -> None:
    model, feed = g.model(outputs)
    (results,) = subject.run(model, [feed])
    expected = expected_values(g, outputs)
    for name, got in zip(outputs, results, strict=True):
        if problem := violation(got, expected[name]):
            raise FaultError(f"in {g.dtype}, {name} {problem}", model, [feed])


def violation(got: Array, expected: Bounded) -> str | None:
    """Describes the element that is farthest out of its bound."""
    if got.shape != expected.shape:
        return f"has the shape {got.shape}, not {expected.shape}"
    wrong = expected.excludes(got)
    if not wrong.any():
        return None
    excess = np.where(wrong, np.abs(got - expected.value) / expected.error, 0)
    worst = np.unravel_index(excess.argmax(), got.shape)
    bound = f"within {expected.error[worst]:.2g} of" if expected.error[worst] else "exactly"
    place = [int(index) for index in worst]
    return (
        f"is wrong in {wrong.sum()} of {wrong.size}: {place} is {got[worst]!s}, not {bound} {expected.value[worst]:.9g}"
    )
