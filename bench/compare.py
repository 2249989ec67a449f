"""Time ortlite, onnxruntime and OpenVINO on the zoo's networks, after checking ortlite's results.

Each runs in a process of its own, and they take short turns, so that a change in the machine's speed meets all alike.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import platform
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from bench import report
from bench.report import RUNTIMES, Result
from bench.zoo.networks import NETWORKS, TWINS, VARIANTS, build_variant, sibling
from tests.python import check
from tests.python.testing import ISAS, ORTLITE, ROOT, ZOO

TIMER = Path(ORTLITE).with_name("ortlite_timer")
TURN_MS = 60


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join([*NETWORKS, *TWINS])}")
    parser.add_argument("--twins", action="store_true", help="add the twins from PyTorch's newer exporter")
    parser.add_argument("--shapes", nargs="+", choices=VARIANTS, default=["usual"], help="input shapes")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="the least number of turns for each runtime")
    parser.add_argument("--seconds", type=float, default=8, help="the least time to spend on each row")
    parser.add_argument("--isa", choices=ISAS, help="limits ortlite and OpenVINO; onnxruntime has no such switch")
    parser.add_argument("--out", type=Path, default=ROOT / "build/comparison", help="for the JSON, table and chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*NETWORKS, *TWINS}:
        parser.error(f"no such network: {', '.join(sorted(unknown))}")
    if min(arguments.rounds, *arguments.threads) < 1:
        parser.error("--rounds and --threads must be positive")
    names = arguments.names or list(NETWORKS)
    twins = [twin for name in names if arguments.twins and (twin := f"{name}_dynamo") in TWINS and twin not in names]
    arguments.names = names + twins
    return arguments


class Contender:
    """A loaded runtime. Between its turns it is stopped, lest its threads spin during another's."""

    def __init__(self, command: list[str], cleanup: contextlib.ExitStack) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT)
        cleanup.enter_context(self.process)
        cleanup.callback(self.process.kill)
        self.version = self.answer()

    def answer(self) -> str:
        line: str = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            sys.exit(f"this failed: {self.process.args!r}")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def take_turn(self) -> float:
        self.process.send_signal(signal.SIGCONT)
        print(TURN_MS, file=self.process.stdin, flush=True)
        return float(self.answer())


def time_rounds(result: Result, arguments: argparse.Namespace) -> dict[str, str]:
    """Fills the result's rounds, and returns each runtime's version."""

    def settings(name: str) -> list[str]:
        case = build_variant(name, result.variant, ZOO)
        return [str(case), str(result.threads), *([arguments.isa] if arguments.isa else [])]

    own = settings(result.name)
    commands = {peer: [sys.executable, "-m", "bench.peer", peer, *own] for peer in RUNTIMES}
    commands["ortlite"] = [str(TIMER), *own]
    if result.name in TWINS:
        commands["sibling"] = [str(TIMER), *settings(sibling(result.name))]
    with contextlib.ExitStack() as cleanup:
        contenders = {runtime: Contender(command, cleanup) for runtime, command in commands.items()}
        # ortlite goes in the middle, next in time to both peers.
        order = sorted(contenders, key=["onnxruntime", "ortlite", "sibling", "openvino"].index)
        deadline = time.monotonic() + arguments.seconds
        while len(result.rounds.get("ortlite", [])) < arguments.rounds or time.monotonic() < deadline:
            for runtime in order:
                result.rounds.setdefault(runtime, []).append(contenders[runtime].take_turn())
        return {runtime: contender.version for runtime, contender in contenders.items()}


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return match[1] if match else platform.machine()


def describe_method(arguments: argparse.Namespace, versions: dict[str, str]) -> str:
    limit = f" ortlite and OpenVINO are limited to {arguments.isa}; onnxruntime cannot be." if arguments.isa else ""
    return (
        f"{processor()}, float32. onnxruntime {versions['onnxruntime']} with all optimizations; "
        f"OpenVINO {versions['openvino']} with static shapes and the latency hint.{limit}\n"
        f"The runtimes take turns of {TURN_MS} ms or one run, for at least {arguments.rounds} rounds and "
        f"{arguments.seconds:g} s a row. A time is the median turn; a ratio is the median of the rounds' ratios."
    )


def main() -> int:
    arguments = parse_arguments()
    results, versions, wrong = [], {}, []
    for variant, name, threads in itertools.product(arguments.shapes, arguments.names, arguments.threads):
        case = build_variant(name, variant, ZOO)
        flags = ["--threads", str(threads), *(["--isa", arguments.isa] if arguments.isa else [])]
        result = Result(name, variant, list(np.load(case / "x.npy").shape), threads, {})
        if problem := check.fault(ORTLITE, case, flags):
            wrong.append(f"{name}, {result.setting}, is wrong and was not timed: {problem}")
            print(wrong[-1], file=sys.stderr)
            continue
        versions = time_rounds(result, arguments)
        times = ", ".join(f"{runtime} {result.milliseconds(runtime):.1f} ms" for runtime in RUNTIMES)
        print(f"{name}, {result.setting}: {times}", file=sys.stderr)
        results.append(result)
    if results:
        method = "\n\n".join([describe_method(arguments, versions), *wrong])
        text = report.markdown(method, results)
        print(text, end="")
        arguments.out.mkdir(parents=True, exist_ok=True)
        record = {"method": method, "results": [dataclasses.asdict(result) for result in results]}
        (arguments.out / "results.json").write_text(json.dumps(record, indent=1) + "\n")
        (arguments.out / "results.md").write_text(text)
        report.draw(results, arguments.out / "results.svg")
        print(f"wrote results.json, results.md and results.svg in {arguments.out}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
