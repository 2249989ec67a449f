"""What the test modules share."""

import json
import os
import shutil
import subprocess
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
ORTLITE = os.environ.get("ORTLITE", str(ROOT / "build/bin/ortlite"))
CUDASIM = f"{ORTLITE}-cudasim"
PYTHON_PACKAGES = Path(ORTLITE).absolute().parents[1] / "python"
EMULATED_MODULE = Path(ORTLITE).absolute().parent / "emulated/libortlite_cuda.so"
ZOO = ROOT / "build/zoo"

ISAS = ["avx512", "avx2", "neon", "baseline"]
PRECISIONS = ["fp32", "tf32", "fp16", "bf16"]
ON_DEVICE = ["--device", "cuda", "--no-fallback"]
MODES = {"optimized": [], "unoptimized": ["--no-optimize"]}


def copy_package(folder: Path) -> None:
    """Makes the built Python package importable from `folder`, without the modules that its library loads."""
    left_out = shutil.ignore_patterns("__pycache__", "libortlite_cuda.so", "ortlite_codecs.so", "libonnxruntime.so")
    shutil.copytree(PYTHON_PACKAGES / "ortlite", folder / "ortlite", ignore=left_out)


def query(*arguments: str | Path, command: str = ORTLITE) -> Any:
    """What the command prints with --json, also where it reports failures by its exit status."""
    run = subprocess.run([command, *arguments, "--json"], capture_output=True, text=True, errors="replace")
    if run.returncode not in (0, 1) or not run.stdout:
        raise RuntimeError(f"ortlite {arguments[0]}: exit {run.returncode}: {run.stderr.strip()[-500:]}")
    return json.loads(run.stdout)


def add_test(suite: type[unittest.TestCase], name: str, fault: Callable[..., str | None], *arguments: Any) -> None:
    """Adds a test that fails with what `fault` finds."""

    def test(self: unittest.TestCase) -> None:
        if problem := fault(*arguments):
            self.fail(problem)

    setattr(suite, f"test_{name}", test)
