"""Time ortlite, onnxruntime and OpenVINO on the zoo's networks, after checking ortlite's results.

Each runs in a process of its own, and they take turns, so that a change in the machine's speed meets all alike.
"""

import argparse
import dataclasses
import itertools
import json
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench import report
from bench.report import RUNTIMES, Result
from bench.zoo.networks import NETWORKS, TWINS, VARIANTS, build_variant
from tests.python import check
from tests.python.testing import ISAS, ORTLITE, ROOT, ZOO


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join([*NETWORKS, *TWINS])}")
    parser.add_argument("--twins", action="store_true", help="add the twins from PyTorch's newer exporter")
    parser.add_argument("--shapes", nargs="+", choices=VARIANTS, default=["usual"], help="input shapes")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.7, help="to time each runtime for in a round")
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


def time_runtime(runtime: str, case: Path, flags: list[str]) -> Any:
    if runtime == "ortlite":
        command = [ORTLITE, "bench", *check.model_arguments(case), "--json"]
    else:
        command = [sys.executable, "-m", "bench.peer", runtime, str(case)]
    run = subprocess.run([*command, *flags], capture_output=True, text=True, cwd=ROOT)
    if run.returncode:
        sys.exit(f"{runtime} failed on {case}: {run.stderr.strip()}")
    return json.loads(run.stdout)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return match[1] if match else platform.machine()


def describe_method(arguments: argparse.Namespace, versions: dict[str, str]) -> str:
    limit = f" ortlite and OpenVINO are limited to {arguments.isa}; onnxruntime cannot be." if arguments.isa else ""
    return (
        f"{processor()}, float32. onnxruntime {versions['onnxruntime']} with all optimizations; "
        f"OpenVINO {versions['openvino']} with static shapes and the latency hint.{limit}\n"
        f"Each time is the median over {arguments.rounds} alternating rounds, "
        f"each the median of at least {arguments.seconds:g} s of runs after the first."
    )


def main() -> int:
    arguments = parse_arguments()
    results, versions, wrong = [], {}, []
    for variant, name, threads in itertools.product(arguments.shapes, arguments.names, arguments.threads):
        case = build_variant(name, variant, ZOO)
        flags = ["--threads", str(threads), *(["--isa", arguments.isa] if arguments.isa else [])]
        result = Result(name, variant, list(np.load(case / "x.npy").shape), threads, {key: [] for key in RUNTIMES})
        if problem := check.fault(ORTLITE, case, flags):
            wrong.append(f"{name}, {result.setting}, is wrong and was not timed: {problem}")
            print(wrong[-1], file=sys.stderr)
            continue
        for round_number in range(arguments.rounds):
            for runtime in reversed(RUNTIMES) if round_number % 2 else RUNTIMES:
                timing = time_runtime(runtime, case, [*flags, "--seconds", str(arguments.seconds)])
                result.rounds[runtime].append(timing["median_ms"])
                versions[runtime] = timing.get("version", "")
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
