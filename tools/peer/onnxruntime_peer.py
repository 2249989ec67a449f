"""onnxruntime's side of `ortlite bench --against onnxruntime`, which carries this text and passes it to `python -c`.

The folder holds request.json and the arrays that it names. It gets output_<number>.npy, result.json and version.txt,
and keys_<number>.npy for an output that holds maps.
"""

# ruff: noqa: E402
import sys

# With -c, Python would look for modules in the current folder first.
sys.path[:] = [entry for entry in sys.path if entry]

import io
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

NOT_INSTALLED = 3

# On Windows they would take the code page, and end lines in two characters.
for stream in sys.stdout, sys.stderr:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")

try:
    import numpy as np
    import onnxruntime
except ImportError as error:
    print(error)
    sys.exit(NOT_INSTALLED)

Figures = dict[str, float]


def load_value(folder: Path, file: str | list[str]) -> Any:
    if isinstance(file, str):
        array = np.load(folder / file)
        return array.astype(object) if array.dtype.kind == "U" else array
    keys, values = (np.load(folder / part) for part in file)
    maps = [dict(zip(keys.tolist(), row, strict=True)) for row in np.atleast_2d(values).tolist()]
    return maps[0] if values.ndim == 1 else maps


def load(folder: Path, files: dict[str, Any]) -> dict[str, Any]:
    return {name: load_value(folder, file) for name, file in files.items()}


def save(folder: Path, index: int, output: Any, declared: str) -> None:
    """A dict's numbers have lost their type, which `declared` tells."""
    maps = output if isinstance(output, list) else [output]
    if maps and isinstance(maps[0], dict):
        keys = list(maps[0])
        np.save(folder / f"keys_{index}.npy", np.array(keys, np.int64 if "map(int64" in declared else str))
        rows = np.array([[each[key] for key in keys] for each in maps], np.float32 if "(float)" in declared else None)
        output = rows if isinstance(output, list) else rows[0]
    if isinstance(output, np.ndarray):
        np.save(folder / f"output_{index}.npy", output.astype(str) if output.dtype == object else output)


class Generator:
    """The counterpart of tools/decoding/generator.h. `generation` is what SaveGeneration has written."""

    def __init__(self, session: Any, generation: dict[str, Any], folder: Path, bind: bool, device: str = "cpu") -> None:
        self.session, self.caches, self.names = session, generation["caches"], generation["results"]
        self.steps = [load(folder, step) for step in generation["steps"]]
        self.fixed = load(folder, generation["fixed"])
        self.first = load(folder, {cache["past"]: cache["first"] for cache in self.caches})
        self.pasts: dict[str, Any] = {}
        self.results: list[Any] = []
        self.binding = session.io_binding() if bind else None
        if self.binding is None:
            return
        self.buffers = [
            onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(**cache["last"]), device) for cache in self.caches
        ]
        for cache, buffer in zip(self.caches, self.buffers, strict=True):
            self.binding.bind_ortvalue_input(cache["past"], buffer)
            self.binding.bind_ortvalue_output(cache["present"], buffer)
        for name, array in self.fixed.items():
            self.binding.bind_cpu_input(name, array)
        self.prompt_results = [np.zeros(**type) for type in generation["prompt_results"]]
        self.token_results = [np.zeros(**type) for type in generation["token_results"]]

    def run(self, step: int) -> float:
        """Steps come in their order, and step 0 starts anew. Returns the milliseconds that it took."""
        start = time.perf_counter()
        if self.binding is None:
            self.run_unbound(step)
        else:
            self.run_bound(self.binding, step)
        return (time.perf_counter() - start) * 1e3

    def run_bound(self, binding: Any, step: int) -> None:
        for name, array in self.steps[step].items():
            binding.bind_cpu_input(name, array)
        if step < 2:
            self.results = self.token_results if step else self.prompt_results
            for name, array in zip(self.names, self.results, strict=True):
                binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        self.session.run_with_iobinding(binding)

    def run_unbound(self, step: int) -> None:
        if step == 0:
            self.pasts = dict(self.first)
        self.results = []
        names = [cache["present"] for cache in self.caches] + self.names
        outputs = self.session.run(names, self.steps[step] | self.fixed | self.pasts)
        for index, cache in enumerate(self.caches):
            if step == 0 or not cache["set_once"]:
                self.pasts[cache["past"]] = outputs[index]
        self.results = outputs[len(self.caches) :]


