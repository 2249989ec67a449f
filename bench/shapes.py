"""Time ortlite and onnxruntime on inputs whose shape never repeats, and measure ortlite's arenas and resident memory.

MiniLM and distilgpt2 are those that `./dev models` prepares.
"""

import argparse
import contextlib
import random
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from bench.turns import Contender, processor
from bench.zoo.networks import NETWORKS, build_variant
from tests.python.testing import ORTLITE, ZOO

DRIVER = str(Path(ORTLITE).with_name("ortlite_shapes"))
PLAN_NOTE = re.compile(r"planned .*? in ([\d.]+) ms; the arena has (\d+) bytes, and at most (\d+) are in use at once")
MIB = 2**20
RUNS_IN_A_TURN = 8


def tensor(dtype: str, *shape: int) -> str:
    return f"{dtype} {','.join(map(str, shape))} "


def sentences(lengths: range) -> list[str]:
    return [3 * tensor("int64", 1, length) for length in random.Random(0).sample(lengths, len(lengths))]


def tokens() -> list[str]:
    """Each run gets one token, and the cache that the run before gave."""
    first = tensor("int64", 1, 1) + tensor("int64", 1, 5) + 12 * tensor("float32", 1, 12, 4, 64)
    cache = "".join(f"output {index} " for index in range(1, 13))
    return [first, *(tensor("int64", 1, 1) + tensor("int64", 1, total) + cache for total in range(6, 262))]


def images() -> list[str]:
    sizes = [(height, width) for height in range(64, 321) for width in range(64, 321)]
    return [tensor("float32", 1, *size, 3) for size in random.Random(0).sample(sizes, 17)]


@dataclass(frozen=True)
class Workload:
    model: str
    title: str
    runs: Callable[[], list[str]]  # The first packs the weights, and is not timed.


WORKLOADS = {
    "minilm": Workload("minilm", "MiniLM, 5 to 256 tokens", lambda: sentences(range(5, 257))),
    "minilm_short": Workload("minilm", "MiniLM, 5 to 40 tokens", lambda: sentences(range(5, 41))),
    "distilgpt2": Workload("distilgpt2", "distilgpt2, 256 tokens one by one", tokens),
    "animegan": Workload("animegan", "animegan, sides of 64 to 320", images),
}


def take_turn(contender: Contender, runs: Iterable[str]) -> tuple[float, list[tuple[float, int, int]]]:
    """The milliseconds of all runs; and for each new plan, its milliseconds, its arena and that arena's lower bound."""
    answer = contender.ask(" ".join(f"{run};" for run in runs))
    plans = [(float(time), int(arena), int(bound)) for time, arena, bound in PLAN_NOTE.findall(answer)]
    return float(answer.split()[0]), plans


def model_file(name: str, cache: Path) -> Path:
    model = (build_variant(name, "usual", ZOO) if name in NETWORKS else cache / name) / "model.onnx"
    if not model.exists():
        sys.exit(f"{model} is missing; `./dev models --only {name}` makes it")
    return model


def time_workload(workload: Workload, threads: int, cache: Path) -> str:
    settings = [str(model_file(workload.model, cache)), str(threads)]
    first, *runs = workload.runs()
    ours = theirs = planning = 0.0
    with contextlib.ExitStack() as cleanup:
        ortlite = Contender([DRIVER, *settings], cleanup)
        peer = Contender([sys.executable, "-m", "bench.shapes_peer", *settings], cleanup)
        take_turn(ortlite, [first])
        take_turn(peer, [first])
        for start in range(0, len(runs), RUNS_IN_A_TURN):
            turn = runs[start : start + RUNS_IN_A_TURN]
            milliseconds, plans = take_turn(ortlite, turn)
            ours += milliseconds
            planning += sum(plan[0] for plan in plans)
            theirs += take_turn(peer, turn)[0]
    times = " | ".join(f"{total / len(runs):.2f}" for total in (ours, planning, theirs))
    return f"| {workload.title} | {threads} | {times} | {theirs / ours:.2f} |"


def measure_arena(name: str) -> str:
    case = build_variant(name, "usual", ZOO)
    x = np.load(case / "x.npy")
    with contextlib.ExitStack() as cleanup:
        ortlite = Contender([DRIVER, str(case / "model.onnx"), "1"], cleanup)
        plans = take_turn(ortlite, [tensor(x.dtype.name, *x.shape)])[1]
    arena, bound = max(plan[1] for plan in plans), max(plan[2] for plan in plans)
    return f"| {name} | {arena / MIB:.2f} | {bound / MIB:.2f} | {arena / bound:.3f} |"


def small_model() -> onnx.ModelProto:
    """Its last product has a matrix that is cut and scaled anew for each length."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        small (float[batch, 8, length] x) => (float[batch, 8, 8] y) <int64[1] zero = {0}> {
            mixed = Conv <pads = [1, 1]> (x, kernel)
            active = Relu(mixed)
            length = Shape <start = 2> (x)
            rows = Slice(table, zero, length)
            count = Cast <to = 1> (length)
            means = Div(rows, count)
            y = MatMul(active, means)
        }""")
    rng = np.random.default_rng(0)
    for name, shape in {"kernel": (8, 8, 3), "table": (512, 8)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random(shape, np.float32), name))
    return model


def watch_memory() -> str:
    shapes = [(batch, 8, length) for batch in range(1, 21) for length in range(13, 513)]
    random.Random(0).shuffle(shapes)
    resident = []
    with contextlib.ExitStack() as cleanup:
        model = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "small.onnx"
        onnx.save(small_model(), model)
        ortlite = Contender([DRIVER, str(model), "1"], cleanup)
        for start in range(0, len(shapes), 100):
            take_turn(ortlite, (tensor("float32", *shape) for shape in shapes[start : start + 100]))
            status = Path(f"/proc/{ortlite.process.pid}/status").read_text()
            resident.append(int(status.split("VmRSS:")[1].split()[0]) / 1024)
    figures = ", ".join(f"{resident[runs // 100 - 1]:.1f} MiB after {runs:,}" for runs in (1000, 5000, 10000))
    return f"Resident memory over runs of a small model, each at a new shape: {figures}."


def main() -> None:
    parts = [*WORKLOADS, "arenas", "memory"]
    parser = argparse.ArgumentParser("./dev bench shapes", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART", help=", ".join(parts))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/ortlite/models", help="of ./dev models")
    arguments = parser.parse_args()
    if workloads := [workload for name, workload in WORKLOADS.items() if name in arguments.only]:
        print(f"{processor()}. Mean milliseconds of a run; the runtimes take turns of {RUNS_IN_A_TURN} runs.\n")
        print("| Inputs | Threads | ortlite | Of that, planning | onnxruntime | Ratio |\n|---|--:|--:|--:|--:|--:|")
        for workload in workloads:
            for threads in arguments.threads:
                print(time_workload(workload, threads, arguments.cache), flush=True)
        print()
    if "arenas" in arguments.only:
        print("| Network | Arena, MiB | Most in use at once | Ratio |\n|---|--:|--:|--:|")
        print(*map(measure_arena, NETWORKS), "", sep="\n")
    if "memory" in arguments.only:
        print(watch_memory())


if __name__ == "__main__":
    main()
