"""Checking and timing one case in both runtimes."""

import dataclasses
import importlib
import sys
import time
from typing import Any

import numpy as np

from bench.operators.cases import Array, Case, Fed
from bench.operators.results import Result
from tests.python.testing import PYTHON_PACKAGES

TURN_SECONDS = 0.005
MOST_CALLS = 50


def session_of(runtime: str, model: bytes) -> Any:
    if str(PYTHON_PACKAGES) not in sys.path:
        sys.path.insert(0, str(PYTHON_PACKAGES))
    module = importlib.import_module(runtime)
    options = module.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return module.InferenceSession(model, options)


def seconds(session: Any, feed: dict[str, Array], calls: int) -> float:
    """Of the processor's time for one call, which other work on the machine disturbs less than it does the clock."""
    start = time.process_time()
    for _ in range(calls):
        session.run(None, feed)
    return (time.process_time() - start) / calls


def agree(ours: Array, theirs: Array) -> bool:
    """Loosely, since the runtimes may round a tie or a 16-bit sum differently. The tests hold results more tightly."""
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    if np.array_equal(ours, theirs):
        return True
    ours, theirs = ours.astype(float), theirs.astype(float)
    finite = theirs[np.isfinite(theirs)]
    spread = float(np.std(finite)) if finite.size else 0
    return bool(np.mean(~np.isclose(ours, theirs, 1e-2, 1e-2 * spread, equal_nan=True)) < 1e-3)


def is_right(case: Case, ours: list[Array], peer: Any, feed: dict[str, Array]) -> bool:
    data = case.operands[0]
    if case.op != "Resize" or not isinstance(data, Fed) or np.dtype(data.dtype) != np.uint8:
        return case.is_random or all(map(agree, ours, peer.run(None, feed)))
    # onnxruntime truncates the bytes that it interpolates. Each must be a nearest one to its result for floats.
    floats = dataclasses.replace(case, operands=(Fed(data.shape), *case.operands[1:]))
    [exact] = session_of("onnxruntime", floats.build()[0]).run(None, {"i0": feed["i0"].astype(np.float32)})
    return bool(np.abs(ours[0] - exact).max() < 0.51)


def measure(group: str, case: Case, rounds: int) -> Result:
    model, feed = case.build()
    sessions = [session_of(runtime, model) for runtime in ("ortlite", "onnxruntime")]
    agrees = is_right(case, sessions[0].run(None, feed), sessions[1], feed)
    calls = [int(np.clip(TURN_SECONDS / max(seconds(session, feed, 1), 1e-6), 1, MOST_CALLS)) for session in sessions]
    turns = [[seconds(session, feed, n) for session, n in zip(sessions, calls, strict=True)] for _ in range(rounds)]
    own, peer = np.min(turns, axis=0)
    return Result(group, case.name, float(own), float(peer), agrees)
