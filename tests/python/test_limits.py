"""Models that ask for too much are refused, quickly and in little memory, and endless ones can be stopped."""

import resource
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.python import check
from tests.python.cases import files
from tests.python.cases.kit import count, floats, ints, ones, op
from tests.python.command import CommandTest, model_of, untyped
from tests.python.testing import MODES, ORTLITE

HUGE = 2**40
TRUE = np.array(True)


def cap() -> None:
    """A second of processor time, which no other load on the machine uses up."""
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


def of(*nodes: onnx.NodeProto, opset: int = 21, **constants: Any) -> onnx.ModelProto:
    """A constant is an array, or the shape of an empty tensor of floats."""
    tensors = [
        numpy_helper.from_array(value, name)
        if isinstance(value, np.ndarray)
        else onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=value)
        for name, value in constants.items()
    ]
    return model_of(nodes, initializers=tensors, opset=opset)


def graph(inputs: str, outputs: str, *nodes: onnx.NodeProto) -> onnx.GraphProto:
    return helper.make_graph(nodes, "body", untyped(*inputs.split()), untyped(*outputs.split()))


def nested(depth: int) -> onnx.ModelProto:
    """Built in place, since copying a message parses it, and Python's parser has a limit of its own."""
    model = of(go=TRUE)
    inner = model.graph
    for level in range(depth):
        node = inner.node.add(op_type="If", input=["go"], output=[inner.output[0].name])
        node.attribute.append(helper.make_attribute("else_branch", graph("", "go")))
        inner = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        inner.output.add(name=f"y{level}")
    inner.node.append(op("Not", "go", inner.output[0].name))
    return model


def doubling(levels: int, name: str = "") -> onnx.ModelProto:
    """Functions that each call the next one twice."""
    model = of(op("F0", "x"), x=floats(1))
    for level in range(levels + 1):
        inner = f"F{level + 1}" if level < levels else "Neg"
        nodes = [op(inner, "a", "t", name=name), op(inner, "t", "b", name=name)]
        model.functions.append(helper.make_function("", f"F{level}", ["a"], ["b"], nodes, model.opset_import))
    return model


ENDLESS = of(op("Loop", ",go,go", body=graph("i c s", "c s")), go=TRUE)


class CappedTest(CommandTest):
    def capped(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(Path(ORTLITE).resolve()), "run", *arguments, "--threads=1"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, preexec_fn=cap)

    def assert_refused(self, model: onnx.ModelProto, message: str, *flags: str) -> None:
        for mode, mode_flags in MODES.items():
            with self.subTest(message, mode=mode, operator=model.graph.node[-1].op_type if model.graph.node else ""):
                result = self.capped(self.write("model.onnx", model), *flags, *mode_flags)
                self.assertEqual(result.returncode, 1, result.stderr)
                self.assertIn(message, result.stderr)


