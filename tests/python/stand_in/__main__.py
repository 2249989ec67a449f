"""Runs programs that use other packages as they are, and with ortlite standing in, and compares their results.

onnxruntime's results and the exported models are kept in the cache, until a program or a pinned version changes.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.python.testing import PYTHON_PACKAGES, ROOT

PROGRAMS = Path(__file__).with_name("programs")

# How far a float may lie from onnxruntime's, as a share of the largest in its array. All else must be equal.
TOLERANCES = {
    "speak": 1e-3,
    "detect_speech": 1e-4,  # It listens to what `speak` has said.
    "identify_files": 1e-4,
    "read_text": 1e-4,
    "embed_quickly": 1e-4,
    "detect_objects": 1e-4,
    "run_transformers": 1e-4,
    "use_tools": 1e-4,
}

# Nothing is reported, checked for updates or installed.
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0"}

# Runs a program as if onnxruntime were not installed: each folder that has it is replaced by links to the rest.
WITHOUT_ONNXRUNTIME = """
import pathlib, runpy, sys
for position, entry in enumerate(map(pathlib.Path, sys.path)):
    if (entry / "onnxruntime").is_dir():
        (links := pathlib.Path(f"packages{position}").absolute()).mkdir()
        for package in entry.iterdir():
            if not package.name.startswith("onnxruntime"):
                (links / package.name).symlink_to(package)
        sys.path[position] = str(links)
runpy.run_module("ortlite", run_name="__main__", alter_sys=True)
"""


def run(command: list[str | Path], results: Path, cache: Path) -> None:
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        variables = {"PYTHONPATH": f"{PYTHON_PACKAGES}{os.pathsep}{ROOT}", "YOLO_CONFIG_DIR": folder, **QUIET}
        command = [*command, draft := Path(folder, "results.npz"), cache]
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"FAILED: {' '.join(map(str, command))}\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
        draft.replace(results)


def reference(name: str, python: Path, cache: Path) -> Path:
    sources = [PROGRAMS / f"{name}.py", PROGRAMS / "common.py", *sorted(ROOT.glob("requirements/*.txt"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
    results, stamp = cache / f"{name}.npz", cache / f"{name}.sha256"
    if not (results.exists() and stamp.exists() and stamp.read_text() == digest):
        run([python, PROGRAMS / f"{name}.py"], results, cache)
        stamp.write_text(digest)
    return results


def differences(theirs_file: Path, ours_file: Path, tolerance: float) -> tuple[float, list[str]]:
    """The largest difference of floats, and what is wrong."""
    theirs, ours = dict(np.load(theirs_file)), dict(np.load(ours_file))
    engines = str(theirs.pop("engine")), str(ours.pop("engine"))
    if engines != ("onnxruntime", "ortlite") or theirs.keys() != ours.keys():
        return 0, [f"{engines[0]} gave {sorted(theirs)}, and {engines[1]} gave {sorted(ours)}"]
    largest, problems = 0.0, []
    for name, want in theirs.items():
        got = ours[name]
        if want.size == 0 or got.shape != want.shape:
            problems.append(f"{name} has the shape {got.shape}, and {want.shape} with onnxruntime")
        elif want.dtype.kind != "f":
            problems += [] if np.array_equal(got, want) else [f"{name} is {got}, but {want} with onnxruntime"]
        else:
            difference = float(np.abs(got - want).max() / np.abs(want).max())
            largest = max(largest, difference)
            problems += [] if difference <= tolerance else [f"{name} differs by {difference:.2g} of its largest value"]
    return largest, problems


def main() -> None:
    checks = [*TOLERANCES, "without_onnxruntime"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks, help="the programs to run")
    parser.add_argument("--python", type=Path, required=True, help="one that has requirements/stand-in.txt")
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    python, cache = arguments.python, arguments.cache.absolute()
    cache.mkdir(parents=True, exist_ok=True)

    failed = False
    for check in arguments.only:
        name = check if check in TOLERANCES else "run_transformers"
        if name == "detect_speech":
            reference("speak", python, cache)
        theirs, ours = reference(name, python, cache), cache / "ortlite.npz"
        start = ["-m", "ortlite"] if check == name else ["-c", WITHOUT_ONNXRUNTIME]
        run([python, *start, PROGRAMS / f"{name}.py"], ours, cache)
        largest, problems = differences(theirs, ours, TOLERANCES[name])
        print(f"{check}: {'FAILED' if problems else 'passed'}, within {largest:.1e}", *problems, sep="\n  ", flush=True)
        failed |= bool(problems)
    sys.exit(failed)


if __name__ == "__main__":
    main()
