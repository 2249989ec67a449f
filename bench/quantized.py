"""Time quantized networks beside onnxruntime, whose quantizer writes them, and compare both with the float32 result."""

import argparse
import contextlib
import logging
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization

from bench import report
from bench.compare import TIMER, Contender
from bench.zoo.networks import build_variant
from tests.python import check, oracle
from tests.python.check import Array
from tests.python.testing import ORTLITE, ZOO

Quantize = Callable[[Path, Path, Array], None]


class OneInput:
    """Calibration data."""

    def __init__(self, x: Array) -> None:
        self.feeds = iter([{"x": x}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def static(**options: Any) -> Quantize:
    return lambda source, target, x: quantization.quantize_static(source, target, OneInput(x), **options)


def dynamic(**options: Any) -> Quantize:
    return lambda source, target, _: quantization.quantize_dynamic(source, target, **options)


UNSIGNED = quantization.QuantType.QUInt8
FORMS: dict[str, Quantize] = {
    "qdq": static(),
    "qdq_uint8": static(activation_type=UNSIGNED, per_channel=True),
    "operators": static(activation_type=UNSIGNED, per_channel=True, quant_format=quantization.QuantFormat.QOperator),
    "dynamic": dynamic(),
    "dynamic_uint8": dynamic(weight_type=UNSIGNED),
}
CASES = [
    ("resnet50", "qdq"),
    ("resnet50", "qdq_uint8"),
    ("resnet50", "operators"),
    ("mobilenet_v2", "qdq_uint8"),
    ("text_encoder", "dynamic"),
    ("text_encoder", "dynamic_uint8"),
]


def build_case(source: Path, form: str) -> Path:
    case = ZOO / "quantized" / f"{source.name}_{form}"
    if not (case / "x.npy").exists():
        case.mkdir(parents=True, exist_ok=True)
        FORMS[form](source / "model.onnx", case / "model.onnx", np.load(source / "x.npy"))
        shutil.copy(source / "x.npy", case)
    return case


def errors(case: Path, source: Path) -> list[float]:
    """Each runtime's root mean square distance from float32, in standard deviations of the first output."""
    name, theirs = next(iter(oracle.run(case / "model.onnx", {"x": np.load(case / "x.npy")}, optimize=True).items()))
    with tempfile.TemporaryDirectory() as folder:
        command = [ORTLITE, "run", *check.model_arguments(case), "--output-dir", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        ours = np.load(Path(folder) / f"{name}.npy")
    want = np.load(source / "expected" / f"{name}.npy")
    return [float(np.sqrt(np.mean((got - want) ** 2)) / want.std()) for got in (ours, theirs)]


def speed(case: Path, threads: int, seconds: float) -> str:
    settings = [str(case), str(threads)]
    with contextlib.ExitStack() as cleanup:
        ours = Contender([str(TIMER), *settings], cleanup)
        theirs = Contender([sys.executable, "-m", "bench.peer", "onnxruntime", *settings], cleanup)
        rounds: list[tuple[float, float]] = []
        deadline = time.monotonic() + seconds
        while len(rounds) < 3 or time.monotonic() < deadline:
            rounds.append((ours.take_turn(), theirs.take_turn()))
    own, peer = np.array(rounds).T
    return f"{np.median(own):.1f} / {np.median(peer):.1f}: {np.median(peer / own):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench quantized", description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="the least time to spend on each cell")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # The quantizer's advice.
    rows = [["Network and form", "1 thread", "2 threads", "Distance from float32"]]
    for name, form in CASES:
        source = build_variant(name, "usual", ZOO)
        case = build_case(source, form)
        distances = " / ".join(f"{error:.4f}" for error in errors(case, source))
        rows.append([f"{name}, {form}", *(speed(case, threads, arguments.seconds) for threads in (1, 2)), distances])
    print(report.aligned(rows))


if __name__ == "__main__":
    main()
