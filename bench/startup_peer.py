"""onnxruntime's side of `./dev bench startup`. It prints what `ortlite bench --json` or sessions.cc would."""

import argparse
import json
import re
import statistics
import time
from pathlib import Path

import numpy as np

from bench.peer import milliseconds
from tests.python import oracle
from tests.python.check import Array

IDLE_SECONDS = 0.2


def status_mib(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    if not match:
        raise RuntimeError(f"this system does not report {field}")
    return int(match[1]) / 1024


def start(model: Path, inputs: dict[str, Array], threads: int, seconds: float) -> dict[str, float]:
    """The memory is what the session adds to a process that has imported onnxruntime and read the input."""
    before = status_mib("VmRSS")
    begin = time.perf_counter()
    session = oracle.session(model, optimize=True, threads=threads)
    load_ms = 1000 * (time.perf_counter() - begin)
    first_run_ms = milliseconds(lambda: session.run(None, inputs))
    times: list[float] = []
    while not times or sum(times) < 1000 * seconds:
        times.append(milliseconds(lambda: session.run(None, inputs)))
    return {
        "load_ms": load_ms,
        "first_run_ms": first_run_ms,
        "median_ms": statistics.median(times),
        "peak_rss_mib": status_mib("VmHWM") - before,
    }


def same(a: list[Array], b: list[Array]) -> bool:
    return all(x.tobytes() == y.tobytes() for x, y in zip(a, b, strict=True))


def sessions(model: Path, inputs: dict[str, Array], threads: int) -> dict[str, float]:
    first = oracle.session(model, optimize=True, threads=threads)
    expected = first.run(None, inputs)
    repeats = same(first.run(None, inputs), expected)

    busy = time.process_time()
    time.sleep(IDLE_SECONDS)
    idle_cpu_ms = 1000 * (time.process_time() - busy)

    before = status_mib("VmRSS")
    second = oracle.session(model, optimize=True, threads=1)
    any_threads = same(second.run(None, inputs), expected)
    added = status_mib("VmRSS") - before
    return {"second_session_mib": added, "idle_cpu_ms": idle_cpu_ms, "repeats": repeats, "any_threads": any_threads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float, nargs="?", help="of later runs; without it, measures a second session")
    arguments = parser.parse_args()
    given = (arguments.case / "model.onnx", {"x": np.load(arguments.case / "x.npy")}, arguments.threads)
    print(json.dumps(sessions(*given) if arguments.seconds is None else start(*given, arguments.seconds)))


if __name__ == "__main__":
    main()
