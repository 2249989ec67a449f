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

import numpy as np

from bench import cores
from bench.gpu import layers, networks, report, targets
from bench.gpu.layers import LAYERS, Layer
from bench.gpu.pack import MARK
from bench.gpu.report import Row
from bench.zoo.build import build
from bench.zoo.networks import NETWORKS
from tests.python import check
from tests.python.cases import faults, field
from tests.python.testing import ON_DEVICE, PRECISIONS, ROOT

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ORTLITE = str(ROOT / "bin/ortlite")
TESTS = str(ROOT / "bin/ortlite_cuda_tests")
SANITIZERS = ["memcheck", "racecheck", "initcheck", "synccheck"]
HUGE_GIB = 42
NO_TIME = "no time was left"

# The most telling first. Each gets this weight in the time that is left, so a hang in one leaves time for the others.
PARTS = {
    "tests": 80,
    "pytorch": 20,
    "host": 15,
    "decoding": 50,
    "huge": 60,
    "sanitizer": 90,
    "bf16x3": 50,
    "layers": 130,
    "zoo": 140,
    "cases": 15,
    "cores": 90,
}


def side_by_side(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """For what is not timed. Most of that is the second that CUDA takes to start."""
    with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(function, items))


def flags_for(precision: str) -> list[str]:
    return [*ON_DEVICE, "--precision", precision]


def rows_in(output: str) -> list[Row]:
    return [json.loads(line) for line in re.findall(r"(?m)^\{.*\}$", output)]


