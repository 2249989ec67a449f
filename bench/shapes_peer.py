"""onnxruntime's side of `./dev bench shapes`. It takes its turns as shapes.cc describes."""

import sys
import time
from pathlib import Path

import numpy as np

from tests.python import oracle
from tests.python.check import Array


def made_up(dtype: str, sizes: str) -> Array:
    shape = [int(size) for size in sizes.split(",")]
    if dtype == "int64":
        return np.ones(shape, np.int64)
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def main() -> None:
    session = oracle.session(Path(sys.argv[1]), optimize=True, threads=int(sys.argv[2]))
    names = [declared.name for declared in session.get_inputs()]
    print(oracle.VERSION, flush=True)
    outputs: list[Array] = []
    for turn in sys.stdin:
        seconds = 0.0
        for run in turn.split(";")[:-1]:
            words = run.split()
            inputs = {
                name: outputs[int(detail)] if word == "output" else made_up(word, detail)
                for name, word, detail in zip(names, words[::2], words[1::2], strict=True)
            }
            start = time.perf_counter()
            outputs = session.run(None, inputs)
            seconds += time.perf_counter() - start
        print(1000 * seconds, flush=True)


if __name__ == "__main__":
    main()