def repeat(request: dict[str, Any], clients: list[Callable[[], object]]) -> Figures:
    """Calls each client from a thread of its own, as often as the request asks."""
    start = time.perf_counter()

    def keep_running(run: Callable[[], object]) -> int:
        runs, end = 0, start + request["seconds"]
        while not runs or (runs < request["runs"] if request["runs"] else time.perf_counter() < end):
            run()
            runs += 1
        return runs

    with ThreadPoolExecutor(len(clients)) as pool:
        others = pool.map(keep_running, clients[1:])
        runs = keep_running(clients[0]) + sum(others)
    return {"runs": runs, "runs_per_second": runs / (time.perf_counter() - start)}


def summary(times: list[float]) -> Figures:
    shares = {"min_ms": 0, "median_ms": 0.5, "p90_ms": 0.9, "p99_ms": 0.99}
    return {key: float(np.quantile(times, share)) for key, share in shares.items()}


def time_runs(sessions: list[Any], request: dict[str, Any], folder: Path) -> tuple[Figures, list[Any]]:
    inputs = load(folder, request["inputs"])
    times: list[float] = []

    def run(session: Any) -> Any:
        start = time.perf_counter()
        outputs = session.run(None, inputs)
        times.append((time.perf_counter() - start) * 1e3)
        return outputs

    outputs = [run(session) for session in sessions]
    figures = repeat(request, [partial(run, session) for session in sessions])
    return {"first_run_ms": times[0], **figures, **summary(times[len(sessions) :])}, outputs[0]


def time_generations(sessions: list[Any], request: dict[str, Any], folder: Path) -> tuple[Figures, list[Any]]:
    generation, device = request["generation"], "cuda" if request["cuda"] else "cpu"
    generators = [Generator(session, generation, folder, request["bind"], device) for session in sessions]
    rounds: list[list[float]] = []

    def run(generator: Generator) -> None:
        rounds.append([generator.run(step) for step in range(len(generator.steps))])

    warm_ups = [[each.run(step) for step in range(1 + generation["has_prompt"])] for each in generators]
    figures = {"first_run_ms": warm_ups[0][0], **repeat(request, [partial(run, each) for each in generators])}
    if generation["has_prompt"]:
        figures["prompt_ms"] = float(np.median([times.pop(0) for times in rounds]))
    return figures | summary([token for times in rounds for token in times]), generators[0].results


def main(folder: Path, model: str) -> None:
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    provider = "CUDAExecutionProvider" if request["cuda"] else "CPUExecutionProvider"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = request["threads"]
    options.log_severity_level = 4

    start = time.perf_counter()
    settings = {"use_tf32": int(request["tf32"]), "device_id": request["device_id"]} if request["cuda"] else {}
    session = onnxruntime.InferenceSession(model, options, providers=[(provider, settings)])
    load_ms = (time.perf_counter() - start) * 1e3
    if provider not in session.get_providers():
        sys.exit(f"this onnxruntime has no working {provider}")

    # Callers share a session best, unless it has helper threads: they would share those too.
    sessions = [session]
    while len(sessions) < request["concurrency"]:
        alone = request["threads"] == 1
        sessions.append(session if alone else onnxruntime.InferenceSession(model, options, [(provider, settings)]))

    figures, outputs = (time_generations if "generation" in request else time_runs)(sessions, request, folder)
    for index, output in enumerate(outputs):
        save(folder, index, output, session.get_outputs()[index].type)
    (folder / "result.json").write_text(json.dumps({"load_ms": load_ms, **figures}))
    (folder / "version.txt").write_text(onnxruntime.__version__)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2])
    except Exception as error:
        sys.exit(str(error).strip())
