"""The claims of docs/custom-operators.md, against PyTorch: `./dev reflection-pad`."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch

from examples.reflection_pad import export
from tests.python.check import Array
from tests.python.command import CommandTest
from tests.python.test_reflection_pad import EXAMPLE, PLUGIN


def in_pytorch(pad: Callable[[torch.Tensor, export.Pads], torch.Tensor], voxels: torch.Tensor) -> Array:
    result: Array = export.Network(pad)(voxels).detach().numpy()
    return result


class PyTorchTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore"))
        self.path = self.folder / "model.onnx"
        # Not the input that is traced, so that a model which only remembers that one fails.
        self.voxels = export.sample(1)
        self.expected = in_pytorch(export.ReflectionPadNd.apply, self.voxels)

    def assert_agrees(self, model: Path, *flags: str) -> None:
        self.ortlite("run", str(model), "--input", self.write("x.npy", self.voxels.numpy()), "--output-dir=out", *flags)
        print(f"largest difference from PyTorch: {abs(self.saved('y') - self.expected).max():.1e}")
        np.testing.assert_allclose(self.saved("y"), self.expected, rtol=0, atol=1e-5)

    def export_with_the_older_exporter(self, inlining: bool) -> None:
        network = export.Network(export.ReflectionPadNd.apply)
        torch.onnx.export(network, (export.sample(0),), self.path, dynamo=False, autograd_inlining=inlining)

    def test_the_function_is_numpys_symmetric(self) -> None:
        padded = export.ReflectionPadNd.apply(self.voxels, (2, 1, 5, 0, 0, 3)).numpy()
        self.assert_same(padded, np.pad(self.voxels.numpy(), [(0, 0), (0, 0), (0, 3), (5, 0), (2, 1)], "symmetric"))

    def test_the_older_exporter_stops(self) -> None:
        with self.assertRaisesRegex(RuntimeError, "Couldn't export Python operator ReflectionPadNd"):
            self.export_with_the_older_exporter(inlining=False)

    def test_the_older_exporter_stops_when_it_inlines_too(self) -> None:
        with self.assertRaisesRegex(IndexError, "was not in the map"):
            self.export_with_the_older_exporter(inlining=True)

    def test_reflect_is_wrong(self) -> None:
        reflected = in_pytorch(lambda x, pads: torch.nn.functional.pad(x, pads, "reflect"), self.voxels)
        print(f"reflect is off by {abs(reflected - self.expected).max():.2f} of {abs(self.expected).max():.2f}")
        self.assertGreater(abs(reflected - self.expected).max(), 0.1)

    def test_flips_and_cat(self) -> None:
        export.export_standard(export.sample(0), self.path)
        self.assertEqual(
            {node.op_type for node in onnx.load(self.path).graph.node}, {"Slice", "Concat", "Conv", "Relu"}
        )
        self.assert_agrees(self.path)

    def test_custom_operator(self) -> None:
        export.export_custom(export.sample(0), self.path)
        self.assert_agrees(self.path, "--plugin", PLUGIN)

    def test_the_stored_export(self) -> None:
        self.assert_agrees(EXAMPLE / "custom.onnx", "--plugin", PLUGIN)