class LimitsTest(CappedTest):
    def test_each_refusal_among_the_file_cases(self) -> None:
        files.write(self.folder)
        refused = [case for case in check.find_cases(self.folder) if (case / "refused").exists()]
        self.assertEqual(len(refused), 19)
        for case in refused:
            with self.subTest(case.name):
                result = self.capped(*check.model_arguments(case))
                self.assertEqual(result.returncode, 1, result.stderr)
                self.assertIn((case / "refused").read_text().lower(), result.stderr.replace(case.name, "").lower())

    def test_rank(self) -> None:
        for model in (
            of(op("Size", "z"), op("Reshape", "x,shape", "z"), x=floats(1), shape=ints([1] * 65)),
            of(op("Size", "x"), x=[0] * 65),
            of(op("Size", "z"), op("ConcatFromSequence", "s", "z", axis=0, new_axis=1),
               op("SequenceConstruct", "x", "s"), x=[0] * 64),
        ):  # fmt: skip
            self.assert_refused(model, "65 axes, but the rank limit is 64. Raise it with --rank-limit")
            self.run_model(model, "--rank-limit=65")

    def test_nesting(self) -> None:
        self.assert_same(self.output(nested(32)), ~TRUE)
        self.assert_refused(nested(33), "nesting limit of 32. Raise it with --nesting-limit")
        self.assert_refused(doubling(3), "nesting limit of 3", "--nesting-limit=3")
        self.run_model(nested(256), "--nesting-limit=256")
        self.assert_refused(nested(600), "damaged", "--nesting-limit=256")

    def test_nodes(self) -> None:
        self.assert_refused(doubling(30), "node limit of 1000000. Raise it with --node-limit")
        self.assert_refused(doubling(2), "node limit of 14", "--node-limit=14")
        self.run_model(doubling(2), "--node-limit=15")

    def test_what_counts_as_memory(self) -> None:
        text, image = np.array(["x" * 2**16], object), ones(1, 1, 1, 1)
        wide = op("Expand", "x,shape", "wide")
        rank = 20
        for model in (
            doubling(14, "x" * 2**14),
            of(op("Expand", "x,shape"), x=text, shape=ints([2**15])),
            of(wide, op("StringConcat", "wide,text"), x=np.array([""], object), shape=ints([2**15]), text=text),
            of(op("Loop", "n,,x", body=graph("i c s", "c t", op("StringConcat", "s,s", "t"))), n=ints(60), x=text),
            of(op("Loop", "n,", body=graph("i c", "c x")), n=ints(HUGE), x=[0]),
            of(op("Scan", "x", body=graph("a", "a"), num_scan_inputs=1), x=[HUGE, 0]),
            of(op("Scan", ",x", body=graph("a", "a"), num_scan_inputs=1), x=[HUGE, 0, 1], opset=8),
            of(op("SplitToSequence", "x"), x=[2**20, 0]),
            of(wide, op("Hardmax", "wide"), x=floats([1]), shape=ints([2**28])),
            of(wide, op("MaxPool", "wide", kernel_shape=[1, 1]), x=image, shape=ints([2**28])),
            of(op("Resize", "x,,,sizes"), x=floats([1]), sizes=ints([2**28])),
            of(op("Pad", "x,p", "z"), op("Conv", "z,x"), x=image, p=ints([0] * 7 + [2**28])),
            of(op("GridSample", "x,grid", mode="cubic", padding_mode="border"),
               x=ones(*[1] * (rank + 2)), grid=ones(*[1] * (rank + 1), rank) / 3),
            of(op("RoiAlign", "x,r,i", mode="max", output_height=2**16, sampling_ratio=2**16),
               x=image, r=ones(1, 4), i=ints([0])),
            of(op("ImageDecoder", "x"), x=np.frombuffer(b"P5 2000 2000 255 ", np.uint8)),
        ):  # fmt: skip
            self.assert_refused(model, "more are needed", "--memory-limit=24M")

    def test_the_timeout_stops_an_endless_loop_and_a_long_step(self) -> None:
        align = op("RoiAlign", "x,r,i", sampling_ratio=2**16, output_height=999, output_width=999)
        for model in ENDLESS, of(align, x=ones(1, 1, 9, 9), r=count(1, 4), i=ints([0])):
            self.assertIn("timed out", self.run_model(model, "--timeout=0.1", status=1).stderr)


class MalformedTest(CappedTest):
    """Models that once crashed, hung or computed with undefined behaviour."""

    def test_only_control_flow_takes_a_graph(self) -> None:
        self.assert_refused(of(op("MatMul", "x,", body=graph("", "x")), x=ones(1)), "the operator takes none")

    def test_einsum_needs_each_input(self) -> None:
        self.assert_refused(of(op("Einsum", "x,", equation="i,i"), x=ones(1)), "input 1 of 2 is absent")

    def test_the_first_scan_has_no_axes(self) -> None:
        scan = op("Scan", ",x", body=graph("a", "a"), num_scan_inputs=1, scan_input_axes=[1])
        self.assert_refused(of(scan, x=count(1, 2, 9), opset=8), '"scan_input_axes" is not supported')

    def test_the_other_axes_of_an_empty_tensor(self) -> None:
        self.assert_refused(of(op("Neg", "x"), x=[0, 2**62]), "overflows")
        pool = op("AveragePool", "x", kernel_shape=[1, HUGE], pads=[1, 0, 0, 0])
        self.assert_same(self.output(of(pool, x=[1, 1, 0, HUGE])), floats(0, 1, 1, 1, 1))
