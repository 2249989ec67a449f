"""Time quantized networks beside onnxruntime, whose quantizer writes them, and compare both with the float32 result."""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization

from bench import page, report, turns
from bench.compare import add_timing_options, describe_method, run_flags
from bench.report import Result
from bench.zoo.networks import build_variant
from tests.python import check, oracle
from tests.python.check import Array
from tests.python.models import cases
from tests.python.testing import ORTLITE, ZOO

Feeds = dict[str, Array]
Quantize = Callable[[Path, Path, Feeds], None]


class OneInput:
    """Calibration data."""

    def __init__(self, feeds: Feeds) -> None:
        self.feeds = iter([feeds])

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def static(**options: Any) -> Quantize:
    return lambda source, target, feeds: quantization.quantize_static(source, target, OneInput(feeds), **options)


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
    ("minilm", "dynamic"),
    ("minilm", "dynamic_uint8"),
]


def inputs_of(case: Path) -> Feeds:
    return {file.stem: np.load(file) for file in case.glob("*.npy")}


def build_case(source: Path, form: str) -> Path:
    case = ZOO / "quantized" / f"{source.name}_{form}"
    if not cases.is_prepared(case):
        case.mkdir(parents=True, exist_ok=True)
        # The quantizer writes beside the model that it reads, which may lie in a hub's cache.
        original = Path(shutil.copy(source / "model.onnx", case / "float32.onnx"))
        FORMS[form](original, case / "model.onnx", inputs_of(source))
        original.unlink()
        for file in source.glob("*.npy"):
            shutil.copy(file, case)
        (case / "complete").touch()
    return case


def errors(case: Path, source: Path, isa: str | None) -> list[float]:
    """Each runtime's root mean square distance from float32, in standard deviations of the first output."""
    name, theirs = next(iter(oracle.run(case / "model.onnx", inputs_of(case), optimize=True).items()))
    with tempfile.TemporaryDirectory() as folder:
        command = [ORTLITE, "run", *check.model_arguments(case), "--output-dir", folder, *run_flags(1, isa)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        ours = np.load(Path(folder) / f"{name}.npy")
    want = np.load(source / "expected" / f"{name}.npy")
    return [float(np.sqrt(np.mean((got - want) ** 2)) / want.std()) for got in (ours, theirs)]


def hide_vnni() -> None:
    """Starts this program again, so that it and all that it starts see a processor with plain AVX2."""
    library = Path(ORTLITE).absolute().with_name("ortlite_without_vnni.so")
    if not library.exists():
        sys.exit(f"--without-vnni needs {library}, which is built on x86-64 Linux")
    if os.environ.get("LD_PRELOAD") != str(library):
        os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": str(library)})


def main() -> None:
    names = list(dict(CASES))
    parser = argparse.ArgumentParser("./dev bench quantized", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--cache", type=Path, required=True, help="where `./dev models` keeps minilm")
    parser.add_argument("--without-vnni", action="store_true", help="hide VNNI and AVX-512 from both runtimes")
    add_timing_options(parser, seconds=3)
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if arguments.publish and arguments.only != names:
        parser.error("--publish takes all networks, and so no --only")
    if arguments.without_vnni:
        hide_vnni()
    logging.disable(logging.WARNING)  # The quantizer's advice.
    results, versions = [], {}
    distances = [["Distance from float32", "ortlite", "onnxruntime"]]
    for name, form in CASES:
        if name not in arguments.only:
            continue
        source = arguments.cache / name if name in cases.PUBLISHED else build_variant(name, "usual", ZOO)
        case = build_case(source, form)
        distances.append([f"{name}, {form}", *(f"{error:.4f}" for error in errors(case, source, arguments.isa))])
        for threads in arguments.threads:
            commands = turns.commands_for(["ortlite", "onnxruntime"], case, threads, arguments.isa)
            race = turns.race(commands, arguments.rounds, arguments.seconds)
            results.append(Result(f"{name}, {form}", "usual", [], threads, race.rounds))
            versions = race.versions
    blocks = [
        describe_method(arguments, versions),
        report.summary(results),
        "A distance is the root mean square difference, in standard deviations of the float32 model's first output.",
        report.aligned(distances),
    ]
    print(*blocks, sep="\n\n")
    if arguments.publish:
        page.publish("quantized-without-vnni" if arguments.without_vnni else "quantized", *blocks)


if __name__ == "__main__":
    main()
