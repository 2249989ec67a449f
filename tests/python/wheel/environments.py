"""Runs programs, and makes the fresh environments that the wheel is tried in."""

import os
import subprocess
import sys
from pathlib import Path

from tests.python.testing import ROOT


def require(condition: object, problem: str | None) -> None:
    if not condition:
        sys.exit(f"FAILED: {problem}")


def call(*command: str | Path, folder: Path = ROOT, **variables: str) -> str:
    unwanted = ("PYTHONPATH", "ORTLITE_MANYLINUX")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted} | variables
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    require(run.returncode == 0, f"{' '.join(map(str, command))}\n{run.stdout[-4000:]}{run.stderr[-4000:]}")
    return run.stdout


def install(folder: Path, base: Path, *requirements: str | Path, inherit: bool = False) -> Path:
    """Returns the Python of a new environment, which has not even pip, and may see the packages of `base`."""
    call(base, "-m", "venv", "--without-pip", folder / "env")
    python = folder / "env/bin/python"
    if inherit:
        # --system-site-packages would pass over a base that is itself a virtual environment.
        [packages] = folder.glob("env/lib/*/site-packages")
        (packages / "base.pth").write_text(call(base, "-c", "import site; print(site.getsitepackages()[0])"))
    call(base, "-m", "pip", "--python", python, "install", "--no-compile", *requirements, folder=folder)
    return python
