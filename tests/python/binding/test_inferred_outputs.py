"""What get_outputs() says where a model leaves its outputs open."""

import os
import pickle
from typing import Any

import numpy as np
import onnx
import onnxruntime

import ortlite
from tests.python.binding.support import BindingTest, model
from tests.python.contrib.cases import GROUPS, cases_of
from tests.python.random_graphs.peer.case import Case
from tests.python.random_graphs.peer.generate import generate

SEEDS = 150 * int(os.environ.get("ORTLITE_TEST_ROUNDS", 1))
GRAPHS = [
    "(float[N,3] x) => (float[] y) { y = Relu(x) }",
    "(float[N,3] x) => (float[A,B] y) { y = Transpose(x) }",
    "(float[N,3] x, float[N,5] z) => (float[] y) { y = Concat<axis = 1>(x, z) }",
    "(float[N,T,3] x, float[3,7] w) => (float[?,?,width] y) { y = MatMul(x, w) }",
    "(float[N,3,9,9] x, float[4,3,3,3] w) => (float[] y) { y = Conv<strides = [2,2]>(x, w) }",
    "(float[N,3] x) => (int64[] y) { y = Shape(x) }",
    "(float[N,3] x) => (int64[] y) { y = NonZero(x) }",
    "(float[2,3] x) => (float[] y) <int64[1] flat = {-1}> { y = Reshape(x, flat) }",
    "(float[] x) => (float[] y) { y = Neg(x) }",
]


class InferredOutputsTest(BindingTest):
    def test_as_onnxruntime_infers(self) -> None:
        for graph in GRAPHS:
            with self.subTest(graph):
                runtimes: list[Any] = [ortlite, onnxruntime]
                ours, theirs = (runtime.InferenceSession(model(graph)).get_outputs()[0] for runtime in runtimes)
                self.assertEqual((ours.type, ours.shape), (theirs.type, theirs.shape))

    def test_holds_for_every_value_of_random_graphs_in_every_run(self) -> None:
        told = axes = 0
        for seed in range(SEEDS):
            graph, _ = generate(seed)
            case = Case(graph, [name for node in graph.nodes for name in node.output if name in graph.values])
            sizes: dict[str, list[int]] = {}
            for info in case.model.graph.input:
                for axis, declared in enumerate(info.type.tensor_type.shape.dim):
                    runs = sizes[f"{info.name}:{axis}"] = [leaves[info.name].shape[axis] for leaves in case.leaves]
                    declared.dim_param = f"{info.name}:{axis}"
                    if seed % 3 and len(set(runs)) == 1 and runs[0] > 0:
                        declared.dim_value = runs[0]
            session = ortlite.InferenceSession(case.model.SerializeToString())
            for output in session.get_outputs():
                shapes = [array.shape for array in graph.values[output.name]]
                axes += len(shapes[0])
                if not output.shape:
                    continue
                for claim, *real in zip(output.shape, *shapes, strict=True):
                    if claim is not None:
                        told += 1
                        self.assertEqual(sizes.get(claim, [claim] * len(real)), real, f"seed {seed}: {output}")
        self.assertGreater(told, axes / 2)

    def test_holds_for_the_operators_of_com_microsoft(self) -> None:
        for case in (case for group in GROUPS for case in cases_of(group) if not case.error):
            proto, inputs = case.model(constant=True), case.fed(constant=True)
            for info in proto.graph.input:
                for declared in info.type.tensor_type.shape.dim:
                    declared.dim_param = f"is {declared.dim_value}"
            session = ortlite.InferenceSession(proto.SerializeToString())
            for output, result in zip(session.get_outputs(), session.run(None, inputs), strict=True):
                for claim, size in zip(output.shape, result.shape, strict=bool(output.shape)):
                    self.assertIn(claim, (None, size, f"is {size}"), case.op_type)

    def test_only_when_asked(self) -> None:
        asked = []

        def infer(node: Any, inputs: Any) -> Any:
            asked.append(node)
            return [(np.dtype(np.int8), [5])]

        proto = onnx.load_from_string(model("(float[2] x) => (float y) { y = my.Op(x) }"))
        proto.graph.output[0].ClearField("type")
        operator = ortlite.CustomOperator("my", "Op", infer, lambda node, inputs: inputs)
        session = ortlite.InferenceSession(proto.SerializeToString(), operators=[operator])
        self.assertEqual((session.get_outputs()[0].name, len(asked)), ("y", 0))
        expected = ortlite.NodeArg("y", "tensor(int8)", [5])
        self.assertEqual(session.get_outputs(), [expected])
        self.assertEqual(pickle.loads(pickle.dumps(session.get_outputs())), [expected])
        self.assertEqual(len(asked), 1)
