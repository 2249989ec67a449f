"""The command line."""

import argparse
import os
import sys
import time
from pathlib import Path

from tests.python import random_graphs
from tests.python.random_graphs.bounds import check as bounds
from tests.python.random_graphs.campaign import Campaign
from tests.python.random_graphs.peer import check as peer

MODES = {"peer": peer.check, "bounds": bounds.check}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev random-graphs",
        description=random_graphs.__doc__,
        epilog="Each fault is shrunk and printed with its mode and seed, and makes the exit status 1.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--mode", choices=MODES, help="default: both")
    parser.add_argument("--first", type=positive, default=1, metavar="SEED", help="default: %(default)s")
    parser.add_argument("--count", type=positive, default=2000, help="seeds of each mode; default: %(default)s")
    parser.add_argument(
        "--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="default: one for each core"
    )
    parser.add_argument("--conv", choices=["auto", "direct"], default="auto", help="direct turns Winograd off")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="where to write each fault's model and inputs")
    arguments = parser.parse_args()

    seeds = range(arguments.first, arguments.first + arguments.count)
    failed = False
    for mode in [arguments.mode] if arguments.mode else MODES:
        start = time.monotonic()
        counts = Campaign(mode, MODES[mode], seeds, arguments.conv, arguments.save).run(arguments.jobs)
        summary = ", ".join(f"{count} {outcome.label}" for outcome, count in counts.most_common())
        print(f"{mode}: {summary}; in {time.monotonic() - start:.0f} s", flush=True)
        failed = failed or any(outcome.fails for outcome in counts)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
