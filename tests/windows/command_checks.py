"""The checks of ortlite.exe. Most are the command's own tests, with a script that starts Wine in its place."""

import functools
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.zoo.build import NAMES
from bench.zoo.networks import build_variant
from tests.python.testing import ROOT, ZOO
from tests.windows import wine

# The other modules of the command's tests count on POSIX, on its Python, or on slashes in what it prints.
PORTABLE_TESTS = ["columns", "media", "sound_lengths", "tables"]


def run_python(arguments: Callable[[str], Sequence[str]], package: Path) -> None:
    """`arguments` is given the script, which ORTLITE names too."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "ortlite"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(wine.command(package / "bin/ortlite.exe"))} "$@"\n')
        script.chmod(0o755)
        environment = wine.environment() | {"ORTLITE": str(script)}
        subprocess.run([sys.executable, "-m", *arguments(str(script))], cwd=ROOT, env=environment, check=True)


def tests_of(*modules: str) -> Callable[[Path], None]:
    return functools.partial(run_python, lambda _: ["unittest", *modules])


def zoo(package: Path) -> None:
    cases = [str(build_variant(name, "usual", ZOO)) for name in NAMES]
    run_python(lambda script: ["tests.python.check", script, *cases], package)


CHECKS: dict[str, Callable[[Path], None]] = {
    "habits": tests_of("tests.windows.test_habits"),
    "formats": tests_of(*(f"tests.python.test_cli_{name}" for name in PORTABLE_TESTS)),
    "cases": tests_of("tests.python.test_cases"),
    "suite": tests_of("tests.python.test_suite"),
    "zoo": zoo,
}
