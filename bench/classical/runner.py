"""One runtime's process: `python -m bench.classical.runner RUNTIME`.

It prints its version. Then it answers each line [FOLDER, THREADS, ROWS, MILLISECONDS] with the microseconds of a call.
"""

import functools
import importlib
import itertools
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from tests.python.testing import PYTHON_PACKAGES

Feed = dict[str, Any]


def import_runtime(name: str) -> Any:
    sys.path.insert(0, str(PYTHON_PACKAGES))
    runtime = importlib.import_module(name)
    runtime.set_default_logger_severity(3)  # The converters declare some shapes wrongly.
    return runtime


@functools.lru_cache(1)
def stored(folder: Path) -> Any:
    return json.loads((folder / "inputs.json").read_text())


@functools.lru_cache(2)
def feeds_of(folder: Path, rows: int) -> list[Feed]:
    """All the stored rows, in batches of `rows`. A model that takes a dict has only batches of one."""
    inputs = stored(folder)["inputs"]
    if any(kind == "dict" for kind, _ in inputs.values()):
        return [{name: row} for name, (_, values) in inputs.items() for row in values] if rows == 1 else []
    arrays = {name: np.array(values, kind) for name, (kind, values) in inputs.items()}
    starts = range(0, len(next(iter(arrays.values()))), rows)
    return [{name: array[start : start + rows] for name, array in arrays.items()} for start in starts]


@functools.lru_cache(2)
def session_of(runtime: Any, folder: Path, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(folder / "model.onnx", options)


def microseconds(session: Any, feeds: list[Feed], milliseconds: float) -> float:
    """Each call gets the next feed, since a processor learns the way of one row through the trees."""
    times = []
    deadline = time.perf_counter() + milliseconds / 1000
    for feed in itertools.cycle(feeds):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
        if start > deadline and len(times) >= 3:
            break
    return statistics.median(times) * 1e6


def main() -> None:
    runtime = import_runtime(sys.argv[1])
    print(runtime.__version__, flush=True)
    for line in sys.stdin:
        folder, threads, rows, milliseconds = json.loads(line)
        session = session_of(runtime, Path(folder), threads)
        print(microseconds(session, feeds_of(Path(folder), rows), milliseconds), flush=True)


if __name__ == "__main__":
    main()