class Check:
    """Each of PARTS is a method. A failure, a hang or a lack of time is a row's problem, and stops nothing."""

    def __init__(self, arguments: argparse.Namespace, work: Path, deadline: float) -> None:
        self.arguments, self.work, self.deadline = arguments, work, deadline
        self.runs = ["--runs", "1" if arguments.emulated else "15"]
        self.log = arguments.report / "log.txt"
        self.log.write_text("")

    def time_allowed(self) -> float:
        return round(max(0.0, self.deadline - time.monotonic()), 1)

    def run(self, *command: str, logged: bool = False) -> tuple[str, str | None]:
        """The standard output, and the problem."""
        seconds = self.time_allowed()
        if not seconds:
            return "", NO_TIME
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

    def query(self, row: Row, command: str, case: Path, wrapper: Sequence[str] = ()) -> Any:
        if row["problem"]:
            return None
        words = [*check.model_arguments(case), *flags_for(row["precision"]), *self.runs, "--json"]
        out, row["problem"] = self.run(*wrapper, ORTLITE, command, *words)
        return None if row["problem"] else json.loads(out)

    def time_on_device(self, row: Row, case: Path, wrapper: Sequence[str] = ()) -> Row:
        profile = self.query(row, "profile", case, wrapper)
        steps = [step for step in profile["steps"] if step["kernel"] not in ("upload", "download")] if profile else []
        return {"steps": steps, "ms": sum(step["ms"] for step in steps)} if steps else {}

    def checked(self, cases: dict[str, Path], precision: str) -> list[Row]:
        def row(name: str) -> Row:
            seconds = self.time_allowed()
            problem = check.fault(ORTLITE, cases[name], flags_for(precision), seconds) if seconds else NO_TIME
            return {"name": name, "precision": precision, "problem": problem}

        return side_by_side(row, cases)

    def run_peer(self, *words: str) -> tuple[str, str | None]:
        emulated = ["--emulated"] * self.arguments.emulated
        return self.run(sys.executable, "-BPm", "bench.gpu.peer", *words, *self.runs, *emulated)

    def add_peer(self, rows: list[Row], *words: str) -> None:
        """The rows have one precision."""
        out, problem = self.run_peer("--precision", rows[0]["precision"], *words)
        peers = {peer["name"]: peer for peer in rows_in(out)}
        for row in rows:
            row |= peers.get(row["name"], {"peer_problem": problem})
            if "peer_ms" not in row:
                row["problem"] = row["problem"] or f"PyTorch: {row['peer_problem']}"

    def chosen_layers(self, among: Sequence[Layer]) -> dict[int, Layer]:
        """By their place in the list."""
        chosen = [layer for layer in among if self.arguments.layers.search(layer.name)]
        return {LAYERS.index(layer): layer.tiny() if self.arguments.emulated else layer for layer in chosen}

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

    def run_program(self, name: str) -> list[Row]:
        emulated = ["--emulated"] * self.arguments.emulated
        out, problem = self.run(sys.executable, "-BPm", "bench.gpu.programs", name, *emulated, logged=True)
        return rows_in(out) + ([{"name": "The program", "problem": problem}] if problem else [])

    def pytorch(self) -> list[Row]:
        return self.run_program("pytorch")

    def host(self) -> list[Row]:
        return [targets.judge_host_time(row, self.arguments.emulated) for row in self.run_program("host")]

    def decoding(self) -> list[Row]:
        return [targets.judge_decoding(row) for row in self.run_program("decoding")]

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
        """One precision after another, so that those for which the time suffices are whole."""
        inputs = {
            networks.title(name, shape): (name, batch, shape)
            for batch, name in itertools.product(networks.BATCHES, self.arguments.networks)
            for shape in [networks.input_shape(name, batch, self.arguments.emulated)]
        }
        folders = side_by_side(lambda each: build(each[0], self.work / each[1], each[2]), inputs.values())
        cases = dict(zip(inputs, folders, strict=True))
        found = []
        for precision in self.arguments.precisions:
            rows = [row | {"batch": inputs[row["name"]][1]} for row in self.checked(cases, precision)]
            found += rows
            if precision == "bf16":
                continue
            for row in rows:
                case = cases[row["name"]]
                if timing := self.query(row, "bench", case):
                    row |= {"ms": timing["median_ms"], "first_run_ms": timing["first_run_ms"]}
                if precision == "fp16" and (profile := self.query(row, "profile", case)):
                    row["kernels"] = profile["kernels"]
                    row["dearest_steps"] = sorted(profile["steps"], key=lambda step: -step["ms"])[:10]
            self.add_peer(rows, "--networks", *self.arguments.networks)
        return found

    def layers(self) -> list[Row]:
        chosen, precisions = self.chosen_layers(LAYERS), self.arguments.precisions
        folder = self.work / "layers"
        cases = side_by_side(lambda place: layers.write_cases(chosen[place], precisions, folder / str(place)), chosen)
        found = []
        for precision in precisions:
            by_name = {layer.name: each[precision] for layer, each in zip(chosen.values(), cases, strict=True)}
            rows = self.checked(by_name, precision)
            for row in rows:
                layer = next(layer for layer in chosen.values() if layer.name == row["name"])
                row |= {"flops": layer.flops, "mode": layer.mode} | self.time_on_device(row, by_name[layer.name])
            self.add_peer(rows, "--layers", *map(str, chosen))
            found += rows
        return found

    def cores(self) -> list[Row]:
        """Such a machine has many cores too."""

        def bench(words: list[str]) -> Row:
            out, problem = self.run(ORTLITE, "bench", *words)
            if problem:
                raise ChildProcessError(problem)
            figures: Row = json.loads(out)
            return figures

        rows: list[Row] = []
        for name in self.arguments.networks:
            case = build(name, self.work / "cores", networks.input_shape(name, "single", self.arguments.emulated))
            try:
                for title, figures in cores.measure(bench, case, 0 if self.arguments.emulated else 0.15):
                    rows.append({"name": f"{name}, {title}", "problem": None, **figures})
            except ChildProcessError as error:
                rows.append({"name": name, "problem": str(error)})
        return rows

    def bf16x3(self) -> list[Row]:
        chosen, folder = self.chosen_layers(layers.BF16X3_LAYERS), self.work / "bf16x3"
        folder.mkdir()
        _, problem = self.run_peer("--exact", str(folder), "--layers", *map(str, chosen)) if chosen else ("", None)
        rows = []
        for place, layer in chosen.items():
            row: Row = {"name": layer.name, "precision": "fp32", "problem": problem and f"PyTorch: {problem}"}
            rows.append(row)
            case = layers.write(layer, "fp32", folder / str(place))
            for way, setting in {"fma": 0, "bf16x3": 1}.items():
                wrapper, out = ["env", f"ORTLITE_CUDA_BF16X3={setting}"], case / way
                timing = self.time_on_device(row, case, wrapper)
                if not row["problem"]:
                    words = [*check.model_arguments(case), *flags_for("fp32"), "--output-dir", str(out)]
                    _, row["problem"] = self.run(*wrapper, ORTLITE, "run", *words)
                if row["problem"]:
                    break
                if any("bf16x3" in step["kernel"] for step in timing["steps"]) != bool(setting):
                    row["problem"] = f"{wrapper[1]} ran {', '.join(step['kernel'] for step in timing['steps'])}"
                exact = np.load(folder / f"{place}.npy")
                errors = np.abs(np.load(out / "y.npy") - exact) / exact.std()
                row[way] = timing | {"typical": float(np.sqrt(np.mean(errors**2))), "largest": float(errors.max())}
        return rows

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
    precisions = sorted(PRECISIONS, key=["fp16", "fp32", "tf32", "bf16"].index)
    lists = {"parts": PARTS, "precisions": precisions, "networks": NETWORKS, "sanitizers": SANITIZERS}
    for name, choices in lists.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices), help="default: all")
    parser.add_argument("--layers", type=re.compile, default="", metavar="REGEX", help="matched in a layer's name")
    parser.add_argument("--tests", default="*", metavar="FILTER", help="GoogleTest's, also under the sanitizers")
    parser.add_argument("--seconds", type=float, default=570, help="after which no more is tried (default: 570)")
    parser.add_argument("--emulated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not any(arguments.layers.search(layer.name) for layer in LAYERS):
        parser.error("--layers matches none of:\n  " + "\n  ".join(layer.name for layer in LAYERS))
    return arguments


def main() -> int:
    arguments = parse_arguments()
    arguments.report.mkdir(parents=True, exist_ok=True)
    end = time.monotonic() + arguments.seconds
    parts: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as work:
        checker = Check(arguments, Path(work), end)
        record = {"machine": checker.machine(), "commit": (ROOT / MARK).read_text().strip(), "parts": parts}
        sections: list[str] = []

        def add(section: str) -> None:
            """At once, in case the machine is taken away."""
            sections.append(section)
            print(f"{section}\n")
            (arguments.report / "report.md").write_text("\n\n".join(sections) + "\n")
            (arguments.report / "report.json").write_text(json.dumps(record, indent=1) + "\n")

        add(f"# ortlite {record['commit']} on CUDA\n\n{record['machine']}.")
        for index, part in enumerate(arguments.parts):
            start = time.monotonic()
            share = PARTS[part] / sum(PARTS[later] for later in arguments.parts[index:])
            checker.deadline = start + share * (end - start)
            parts[part] = getattr(checker, part)()
            add(report.section(part, parts[part], time.monotonic() - start))
            if part == "bf16x3" and not arguments.emulated:
                add(targets.bf16x3_verdict(parts[part]))
        if verdicts := list(targets.verdicts(parts, arguments.emulated)):
            parts["targets"] = verdicts
            add(report.section("targets", verdicts))
    tried = [row for rows in parts.values() for row in rows if "skipped" not in row]
    return check.summarize(len(tried), sum(bool(row["problem"]) for row in tried))


if __name__ == "__main__":
    sys.exit(main())
