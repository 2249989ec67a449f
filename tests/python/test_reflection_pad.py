"""The worked example of a custom operator, against numpy. check_reflection_pad.py does the same with PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.python.check import Array
from tests.python.command import CommandTest, model_of, untyped
from tests.python.testing import ORTLITE, ROOT

EXAMPLE = ROOT / "examples/reflection_pad"
PLUGIN = str(Path(ORTLITE).resolve().with_name("libreflection_pad.so"))
Nodes = list[onnx.NodeProto]


def widths(rank: int, pads: Sequence[int]) -> list[tuple[int, int]]:
    return [(0, 0)] * (rank - len(pads) // 2) + list(zip(pads[::2], pads[1::2], strict=True))[::-1]


class ReflectionPadNd(OpRun):
    op_domain = "com.example"

    def _run(self, x: Array, pads: Sequence[int]) -> tuple[Array]:
        return (np.pad(x, widths(x.ndim, pads), "symmetric"),)


def constant(name: str, values: Sequence[int]) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(values, np.int64)))


def flips_and_cat(x: str, y: str, pads: Sequence[int]) -> Nodes:
    nodes = []
    for axis, (before, after) in enumerate(widths(5, pads)):
        parts = [f"{y}/{axis}/head", x, f"{y}/{axis}/tail"]
        head = (before - 1, -(2**62)) if before else (0, 0)
        for part, (start, end) in (parts[0], head), (parts[2], (-1, -1 - after)):
            bounds = {f"{part}/start": start, f"{part}/end": end, f"{part}/axis": axis, f"{part}/step": -1}
            nodes += [constant(name, [value]) for name, value in bounds.items()]
            nodes.append(helper.make_node("Slice", [x, *bounds], [part]))
        x = y if axis == 4 else f"{y}/{axis}"
        nodes.append(helper.make_node("Concat", parts, [x], axis=axis))
    return nodes


def reflect(x: str, y: str, pads: Sequence[int]) -> Nodes:
    begins, ends = zip(*widths(5, pads), strict=True)
    return [constant(f"{y}/pads", begins + ends), helper.make_node("Pad", [x, f"{y}/pads"], [y], mode="reflect")]


def one_pad(pads: Sequence[int]) -> onnx.ModelProto:
    model = model_of([helper.make_node("ReflectionPadNd", ["x"], ["y"], "pad", None, "com.example", pads=pads)])
    model.graph.input.extend(untyped("x"))
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    return model


class ReflectionPadTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = onnx.load(EXAMPLE / "custom.onnx")
        self.voxels = np.load(EXAMPLE / "voxels.npy")
        evaluator = ReferenceEvaluator(self.model, new_ops=[ReflectionPadNd])
        self.expected = np.asarray(evaluator.run(None, {"voxels": self.voxels}))[0]

    def error_with(self, replace: Callable[[str, str, Sequence[int]], Nodes]) -> float:
        nodes: Nodes = []
        for node in self.model.graph.node:
            is_pad = node.op_type == "ReflectionPadNd"
            nodes += replace(node.input[0], node.output[0], node.attribute[0].ints) if is_pad else [node]
        model = model_of(nodes, untyped("voxels"), ["y"], self.model.graph.initializer)
        return float(abs(self.output(model, voxels=self.voxels) - self.expected).max())

    def test_the_plugin_runs_the_export(self) -> None:
        for flags in [], ["--no-optimize"]:
            self.run_model(self.model, "--plugin", PLUGIN, "--output-dir=out", *flags, voxels=self.voxels)
            np.testing.assert_allclose(self.saved("y"), self.expected, rtol=0, atol=1e-5)

    def test_the_export_needs_the_plugin(self) -> None:
        self.assertIn("ReflectionPadNd", self.refusal(self.model, voxels=self.voxels))

    def test_flips_and_a_cat_agree(self) -> None:
        self.assertLess(self.error_with(flips_and_cat), 1e-5)

    def test_reflect_is_wrong(self) -> None:
        self.assertGreater(self.error_with(reflect), 0.1)

    def test_pads_like_numpy(self) -> None:
        for shape, pads in ((3,), [3, 2]), ((1, 2), [0, 2, 1, 1]), ((2, 3, 4, 5), [1, 5, 0, 0, 3, 2]), ((0, 2), [1, 1]):
            x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
            self.run_model(one_pad(pads), "--plugin", PLUGIN, "--output-dir=out", x=x)
            self.assert_same(self.saved("y"), np.pad(x, widths(x.ndim, pads), "symmetric"))

    def test_errors_name_the_node(self) -> None:
        for pads, dtype, reason in ([4, 0], "f4", "between 0"), ([1], "f4", "two amounts"), ([1, 1], "i4", "float32"):
            result = self.run_model(one_pad(pads), "--plugin", PLUGIN, status=1, x=np.zeros(3, dtype))
            self.assertRegex(result.stderr, f'"pad".*{reason}')
