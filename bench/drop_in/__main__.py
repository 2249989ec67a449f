"""Run programs that were written for onnxruntime, as they are and on the drop-in library, and print both times.

It fails if a result differs, or if ortlite is the slower. Each program keeps its own number of threads.
"""

import argparse
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import page, report, turns
from bench.decoding import models as decoding
from tests.python.testing import PYTHON_PACKAGES

HERE = Path(__file__).parent
BUILD = PYTHON_PACKAGES.parent.resolve()
LIBRARY = BUILD / "dropin/libonnxruntime.so"
RUNTIMES = ("onnxruntime", "ortlite")


@dataclass(frozen=True)
class Client:
    label: str
    tolerance: float = 0  # For floats. All else must be equal.


CLIENTS = {
    "synthesis": Client("sherpa-onnx: Piper speaks a sentence", 1e-3),
    "detection": Client("sherpa-onnx: Silero VAD hears two sentences"),
    "recognition": Client("sherpa-onnx: wav2vec2 hears a sentence"),
    "generation": Client("onnxruntime-genai: SmolLM2 in int4, 64 tokens"),
    "tokenizers": Client("onnxruntime-extensions: two tokenizers and MiniLM", 1e-4),
    "program": Client("C++ on onnxruntime_cxx_api.h: MiniLM", 1e-4),
}


@dataclass(frozen=True)
class Command:
    words: list[str | Path]
    variables: dict[str, str]


def installed(package: str, path: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(path)))


def commands_of(name: str, folder: Path, headers: Path) -> list[Command]:
    """In the order of RUNTIMES. ortlite comes in by the way that docs/drop-in.md gives for the client."""
    if name == "program":
        (theirs,) = installed("onnxruntime", "onnxruntime/capi").glob("libonnxruntime.so.*")
        (folder / "libonnxruntime.so.1").symlink_to(theirs)
        program = folder / "program"
        subprocess.run(["c++", f"-I{headers}", HERE / "program.cc", theirs, "-ldl", "-o", program], check=True)
        return [Command([program], {"LD_LIBRARY_PATH": str(place)}) for place in (folder, LIBRARY.parent)]
    script: list[str | Path] = [HERE / "clients.py", name]
    plain = Command([sys.executable, *script], {})
    if name in ("generation", "tokenizers"):
        return [plain, Command([sys.executable, "-m", "ortlite", *script], {"PYTHONPATH": str(PYTHON_PACKAGES)})]
    for part in ("sherpa_onnx", "sherpa_onnx.libs"):
        shutil.copytree(installed("sherpa-onnx", part), folder / part, ignore=shutil.ignore_patterns(LIBRARY.name))
    (folder / "sherpa_onnx/lib" / LIBRARY.name).symlink_to(LIBRARY)
    return [plain, Command(plain.words, {"PYTHONPATH": str(folder)})]


def run(command: Command, runtime: str, arguments: argparse.Namespace) -> dict[str, Any]:
    words = [*command.words, arguments.cache, str(arguments.seconds)]
    done = subprocess.run(words, env=os.environ | command.variables, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"on {runtime}, it ended with status {done.returncode}:\n{done.stderr[-3000:]}")
    found: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    ours = {Path(file).resolve().is_relative_to(BUILD) for file in found["files"]}
    if ours != {runtime == "ortlite"}:
        raise RuntimeError(f"it was to run on {runtime}, but loaded {found['files']}")
    return found


def compare(theirs: dict[str, Any], ours: dict[str, Any], tolerance: float) -> None:
    for name, expected in theirs.items():
        want, got = np.asarray(expected), np.asarray(ours[name])
        if want.size == 0 or not np.any(want != np.zeros_like(want)):
            raise RuntimeError(f"onnxruntime's {name} holds nothing")
        is_close = got.shape == want.shape and want.dtype.kind == "f" and np.abs(got - want).max() <= tolerance
        if not is_close and not np.array_equal(got, want):
            raise RuntimeError(f"{name} differs:\n{got}\nbut on onnxruntime:\n{want}")
        if want.dtype.kind == "U":
            print(f"  {name}: {expected!r}", file=sys.stderr)


def check(name: str, arguments: argparse.Namespace) -> list[float]:
    """The shortest time on each runtime, in milliseconds. They take turns."""
    with tempfile.TemporaryDirectory() as folder:
        commands = commands_of(name, Path(folder), arguments.headers)
        rounds = [
            [run(command, runtime, arguments) for command, runtime in zip(commands, RUNTIMES, strict=True)]
            for _ in range(arguments.rounds)
        ]
    compare(rounds[0][0]["results"], rounds[0][1]["results"], CLIENTS[name].tolerance)
    return [1e3 * min(turn["seconds"] for turn in own) for own in zip(*rounds, strict=True)]


def describe_method() -> str:
    packages = ("onnxruntime", "sherpa-onnx", "onnxruntime-genai", "onnxruntime-extensions")
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages)
    method = (
        f"{turns.processor()}; {versions}. The shortest time of the whole task, in milliseconds. sherpa-onnx brings "
        "its own onnxruntime and takes one thread; the others take every core."
    )
    return textwrap.fill(method, page.WIDTH)


def main() -> int:
    parser = argparse.ArgumentParser("./dev drop-in", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CLIENTS, default=list(CLIENTS), help="the clients to run")
    parser.add_argument("--seconds", type=float, default=2, help="the least time of each turn")
    parser.add_argument("--rounds", type=int, default=3, help="the number of turns for each runtime")
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    parser.add_argument("--headers", type=Path, required=True, help="the folder of onnxruntime_cxx_api.h")
    parser.add_argument("--torch-python", default=sys.executable, help="an interpreter that can export the models")
    parser.add_argument("--genai-python", default=sys.executable, help="one that has onnxruntime-genai's builder")
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if not (arguments.cache / "drop_in/complete").exists():
        export = [arguments.torch_python, "-m", "bench.drop_in.models", arguments.cache / "drop_in"]
        subprocess.run(export, cwd=page.ROOT, stdout=sys.stderr, check=True)
    if "generation" in arguments.only:
        decoding.prepare([decoding.MODELS["smollm2_int4"]], arguments.cache, {"genai": arguments.genai_python})

    rows, problems = [["Program", *RUNTIMES, "Speed-up"]], []
    for name in arguments.only:
        print(CLIENTS[name].label, file=sys.stderr)
        try:
            theirs, ours = check(name, arguments)
        except RuntimeError as error:
            problems.append(f"{name}: {error}")
            continue
        rows.append([CLIENTS[name].label, report.digits(theirs), report.digits(ours), f"{theirs / ours:.2f}"])
        if ours > theirs:
            problems.append(f"{name}: ortlite is slower")
    print(describe_method(), report.aligned(rows), sep="\n\n")
    if arguments.publish and len(rows) > len(CLIENTS):
        page.publish("drop-in", describe_method(), report.aligned(rows))
    for problem in problems:
        print(f"FAILED: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
