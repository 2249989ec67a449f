"""Time single operators at realistic sizes beside onnxruntime, on one thread, and check their results against it.

A speed above 1 means that ortlite is faster. The exit status is 1 if a result differs or a target is missed: no case
under 0.5, fewer than 20 under 0.9, and a geometric mean of 1.5. A selection is held to the first target alone.
"""

import argparse
import importlib.metadata
import sys
from pathlib import Path

import numpy as np

from bench import page
from bench.operators import elementwise, movement, products, reductions, results, signals
from bench.operators.cases import Case
from bench.operators.measure import TURN_SECONDS, measure
from bench.turns import processor

GROUPS = {
    "elementwise": elementwise.cases,
    "reductions": reductions.cases,
    "movement": movement.cases,
    "products": products.cases,
    "signals": signals.cases,
}


def select(groups: list[str], words: list[str]) -> list[tuple[str, Case]]:
    cases = [(group, case) for group in GROUPS if group in groups for case in GROUPS[group]()]
    return [(group, case) for group, case in cases if not words or any(word in case.name for word in words)]


def save(case: Case, root: Path) -> None:
    folder = root / case.name.replace(",", "").replace(" ", "_")
    folder.mkdir(parents=True, exist_ok=True)
    model, feed = case.build()
    (folder / "model.onnx").write_bytes(model)
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
    print(folder)


def main() -> int:
    names = list(GROUPS)
    parser = argparse.ArgumentParser("./dev bench operators", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the cases whose name holds one of these")
    parser.add_argument("--groups", nargs="+", choices=names, default=names, metavar="GROUP", help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=7, help="the number of turns for each runtime")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each model and its inputs, and time nothing")
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    chosen = select(arguments.groups, arguments.words)
    whole = len(chosen) == len(select(names, []))
    if not chosen:
        parser.error(f"no case's name holds any of {', '.join(arguments.words)}")
    if arguments.rounds < 1:
        parser.error("--rounds takes a positive number")
    if arguments.publish and (arguments.save or not whole):
        parser.error("--publish times all cases, and so takes no words, --groups or --save")
    if arguments.save:
        for _, case in chosen:
            save(case, arguments.save)
        return 0

    print(results.HEADING)
    measured = []
    for group, case in chosen:
        measured.append(measure(group, case, arguments.rounds))
        print(measured[-1].line, flush=True)
    method = (
        f"{processor()}, beside onnxruntime {importlib.metadata.version('onnxruntime')}, both called from Python on "
        f"one thread.\nA time is the least processor time of {arguments.rounds} turns, each of "
        f"{TURN_SECONDS * 1e3:g} ms or one run, which the runtimes take alternately."
    )
    blocks = [method, results.summary(measured), results.losses(measured)]
    misses = results.misses(measured, whole)
    verdict = "\n".join(["Missed:", *misses]) if misses else "All targets are met."
    print("", *filter(None, blocks), verdict, sep="\n\n")
    if arguments.publish:
        page.publish("operators", *blocks)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
