"""Time `--precision bf16` beside OpenVINO's default precision on the families, and give the errors of both.

The targets: 1.2 times OpenVINO's speed, and no larger an error, both in the geometric mean.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bench import families, page, peer, report, turns
from bench.compare import run_flags
from bench.report import Result
from tests.python import check
from tests.python.check import Array
from tests.python.models.speech import SPEECH_RATES, log_mel_distance
from tests.python.testing import ORTLITE

TARGET = 1.2
RUNTIMES = ["ortlite", "openvino"]
LEAST_ERROR = 1e-6  # Below it, the float32 results are themselves uncertain.

Errors = dict[str, tuple[float, float]]  # By model: ortlite's and OpenVINO's.


def error_of(case: Path, outputs: Mapping[str, Array]) -> float:
    """Of the worst output. It is infinite for a NaN, and for a result of another shape."""
    worst = LEAST_ERROR
    for file in (case / "expected").iterdir():
        got, want = outputs[file.stem], np.load(file)
        if got.shape != want.shape:
            return math.inf
        if case.name in SPEECH_RATES:
            error = log_mel_distance(got, want, SPEECH_RATES[case.name])
        else:
            error = float(np.sqrt(np.mean(np.square(got.astype(np.float64) - want))) / (want.std() or 1))
        worst = math.inf if math.isnan(error) else max(worst, error)
    return worst


def own_error(case: Path, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [ORTLITE, "run", *check.model_arguments(case), "--output-dir", folder, "--precision", "bf16"]
        run = subprocess.run([*command, *run_flags(threads, None)], capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"{case.name}: {run.stderr.strip()}")
        if "products stay float32" in run.stderr:
            print("this processor has no bfloat16, so nothing was timed", file=sys.stderr)
            sys.exit(0)
        return error_of(case, {file.stem: np.load(file) for file in Path(folder).iterdir()})


def peer_error(case: Path, threads: int) -> float:
    run, _ = peer.load_openvino(case / "model.onnx", peer.inputs_of(case), threads, float32=False)
    return error_of(case, run())


def error_ratio(errors: Errors) -> float:
    """The geometric mean of ortlite's error over OpenVINO's. A model on which only ortlite fails makes it infinite."""
    ratios = [own / other for own, other in errors.values() if math.isfinite(other)]
    return statistics.geometric_mean(ratios) if ratios else 1


def error_table(errors: Errors) -> str:
    rows = [["Model", "Error of ortlite", "Error of OpenVINO"]]
    for name, pair in errors.items():
        rows.append([name, *(f"{error:.1e}" if math.isfinite(error) else "no match" for error in pair)])
    mean = f"In the geometric mean, ortlite's error is {error_ratio(errors):.2f} of OpenVINO's."
    return f"{report.aligned(rows)}\n\n{mean}"


def misses(results: list[Result], errors: Errors) -> list[str]:
    speeds = {setting: report.mean_lead(group) for setting, group in report.by_setting(results).items()}
    missed = [f"the speed on {name} is {speed:.3f}, under {TARGET}" for name, speed in speeds.items() if speed < TARGET]
    return missed + (["the error is larger than OpenVINO's"] if error_ratio(errors) > 1 else [])


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench bfloat16", description=__doc__)
    arguments = families.parse_arguments(parser)
    if arguments.isa:
        parser.error("only the processor's best instruction set has bfloat16, so there is no --isa")
    families.prepare(arguments)
    results, refusals, version = [], [], ""
    errors: Errors = {}
    for name in arguments.only:
        case = arguments.cache / name
        error = own_error(case, max(arguments.threads))
        for threads in arguments.threads:
            commands = turns.commands_for(RUNTIMES, case, threads)
            commands["ortlite"].append("bf16")
            commands["openvino"].append("--default-precision")
            race = turns.race(commands, arguments.rounds, arguments.seconds)
            if race.refusals:
                refusals.append(f"OpenVINO refuses {name}: {race.refusals['openvino']}")
                break
            version = race.versions["openvino"]
            results.append(result := Result(name, "usual", [], threads, race.rounds))
            print(f"{name}, {result.setting}: {report.times(result, RUNTIMES)} ms, {result.lead:.2f}", file=sys.stderr)
        else:
            errors[name] = error, peer_error(case, max(arguments.threads))
    if not results:
        sys.exit("\n".join(refusals))
    method = (
        f"{turns.processor()}, beside OpenVINO {version} at its default precision, with static shapes and the latency "
        f"hint. The runtimes take turns of {turns.TURN_MS} ms or one run, for at least {arguments.rounds} rounds and "
        f"{arguments.seconds:g} s for each model and number of threads."
    )
    blocks = [textwrap.fill(method, page.WIDTH), *refusals, report.summary(results), error_table(errors)]
    print(*blocks, sep="\n\n")
    if arguments.publish:
        page.publish("bfloat16", *blocks)
    for miss in (missed := misses(results, errors)):
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
