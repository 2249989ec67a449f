"""The plans of the zoo and of the families as text, so that a change shows what it does to them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.zoo import build
from tests.python.testing import ORTLITE

FOLDER = Path(__file__).parent
ISA = "avx2"  # The one that most machines can plan for.
LONGEST_BLOCK = 120


class MissingIsaError(Exception):
    pass


def folded(lines: Sequence[str]) -> list[str]:
    """Writes a block that repeats back to back once, indented under its count."""
    result: list[str] = []
    start = 0
    while start < len(lines):
        length, count = 1, 1
        for size in range(1, LONGEST_BLOCK):
            block, repeats = lines[start : start + size], 1
            while lines[start + repeats * size : start + (repeats + 1) * size] == block:
                repeats += 1
            if size * (repeats - 1) > length * (count - 1):
                length, count = size, repeats
        block = lines[start : start + length]
        result += block if count == 1 else [f"{count} times:", *(f"  {line}" for line in folded(block))]
        start += length * count
    return result


def plan_text(arguments: Sequence[str | Path]) -> str:
    """One line for each step: its kernel, its output's shape and layout, and the operators that it computes."""
    command = [ORTLITE, "inspect", *arguments, "--plan", "--json", "--isa", ISA]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"ORTLITE_TEST_FIXED_CACHES": "1"})
    found: Any = json.loads(run.stdout) if run.returncode == 0 else {"steps": None, "error": run.stderr}
    if found["steps"] is None:
        raise (MissingIsaError if f"cannot run the {ISA} kernels" in found["error"] else RuntimeError)(found["error"])
    lines = []
    for step in found["steps"]:
        shape = "x".join(map(str, step["output_shape"] or []))
        layout = {"row-major": "", "channels last": "last"}.get(step["layout"], step["layout"])
        operators = step["op_types"]
        if len(operators) > 4:
            operators = [operators[0], f"{len(operators) - 2} more", operators[-1]]
        lines.append(" | ".join([step["kernel"], f"{shape} {layout}".strip(), "+".join(operators)]).rstrip(" |"))
    return "\n".join([f"{len(lines)} steps, arena of {found['arena_bytes']} bytes", *folded(lines), ""])


def zoo_plan(name: str) -> str:
    """At the network's usual shape."""
    model = onnx.load_from_string((build.GRAPHS / f"{name}.graph").read_bytes())
    build.fill_weights(model, np.random.default_rng(0))
    shape = "x".join(map(str, json.loads(model.doc_string)["input"]))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, file := Path(folder) / "model.onnx")
        return plan_text([file, "--dim", f"x={shape}"])
