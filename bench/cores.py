"""Time the zoo on more and more of this machine's cores, beside onnxruntime, and then with a session on each core."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import page
from bench.report import aligned
from bench.turns import processor
from bench.zoo.networks import NETWORKS, build_variant
from tests.python import check
from tests.python.testing import ORTLITE, ZOO

Row = dict[str, Any]

# Gives the report of `ortlite bench` with these arguments.
Bench = Callable[[list[str]], Row]

METHOD = (
    "Each cell is ortlite's gain over one thread, and its speed over onnxruntime on as many. *Served* has a session of "
    "one\nthread on each core, and counts runs a second. Each runtime is timed after the other, by `ortlite bench`."
)


def thread_counts(cores: int) -> list[int]:
    return sorted({min(1 << power, cores) for power in range(cores.bit_length() + 1)})


def measure(bench: Bench, case: Path, seconds: float) -> Iterator[tuple[str, Row]]:
    """Each column's title and figures. The cores are those that ortlite takes by default."""
    words = [*check.model_arguments(case), "--json"]
    duel = [*words, "--seconds", str(seconds), "--against", "onnxruntime", "--python", sys.executable]
    cores = bench([*words, "--runs", "1"])["threads"]
    alone = bench([*duel, "--threads", "1"])
    for threads in thread_counts(cores):
        report = alone if threads == 1 else bench([*duel, "--threads", str(threads)])
        gain = alone["median_ms"] / report["median_ms"]
        yield f"{threads} thread{'s' * (threads > 1)}", {"gain": gain, "speed": report["against"]["ratio"]}
    served = bench([*duel, "--concurrency", str(cores)])
    gain = served["runs_per_second"] / alone["runs_per_second"]
    yield "Served", {"gain": gain, "speed": served["against"]["throughput_ratio"]}


def cell(figures: Row) -> str:
    return f"{figures['gain']:.2f} / {figures['speed']:.2f}"


def run_bench(words: list[str]) -> Row:
    report: Row = json.loads(subprocess.check_output([ORTLITE, "bench", *words]))
    return report


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench cores", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS), metavar="NAME")
    parser.add_argument("--seconds", type=float, default=1, help="for each runtime in each cell")
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if arguments.publish and arguments.only != list(NETWORKS):
        parser.error("--publish takes all networks, and so no --only")
    rows = []
    for name in arguments.only:
        columns = dict(measure(run_bench, build_variant(name, "usual", ZOO), arguments.seconds))
        rows.append([name, *map(cell, columns.values())])
        print(*rows[-1], sep=", ", file=sys.stderr)
    blocks = [f"{processor()}, for {arguments.seconds:g} s.\n{METHOD}", aligned([["Network", *columns], *rows])]
    print(*blocks, sep="\n\n")
    if arguments.publish:
        page.publish("cores", *blocks)
    return 0


if __name__ == "__main__":
    sys.exit(main())
