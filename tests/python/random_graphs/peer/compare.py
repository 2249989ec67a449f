"""Tells a difference from onnxruntime that counts from one that rounding explains."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from tests.python.check import Array
from tests.python.random_graphs.models import reads
from tests.python.random_graphs.outcome import Outcome
from tests.python.random_graphs.peer.case import Case
from tests.python.random_graphs.peer.graph import EXACT
from tests.python.random_graphs.subject import FaultError, Subject

NOISY_RUNS = 24
ROUNDING = {"Cast", "Ceil", "Floor", "QuantizeLinear", "Round", "Sign"}


def compare(case: Case, run: int, place: int, got: Array, subject: Subject) -> Outcome:
    """Judges the output at `place`, with onnx.reference as the umpire."""
    name = case.outputs[place]
    expected = case.g.values[name][run]
    if got.shape != expected.shape or got.dtype != expected.dtype:
        if _umpire_agrees(case, run, place, got, np.array(True), 0):
            return Outcome.PEERS_DISAGREE
        message = f"run {run}: {name} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
        raise FaultError(message, case.model, case.feeds)
    if np.array_equal(got, expected) or not _mismatches(got, expected, 0).any():
        return Outcome.AGREE
    rng, slack = np.random.default_rng(0), np.zeros(expected.shape)
    for _ in range(NOISY_RUNS):
        moved = _distance(_noisy(case, run, rng)[name], expected)
        slack = np.maximum(slack, 4 * np.nan_to_num(moved, nan=np.inf, posinf=np.inf))
        if not (wrong := _mismatches(got, expected, slack)).any():
            return Outcome.NOISE
    if _umpire_agrees(case, run, place, got, wrong, slack):
        return Outcome.PEERS_DISAGREE
    if _follows_from_ties(case, run, name, got, subject):
        return Outcome.NOISE
    message = f"run {run}: {wrong.sum()} of {wrong.size} in {name}: {got[wrong][:4]}, not {expected[wrong][:4]}"
    raise FaultError(message, case.model, case.feeds)


def _noisy(case: Case, run: int, rng: np.random.Generator) -> dict[str, Array]:
    """All values, when each node errs by some units in the last place of its typical result."""
    values = dict(case.leaves[run])
    for node in case.nodes:
        results = case.g.sessions[node.output[0]].run(None, {name: values[name] for name in reads(node)})
        for name, result in zip(node.output, results, strict=True):
            values[name] = result
            if result.dtype.kind == "f" and node.op_type not in EXACT:
                error = 2e-5 if node.op_type.startswith("Conv") else 3e-6  # Winograd's is larger.
                noise = rng.uniform(-error, error, result.shape) * (np.abs(result) + _typical(result))
                moved = np.asarray(result + noise, result.dtype)
                values[name] = np.where(np.isfinite(moved), moved, result)
    return values


def _follows_from_ties(case: Case, run: int, output: str, got: Array, subject: Subject) -> bool:
    """Random noise seldom hits a tie, or 0. So this takes ortlite's own sums before each step that rounds, holds those
    to the usual tolerance, and lets onnxruntime go on from them."""
    rounded = {node.input[0] for node in case.nodes if node.op_type in ROUNDING}
    sums = [node.output[0] for node in case.nodes if node.output[0] in rounded and node.op_type not in EXACT]
    if not (sums := [name for name in sums if case.g.dtype(name).kind == "f"]):
        return False
    before = Case(case.g, list(dict.fromkeys([output, *sums])), case.cuts)
    own = dict(zip(before.outputs, subject.run(before.model, [before.feeds[run]])[0], strict=True))
    values = dict(case.leaves[run])
    for node in case.nodes:
        results = case.g.sessions[node.output[0]].run(None, {name: values[name] for name in reads(node)})
        values.update(zip(node.output, results, strict=True))
        if (name := node.output[0]) in sums:
            if _mismatches(own[name], values[name], 0).any():
                return False
            values[name] = own[name]
    return not _mismatches(got, values[output], 0).any()


def _umpire_agrees(case: Case, run: int, place: int, got: Array, wrong: Array, slack: Array | float) -> bool:
    try:
        other = np.asarray(list(ReferenceEvaluator(case.model).run(None, case.feeds[run]))[place], got.dtype)
    except Exception:  # It lacks some operators' options, and fails on some empty tensors.
        return False
    return other.shape == got.shape and not (_mismatches(got, other, slack) & wrong).any()


def _typical(array: Array) -> float:
    moderate = array[np.abs(array) < 1e30].astype(float)
    return float(np.sqrt(moderate @ moderate / moderate.size)) if moderate.size else 0.0


def _distance(a: Array, b: Array) -> Array:
    """The order of a sum decides between NaN and an infinity, so those are 0 apart. NaN and a number are NaN apart."""
    if a.shape != b.shape:
        return np.full(b.shape, np.inf)
    same = (a == b) | (~np.isfinite(a) & ~np.isfinite(b) & (np.isnan(a) | np.isnan(b)))
    return np.where(same, 0, np.abs(np.subtract(a, b, dtype=float)))


def _mismatches(got: Array, expected: Array, slack: Array | float) -> Array:
    tolerance = slack
    if expected.dtype.kind == "f":
        size = np.where(np.isfinite(expected), np.abs(expected), 0)
        tolerance = slack + 2e-4 * (size + _typical(expected)) + 1e-6
    return np.asarray(~(_distance(got, expected) <= tolerance) & ~np.isinf(slack))
