"""Time the zoo in the Windows build under Wine, beside the Linux build. `./dev windows zoo` checks its results."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
from pathlib import Path

from bench import page
from bench.report import aligned, digits
from bench.turns import TIMER, TURN_MS, Contender, processor
from bench.zoo.networks import NETWORKS, build_variant
from tests.python.testing import ZOO
from tests.windows import wine

WINDOWS_TIMER = wine.BUILD / "bin/ortlite_timer.exe"
TARGET = 1.1  # The most time, in multiples of that on Linux.
ROUNDS = 5


def time_rounds(case: Path, threads: int, rounds: int) -> list[tuple[float, float]]:
    """Milliseconds on Linux and under Wine."""
    with contextlib.ExitStack() as cleanup:
        linux = Contender([str(TIMER), str(case), str(threads)], cleanup)
        windows = Contender([*wine.command(WINDOWS_TIMER), wine.windows_path(case), str(threads)], cleanup)
        if linux.greeting != windows.greeting:
            sys.exit(f"the kernels are {linux.greeting} on Linux, but {windows.greeting} under Wine")
        return [(float(linux.ask(str(TURN_MS))), float(windows.ask(str(TURN_MS)))) for _ in range(rounds)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench windows", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NETWORKS)}; all by default")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NETWORKS):
        parser.error(f"no such network: {', '.join(sorted(unknown))}")
    os.environ.update(wine.environment())
    wine.start()

    rows, missed = [["Network", "Threads", "Linux, ms", "Wine, ms", "Ratio"]], []
    for name in arguments.names or NETWORKS:
        for threads in arguments.threads:
            rounds = time_rounds(build_variant(name, "usual", ZOO), threads, arguments.rounds)
            linux, windows = (statistics.median(times) for times in zip(*rounds, strict=True))
            ratio = statistics.median(windows / linux for linux, windows in rounds)
            rows.append([name, str(threads), digits(linux), digits(windows), f"{ratio:.2f}"])
            if ratio > TARGET:
                missed.append(f"{name} on {threads}")
    version = subprocess.check_output([wine.command(WINDOWS_TIMER)[0], "--version"], text=True).split()[0]
    method = f"{processor()}, {version}. A figure is the median of {arguments.rounds} turns."
    verdict = f"Over the target of {TARGET}: {', '.join(missed)}." if missed else f"All meet the target of {TARGET}."
    print(method, aligned(rows), verdict, sep="\n\n")
    if arguments.publish:
        page.publish("windows", method, aligned(rows))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
