"""Check pipelines of scikit-learn, XGBoost and LightGBM against onnxruntime, and time both from Python.

It fails if a result differs, if a tree ensemble is not twice as fast on 1,000 rows, or if anything is slower.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench import page, report, turns
from bench.classical import runner
from bench.report import Result

RUNTIMES = ("onnxruntime", "ortlite")
BATCHES = (1, 1000)
TURN_MS = 10
ENSEMBLE_TARGET = 2
# Of the largest value of an output, or of 1. Naive Bayes subtracts logarithms near -300, whose last bit is 3e-5.
TOLERANCE = 1e-4
CHECKED_SINGLE_ROWS = 50


def difference(got: Any, want: Any) -> str | None:
    if isinstance(want, list):
        if [list(row) for row in got] != [list(row) for row in want]:
            return "the maps have other keys"
        got, want = (np.array([list(row.values()) for row in maps]) for maps in (got, want))
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype}{got.shape}, and not {want.dtype}{want.shape}"
    if want.dtype.kind != "f":
        return None if np.array_equal(got, want) else f"{np.sum(got != want)} labels differ"
    error = np.abs(got - want).max()
    return None if error <= TOLERANCE * max(1, np.abs(want).max()) else f"it is off by {error:g}"


def differences(folder: Path) -> set[str]:
    theirs, ours = (runner.session_of(runner.import_runtime(name), folder, 1) for name in RUNTIMES)
    found = set()
    for feed in [*runner.feeds_of(folder, 1)[:CHECKED_SINGLE_ROWS], *runner.feeds_of(folder, BATCHES[-1])]:
        for output, got, want in zip(theirs.get_outputs(), ours.run(None, feed), theirs.run(None, feed), strict=True):
            if reason := difference(got, want):
                found.add(f"{folder.name}, {output.name}: {reason}")
    return found


def race(
    contenders: dict[str, turns.Contender], folder: Path, threads: int, rows: int, arguments: argparse.Namespace
) -> Result:
    rounds: dict[str, list[float]] = {name: [] for name in contenders}
    for contender in contenders.values():
        contender.ask(json.dumps([str(folder), threads, rows, 0]))
    deadline = time.monotonic() + arguments.seconds
    while len(rounds["ortlite"]) < arguments.rounds or time.monotonic() < deadline:
        for name, contender in contenders.items():
            rounds[name].append(float(contender.ask(json.dumps([str(folder), threads, rows, TURN_MS]))) / 1000)
    return Result(folder.name, "usual", [rows], threads, rounds)


def table(results: list[Result], threads: int) -> str:
    lines: dict[str, list[str]] = {}
    for result in results:
        if result.threads == threads:
            times = (result.milliseconds(name) * 1000 for name in reversed(RUNTIMES))
            cells = [f"{value:,.{1 if value < 100 else 0}f}" for value in times]
            lines.setdefault(result.name, [result.name]).extend([*cells, f"{result.lead:.2f}"])
    titles = [title for rows in ("1 row", "1,000 rows") for title in (f"{rows}, µs", "onnxruntime", "Speed")]
    header = [f"{threads} thread{'s' if threads > 1 else ''}", *titles]
    return report.aligned([header, *(line + [""] * (len(header) - len(line)) for line in lines.values())])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench classical", description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the pipelines of these names")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="the thread counts to time")
    parser.add_argument("--seconds", type=float, default=0.5, help="the least time for each pipeline, batch and count")
    parser.add_argument("--rounds", type=int, default=3, help="the least number of turns for each runtime")
    parser.add_argument("--cache", type=Path, required=True, help="where the fitted models are kept")
    parser.add_argument("--sklearn-python", default=sys.executable, help="an interpreter that can fit them")
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if arguments.publish and arguments.only:
        parser.error("--publish takes all pipelines, and so no --only")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cache = arguments.cache / "classical"
    fit = [arguments.sklearn_python, "-m", "bench.classical.fit", str(cache)]
    names = subprocess.check_output(fit, cwd=page.ROOT, text=True).split()
    if unknown := set(arguments.only or ()) - set(names):
        sys.exit(f"there is no pipeline {', '.join(sorted(unknown))}; there are {', '.join(names)}")
    folders = [cache / name for name in arguments.only or names]
    if wrong := sorted(line for folder in folders for line in differences(folder)):
        sys.exit("\n".join(wrong))
    results, misses = [], []
    with contextlib.ExitStack() as cleanup:
        command = [sys.executable, "-m", "bench.classical.runner"]
        contenders = {name: turns.Contender([*command, name], cleanup) for name in RUNTIMES}
        for folder in folders:
            for threads in arguments.threads:
                for rows in (rows for rows in BATCHES if runner.feeds_of(folder, rows)):
                    results.append(race(contenders, folder, threads, rows, arguments))
                    target = ENSEMBLE_TARGET if rows > 1 and runner.stored(folder)["is_ensemble"] else 1
                    if results[-1].lead < target:
                        misses.append(f"{folder.name} misses its target of {target}: rows {rows}, threads {threads}")
        version = contenders["onnxruntime"].greeting
    method = (
        f"{turns.processor()}, beside onnxruntime {version}. All {len(folders)} pipelines give its labels, and its "
        f"scores to within {TOLERANCE:g} of the largest, or of 1."
    )
    blocks = [method, *(table(results, threads) for threads in arguments.threads)]
    print(*blocks, sep="\n\n")
    if arguments.publish:
        page.publish("classical", *blocks)
    print(*misses, sep="\n", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
