"""What one call from Python costs, in ortlite and in onnxruntime: `python -m bench.python_call [CASE]`."""

import argparse
import importlib
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

from tests.python.testing import PYTHON_PACKAGES, ZOO

RUNTIMES = ("ortlite", "onnxruntime")
ROUNDS, BATCHES, CALLS = 5, 20, 500


def microseconds(runtime: str, case: Path, threads: int, by_name: bool) -> float:
    sys.path.insert(0, str(PYTHON_PACKAGES))
    module = importlib.import_module(runtime)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    session = module.InferenceSession(case / "model.onnx", options)
    names = [output.name for output in session.get_outputs()] if by_name else None
    feed = {file.stem: np.load(file) for file in case.glob("*.npy")}
    return min(timeit.repeat(lambda: session.run(names, feed), repeat=BATCHES, number=CALLS)) / CALLS * 1e6


def in_new_process(runtime: str, case: Path, threads: int, by_name: bool) -> float:
    code = (
        f"from bench.python_call import *; print(microseconds({runtime!r}, Path({str(case)!r}), {threads}, {by_name}))"
    )
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", type=Path, help="a folder with model.onnx and INPUT.npy; by default the toy")
    case = parser.parse_args().case
    if case is None:
        from bench.zoo.build import build  # It imports onnxruntime, which ortlite's process should not hold.

        case = build("pad_deconv1d_opset11", ZOO / "usual")
    print("| Threads | Outputs |", " | ".join(f"{runtime}, µs" for runtime in RUNTIMES), "|\n|---|---|---|---|")
    for threads, by_name in ((1, False), (0, False), (0, True)):
        rounds = [[in_new_process(runtime, case, threads, by_name) for runtime in RUNTIMES] for _ in range(ROUNDS)]
        times = " | ".join(f"{best:.1f}" for best in np.min(rounds, axis=0))
        print(f"| {threads or 'default'} | {'by name' if by_name else 'all'} | {times} |")


if __name__ == "__main__":
    main()
