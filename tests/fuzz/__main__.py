"""Run the libFuzzer targets on seeds made from the tests' cases, and on what earlier runs found.

A finding ends the run. Its input is saved under build/fuzz/findings, and the target replays it when given that file.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz import seeds
from tests.python.testing import ROOT

BUILD = ROOT / "build/fuzz"
LEAST_SHARE_OF_OPERATORS = 0.9
MINUTES_TO_REACH_THEM = 5
SANITIZERS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=8",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
}
# The targets detect hangs themselves, by processor time. No allocation may be far beyond their memory limits.
FLAGS = ["-timeout=0", "-report_slow_units=1000000", "-malloc_limit_mb=256", "-len_control=0", "-print_funcs=0"]
# With this many edges, keeping that schedule takes ten times as long as running the inputs.
FLAGS += ["-entropic=0"]


@dataclass
class Target:
    write_seeds: Callable[[Path], None]
    most_bytes: int


TARGETS = {"model": Target(seeds.write_models, 2 * seeds.MOST_BYTES), "npy": Target(seeds.write_arrays, 4096)}


def run_jobs(name: str, minutes: float, jobs: int) -> list[Path] | None:
    """Returns the logs, or nothing after a finding."""
    seed_folder, corpus, findings = BUILD / "seeds" / name, BUILD / "corpus" / name, BUILD / "findings"
    shutil.rmtree(seed_folder, ignore_errors=True)
    for folder in seed_folder, corpus, findings:
        folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        TARGETS[name].write_seeds(seed_folder)
    command = [str(BUILD / f"bin/ortlite_{name}_fuzzer"), *FLAGS, f"-max_len={TARGETS[name].most_bytes}"]
    command += [f"-artifact_prefix={findings}/{name}-", str(corpus), str(seed_folder)]
    environment = os.environ | SANITIZERS | {"ORTLITE_FUZZ_SECONDS": str(60 * minutes / jobs)}
    logs = [BUILD / f"{name}-{job}.log" for job in range(jobs)]
    print(f"{name}: fuzzing for {minutes:g} minutes of processor time; see {logs[0]}", flush=True)
    processes = []
    for log in logs:
        with log.open("w") as output:
            processes.append(subprocess.Popen(command, stderr=output, env=environment))
    failed = [log for log, process in zip(logs, processes, strict=True) if process.wait() != 0]
    for log in failed:
        print(*log.read_text(errors="replace").splitlines()[-60:], sep="\n")
    return None if failed else logs


def fuzz(name: str, minutes: float, jobs: int) -> bool:
    logs = run_jobs(name, minutes, jobs)
    if logs is None:
        return False
    texts = [log.read_text(errors="replace") for log in logs]
    inputs = sum(int(re.findall(r"^#(\d+)\t", text, re.MULTILINE)[-1]) for text in texts)
    print(f"{name}: no finding in at least {inputs} inputs")
    reached = set(re.findall(r"operator reached: (\S+)", "".join(texts)))
    missed = set(re.findall(r"operator missed: (\S+)", "".join(texts))) - reached
    if not reached and not missed:
        return True
    total = len(reached) + len(missed)
    print(
        f"{name}: mutated nodes of {len(reached)} of {total} operators ran; missed: {' '.join(sorted(missed)) or '-'}"
    )
    return minutes < MINUTES_TO_REACH_THEM or len(reached) >= LEAST_SHARE_OF_OPERATORS * total


def main() -> int:
    parser = argparse.ArgumentParser("./dev fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="default: each in turn")
    parser.add_argument("--minutes", type=float, default=20, help="of processor time for each target (default: 20)")
    parser.add_argument("--jobs", type=int, default=1, help="processes that share those minutes (default: 1)")
    arguments = parser.parse_args()
    if not (arguments.minutes > 0 and arguments.jobs > 0):
        parser.error("--minutes and --jobs must be positive")
    names = [arguments.target] if arguments.target else list(TARGETS)
    results = [fuzz(name, arguments.minutes, arguments.jobs) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
