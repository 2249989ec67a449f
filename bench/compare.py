"""Time ortlite, onnxruntime and OpenVINO on the zoo's networks, after checking ortlite's results."""

import argparse
import dataclasses
import itertools
import json
import sys
from pathlib import Path

import numpy as np

from bench import report, turns
from bench.report import RUNTIMES, Result
from bench.turns import TURN_MS, processor
from bench.zoo.networks import NETWORKS, TWINS, VARIANTS, build_variant, sibling
from tests.python import check
from tests.python.testing import ISAS, ORTLITE, ROOT, ZOO


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_timing_options(parser: argparse.ArgumentParser, seconds: float) -> None:
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=3, help="the least number of turns for each runtime")
    parser.add_argument("--seconds", type=float, default=seconds, help="the least time to spend on each row")
    parser.add_argument("--isa", choices=ISAS, help="limits ortlite and OpenVINO; onnxruntime has no such switch")


def run_flags(threads: int, isa: str | None) -> list[str]:
    return ["--threads", str(threads), *(["--isa", isa] if isa else [])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join([*NETWORKS, *TWINS])}")
    parser.add_argument("--twins", action="store_true", help="add the twins from PyTorch's newer exporter")
    parser.add_argument("--shapes", nargs="+", choices=VARIANTS, default=["usual"], help="input shapes")
    add_timing_options(parser, seconds=8)
    parser.add_argument("--out", type=Path, default=ROOT / "build/comparison", help="for the JSON, table and chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*NETWORKS, *TWINS}:
        parser.error(f"no such network: {', '.join(sorted(unknown))}")
    names = arguments.names or list(NETWORKS)
    twins = [twin for name in names if arguments.twins and (twin := f"{name}_dynamo") in TWINS and twin not in names]
    arguments.names = names + twins
    return arguments


def time_rounds(result: Result, arguments: argparse.Namespace) -> dict[str, str]:
    """Fills the result's rounds, and returns each runtime's version."""

    def commands_for(name: str) -> dict[str, list[str]]:
        return turns.commands_for(RUNTIMES, build_variant(name, result.variant, ZOO), result.threads, arguments.isa)

    commands = commands_for(result.name)
    if result.name in TWINS:
        commands["sibling"] = commands_for(sibling(result.name))["ortlite"]
    race = turns.race(commands, arguments.rounds, arguments.seconds)
    if race.refusals:
        sys.exit(f"a peer refuses {result.name}: {race.refusals}")
    result.rounds = race.rounds
    return race.versions


def describe_method(arguments: argparse.Namespace, versions: dict[str, str]) -> str:
    limit = f" ortlite and OpenVINO are limited to {arguments.isa}; onnxruntime cannot be." if arguments.isa else ""
    return (
        f"{processor()}, float32. onnxruntime {versions.get('onnxruntime', '')} with all optimizations; "
        f"OpenVINO {versions.get('openvino', '')} with static shapes and the latency hint.{limit}\n"
        f"The runtimes take turns of {TURN_MS} ms or one run, for at least {arguments.rounds} rounds and "
        f"{arguments.seconds:g} s a row. A time is the median turn; a ratio is the median of the rounds' ratios."
    )


def main() -> int:
    arguments = parse_arguments()
    results, versions, wrong = [], {}, []
    for variant, name, threads in itertools.product(arguments.shapes, arguments.names, arguments.threads):
        case = build_variant(name, variant, ZOO)
        result = Result(name, variant, list(np.load(case / "x.npy").shape), threads, {})
        if problem := check.fault(ORTLITE, case, run_flags(threads, arguments.isa)):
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
