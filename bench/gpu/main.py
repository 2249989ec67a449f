"""Check and time ortlite's CUDA backend on this machine. Writes report.md, report.json and log.txt."""

import argparse
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from bench.gpu import layers, report
from bench.gpu.pack import MARK
from bench.gpu.report import Row
from bench.zoo.networks import NETWORKS, VARIANTS, build_variant
from tests.python import check
from tests.python.cases import faults, field
from tests.python.testing import ON_DEVICE, PRECISIONS, ROOT

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ORTLITE = str(ROOT / "bin/ortlite")
TESTS = str(ROOT / "bin/ortlite_cuda_tests")
SANITIZERS = ["memcheck", "racecheck", "initcheck", "synccheck"]
COMMAND_SECONDS = 120
HUGE_GIB = 42


def side_by_side(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """For what is not timed. Most of that is the second that CUDA takes to start."""
    with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(function, items))


def flags_for(precision: str) -> list[str]:
    return [*ON_DEVICE, "--precision", precision]


class Check:
    """Each of report.PARTS is a method. A failure, a hang or a lack of time is a row's problem, and stops nothing."""

    def __init__(self, arguments: argparse.Namespace, work: Path) -> None:
        self.arguments, self.work = arguments, work
        self.deadline = time.monotonic() + arguments.seconds
        self.runs = ["--runs", "1" if arguments.emulated else "15"]
        self.log = arguments.report / "log.txt"
        self.log.write_text("")

    def time_allowed(self) -> float:
        return round(max(0.0, min(COMMAND_SECONDS, self.deadline - time.monotonic())), 1)

    def run(self, *command: str, logged: bool = False) -> tuple[str, str | None]:
        """The standard output, and the problem."""
        seconds = self.time_allowed()
        if not seconds:
            return "", "no time was left"
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, errors="replace", process_group=0) as child:
            try:
                out, errors = child.communicate(timeout=seconds)
                problem = f"exit {child.returncode}: {errors.strip()[-300:]}" if child.returncode else None
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)  # The sanitizer has a child of its own.
                out, errors = child.communicate()
                problem = f"stopped after {seconds} s"
        if problem or logged:
            text = out + errors
            with self.log.open("a") as log:
                log.write(f"$ {' '.join(command)}\n{text[:200_000]}{text[200_000:][-20_000:]}{problem or ''}\n\n")
        return out, problem

    def query(self, row: Row, command: str, case: Path) -> Any:
        if row["problem"]:
            return None
        words = [*check.model_arguments(case), *flags_for(row["precision"]), *self.runs, "--json"]
        out, row["problem"] = self.run(ORTLITE, command, *words)
        return None if row["problem"] else json.loads(out)

    def checked(self, cases: dict[str, Path]) -> list[Row]:
        def row(setting: tuple[str, str]) -> Row:
            name, precision = setting
            problem = check.fault(ORTLITE, cases[name], flags_for(precision), self.time_allowed())
            return {"name": name, "precision": precision, "problem": problem}

        return side_by_side(row, itertools.product(cases, self.arguments.precisions))

    def run_tests(self, name: str, wrapper: Sequence[str] = (), only: str | None = None) -> Row:
        out, problem = self.run(*wrapper, TESTS, f"--gtest_filter={only or self.arguments.tests}", logged=True)
        failed = sorted(set(re.findall(r"^\[  FAILED  \] (\S+\.\S+)", out, re.MULTILINE)))
        passed, skipped = out.count("[       OK ]"), len(re.findall(r"\[  SKIPPED \] \S+ \(", out))
        summary = [f"{passed} passed, {len(failed)} failed, {skipped} skipped", *re.findall(r"SUMMARY: (.*)", out)]
        if problem or not passed:
            problem = " ".join([problem or "no test ran", *failed, "(see log.txt)"])
        return {"name": name, "summary": "; ".join(summary), "problem": problem}

    def tests(self) -> list[Row]:
        return [self.run_tests("CUDA against the reference kernels")]

    def huge(self) -> list[Row]:
        name = "Past 2^31 elements"
        free = re.match(r"\d+", self.ask_driver("memory.free"))
        if not free or int(free[0]) < HUGE_GIB * 1024:
            return [{"name": name, "problem": None, "skipped": f"needs a GPU with {HUGE_GIB} GiB free"}]
        return [self.run_tests(name, ["env", "ORTLITE_TEST_HUGE=1"], "*Huge*")]

    def cases(self) -> list[Row]:
        field.write(self.work / "cases")
        faults.write(self.work / "cases")
        cases = check.find_cases(self.work / "cases")
        found = side_by_side(
            lambda case: check.fault(ORTLITE, case, field.cuda_flags(case), self.time_allowed()), cases
        )
        problems = [f"\n  {case.name}: {problem}" for case, problem in zip(cases, found, strict=True) if problem]
        summary = f"{len(cases) - len(problems)} of {len(cases)} passed"
        return [{"name": "--device cuda", "summary": summary, "problem": "".join(problems) or None}]

    def zoo(self) -> list[Row]:
        names, variant = self.arguments.networks, "tiny" if self.arguments.emulated else self.arguments.shapes
        cases = dict(zip(names, side_by_side(lambda name: build_variant(name, variant, self.work), names), strict=True))
        rows = self.checked(cases)
        for row in rows:
            if timing := self.query(row, "bench", cases[row["name"]]):
                row |= {"shapes": variant, "ms": timing["median_ms"], "first_run_ms": timing["first_run_ms"]}
            if profile := self.query(row, "profile", cases[row["name"]]):
                row["kernels"] = profile["kernels"]
                row["dearest_steps"] = sorted(profile["steps"], key=lambda step: -step["ms"])[:10]
        return rows

    def layers(self) -> list[Row]:
        emulated = self.arguments.emulated
        places = [n for n, layer in enumerate(layers.LAYERS) if re.search(self.arguments.layers, layer.name)]
        chosen = {
            layer.name: layer for n in places for layer in [layers.LAYERS[n].tiny() if emulated else layers.LAYERS[n]]
        }
        folders = side_by_side(lambda name: layers.write(chosen[name], self.work / "layers" / name), chosen)
        cases = dict(zip(chosen, folders, strict=True))
        rows = self.checked(cases)
        for row in rows:
            row["flops"] = chosen[row["name"]].flops
            if profile := self.query(row, "profile", cases[row["name"]]):
                row["steps"] = [step for step in profile["steps"] if step["kernel"] not in ("upload", "download")]
                row["ms"] = sum(step["ms"] for step in row["steps"])
        words = ["--precisions", *self.arguments.precisions, "--layers", *map(str, places), *self.runs]
        out, problem = self.run(sys.executable, "-BPm", "bench.gpu.peer", *words, *["--emulated"] * emulated)
        peers = {(peer["name"], peer["precision"]): peer for peer in map(json.loads, re.findall(r"(?m)^\{.*\}$", out))}
        rows = [row | peers.get((row["name"], row["precision"]), {}) for row in rows]
        return [*rows, {"name": "PyTorch", "precision": "", "problem": problem}] if problem else rows

    def sanitizer(self) -> list[Row]:
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not program or self.arguments.emulated:
            return [{"name": "all", "problem": None, "skipped": "needs a GPU and compute-sanitizer"}]
        # Tests provoke errors of the API on purpose.
        wrapper = [program, "--error-exitcode=99", "--print-limit=20", "--report-api-errors=no"]
        return side_by_side(lambda tool: self.run_tests(tool, [*wrapper, f"--tool={tool}"]), self.arguments.sanitizers)

    def ask_driver(self, properties: str) -> str:
        """Empty if there is none."""
        if self.arguments.emulated or not shutil.which("nvidia-smi"):
            return ""
        out, problem = self.run("nvidia-smi", f"--query-gpu={properties}", "--format=csv,noheader")
        return "" if problem else "; ".join(out.splitlines())

    def machine(self) -> str:
        if self.arguments.emulated:
            return "The emulator, and PyTorch on the CPU: the times mean nothing"
        return self.ask_driver("name,driver_version,memory.total") or "An unknown GPU, or none"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run", description=__doc__)
    parser.add_argument("report", type=Path, help="a folder")
    lists = {"parts": report.PARTS, "precisions": PRECISIONS, "networks": NETWORKS, "sanitizers": SANITIZERS}
    for name, choices in lists.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices), help="default: all")
    parser.add_argument("--shapes", choices=VARIANTS, default="usual", help="of the networks' inputs")
    parser.add_argument("--layers", type=re.compile, default="", metavar="REGEX", help="matched in a layer's name")
    parser.add_argument("--tests", default="*", metavar="FILTER", help="GoogleTest's, also under the sanitizers")
    parser.add_argument("--seconds", type=float, default=440, help="after which no more is tried (default: 440)")
    parser.add_argument("--emulated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not any(arguments.layers.search(layer.name) for layer in layers.LAYERS):
        parser.error("--layers matches none of:\n  " + "\n  ".join(layer.name for layer in layers.LAYERS))
    return arguments


def main() -> int:
    arguments = parse_arguments()
    arguments.report.mkdir(parents=True, exist_ok=True)
    parts: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as work:
        checker = Check(arguments, Path(work))
        record = {"machine": checker.machine(), "commit": (ROOT / MARK).read_text().strip(), "parts": parts}
        sections = [f"# ortlite {record['commit']} on CUDA\n\n{record['machine']}."]
        print(sections[0])
        for part in arguments.parts:
            start = time.monotonic()
            parts[part] = getattr(checker, part)()
            sections.append(report.section(part, parts[part], time.monotonic() - start))
            print(f"\n{sections[-1]}")
            # After every part, in case the machine is taken away.
            (arguments.report / "report.md").write_text("\n\n".join(sections) + "\n")
            (arguments.report / "report.json").write_text(json.dumps(record, indent=1) + "\n")
    tried = [row for rows in parts.values() for row in rows if "skipped" not in row]
    print()
    return check.summarize(len(tried), sum(bool(row["problem"]) for row in tried))


if __name__ == "__main__":
    sys.exit(main())
