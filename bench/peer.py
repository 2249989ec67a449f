"""Another runtime's side of `./dev bench`. It takes its turns as timer.cc describes."""

import argparse
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.turns import REFUSAL
from tests.python.check import Array

Run = Callable[[], Any]

ONEDNN_ISAS = {"avx512": "AVX512_CORE", "avx2": "AVX2", "baseline": "SSE41"}


def inputs_of(case: Path) -> dict[str, Array]:
    return {file.stem: np.load(file) for file in case.glob("*.npy")}


def load_onnxruntime(model: Path, inputs: dict[str, Array], threads: int) -> tuple[Run, str]:
    from tests.python import oracle

    session = oracle.session(model, optimize=True, threads=threads)
    return lambda: session.run(None, inputs), oracle.VERSION


def load_openvino(model: Path, inputs: dict[str, Array], threads: int, float32: bool = True) -> tuple[Run, str]:
    # Without this module, OpenVINO does not report its use over the network.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(value.shape) for name, value in inputs.items()})
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if float32:  # Left alone, it takes bfloat16 on some processors.
        options["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(network, "CPU", options).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True), openvino.__version__.split("-")[0]


PEERS: dict[str, Callable[[Path, dict[str, Array], int], tuple[Run, str]]] = {
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}


def milliseconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def take_turn(run: Run, turn_ms: float) -> float:
    first = milliseconds(run)
    if first >= turn_ms:
        return first
    times = [milliseconds(run)]
    while first + sum(times) < turn_ms:
        times.append(milliseconds(run))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("case", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("isa", nargs="?", help="limits OpenVINO; onnxruntime has no such switch")
    parser.add_argument("--default-precision", action="store_true", help="lets OpenVINO choose, and not take float32")
    arguments = parser.parse_args()
    if arguments.isa in ONEDNN_ISAS:
        os.environ["ONEDNN_MAX_CPU_ISA"] = ONEDNN_ISAS[arguments.isa]
    load = PEERS[arguments.peer]
    if arguments.default_precision and arguments.peer == "openvino":
        load = functools.partial(load_openvino, float32=False)
    inputs = inputs_of(arguments.case)
    try:
        run, version = load(arguments.case / "model.onnx", inputs, arguments.threads)
        run()
    except ImportError:
        raise
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        print(REFUSAL + " ".join(str(error).split())[-200:], flush=True)
        return
    print(version, flush=True)
    for line in sys.stdin:
        print(take_turn(run, float(line)), flush=True)


if __name__ == "__main__":
    main()
