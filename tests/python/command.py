"""A base for tests that build a small model and pass it to the command."""

import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tests.python.check import Array
from tests.python.testing import ORTLITE

Result = subprocess.CompletedProcess[str]


def untyped(*names: str) -> list[onnx.ValueInfoProto]:
    return [onnx.ValueInfoProto(name=name) for name in names]


def model_of(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto] = (),
    outputs: Sequence[str] = ("y",),
    initializers: Sequence[onnx.TensorProto] = (),
    opset: int = 21,
) -> onnx.ModelProto:
    graph = helper.make_graph(nodes, "test", inputs, untyped(*outputs), initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


class CommandTest(unittest.TestCase):
    """The command runs in `folder`, which is new for each test."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, content: Any) -> str:
        """Saves bytes, an array or a protobuf message."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            if isinstance(content, np.ndarray):
                np.save(file, content)
            else:
                file.write(content if isinstance(content, bytes) else content.SerializeToString())
        return name

    def ortlite(self, *arguments: str, status: int = 0) -> Result:
        """Whatever the command prints must be UTF-8."""
        command = [str(Path(ORTLITE).resolve()), *arguments]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8", timeout=120)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def run_model(self, model: onnx.ModelProto | bytes, *flags: str, status: int = 0, **inputs: Any) -> Result:
        given = [f"--input={name}={self.write(f'{name}.in', content)}" for name, content in inputs.items()]
        return self.ortlite("run", self.write("model.onnx", model), *given, *flags, status=status)

    def output(self, model: onnx.ModelProto, **inputs: Any) -> Array:
        self.run_model(model, "--output-dir=out", status=0, **inputs)
        return self.saved("y")

    def saved(self, name: str) -> Array:
        array: Array = np.load(self.folder / "out" / f"{name}.npy")
        return array

    def refusal(self, model: onnx.ModelProto | bytes, **inputs: Any) -> str:
        result = self.run_model(model, status=1, **inputs)
        self.assertEqual(result.stdout, "")
        return result.stderr

    def assert_same(self, got: Array, expected: Array) -> None:
        np.testing.assert_array_equal(got, expected, strict=True)
