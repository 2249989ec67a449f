"""Custom operators written in Python, and from plug-ins."""

import gc
import pickle
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

import ortlite
from ortlite import CustomOperator, TensorType
from tests.python import test_drop_in
from tests.python.binding.support import NEGATE, BindingTest, X, model, parse, run
from tests.python.testing import ORTLITE

ONE_NODE = model("(float[N,2] x) => (float[N,2] y) { y = my.Op(x) }")


def like_input(node: Any, inputs: Any) -> Any:
    return [inputs[0]]


def negated(node: Any, inputs: Any) -> Any:
    return [-inputs[0]]


def operators(compute: Any = negated, infer: Any = like_input) -> list[CustomOperator]:
    return [CustomOperator("my", "Op", infer, compute)]


class OperatorTest(BindingTest):
    def test_sees_the_node_and_the_inputs(self) -> None:
        source = model("""(float[2,2] x, int64 n) => (float[] y, string[] z) {
            y, z = my.Op<i = 1, f = 0.5, s = "é", is = [1, 2], fs = [1.5], ss = ["a"], t = int32[1] {7}>(x, , n) }""")
        seen: list[Any] = []

        def infer(node: ortlite.CustomNode, inputs: list[Any]) -> Any:
            seen.append((node, inputs))
            return [TensorType(inputs[0].dtype, (inputs[2], 2, 2)), (str, [1])]

        def compute(node: ortlite.CustomNode, inputs: list[Any]) -> Any:
            return [np.broadcast_to(inputs[0].T, (inputs[2], 2, 2)), [node.attributes["s"]]]

        session = ortlite.InferenceSession(source, operators=[CustomOperator("my", "Op", infer, compute, [2])])
        for count in (3, 1):
            expected = [np.stack([X.T] * count), np.array(["é"], object)]
            self.assert_same(session.run(None, {"x": X, "n": count}), expected)
        node, inputs = seen[0]
        self.assert_same(node.attributes.pop("t"), np.array([7], np.int32))
        attributes = {"i": 1, "f": 0.5, "s": "é", "is": [1, 2], "fs": [1.5], "ss": ["a"]}
        self.assertEqual(node, ortlite.CustomNode(opset=3, output_count=2, attributes=attributes))
        self.assertEqual(inputs, [TensorType(np.dtype(np.float32), (2, 2)), None, 3])

    def test_may_keep_and_change_its_inputs(self) -> None:
        kept = []

        def compute(node: Any, inputs: Any) -> Any:
            inputs[0] += 1
            kept.append(inputs[0])
            return inputs

        session, x = ortlite.InferenceSession(ONE_NODE, operators=operators(compute)), X.copy()
        for _ in range(2):
            session.run(None, {"x": x})
        del session
        self.assert_same([x, *kept], [X, X + 1, X + 1])

    def test_an_exception_is_the_cause_of_one_that_names_the_node(self) -> None:
        def fail(node: Any, inputs: Any) -> Any:
            raise KeyError("lost")

        for broken in (operators(compute=fail), operators(infer=fail)):
            with self.assertRaisesRegex(ortlite.Fail, r"\(Op\).*KeyError: 'lost'") as caught:
                run(ONE_NODE, X, operators=broken)
            self.assertIsInstance(caught.exception.__cause__, KeyError)

    def test_an_interrupt_passes_unchanged(self) -> None:
        def interrupt(node: Any, inputs: Any) -> Any:
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            run(ONE_NODE, X, operators=operators(interrupt))

    def test_wrong_results_are_refused(self) -> None:
        wrong = {
            "must return a list": operators(lambda node, inputs: inputs[0]),
            "returned 2 outputs": operators(lambda node, inputs: inputs * 2),
            r"float64\[2, 2\] as output 0": operators(lambda node, inputs: [X.astype(float)]),
            r"float32\[2\] as output 0": operators(lambda node, inputs: [X[0]]),
            "infer must return a list": operators(infer=lambda node, inputs: inputs[0]),
            "describes 0": operators(infer=lambda node, inputs: []),
            "output 0 wrongly": operators(infer=lambda node, inputs: [(np.float32, [-1])]),
        }
        for message, broken in wrong.items():
            with self.subTest(message), self.assertRaisesRegex(ortlite.Fail, message):
                run(ONE_NODE, X, operators=broken)

    def test_runs_another_session_from_many_threads(self) -> None:
        inner = ortlite.InferenceSession(NEGATE)
        nested = operators(lambda node, inputs: inner.run(None, {"x": inputs[0]}))
        session = ortlite.InferenceSession(ONE_NODE, operators=nested)
        inputs = [np.full((rows % 20 + 1, 2), rows, np.float32) for rows in range(200)]
        with ThreadPoolExecutor(8) as pool:
            self.assert_same(list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs)), [-x for x in inputs])

    def test_is_pickled_with_its_session(self) -> None:
        session = pickle.loads(pickle.dumps(ortlite.InferenceSession(ONE_NODE, operators=operators())))
        self.assert_same(session.run(None, {"x": X})[0], -X)

    def test_a_cycle_through_an_operator_is_collected(self) -> None:
        class Owner:
            def __init__(self) -> None:
                self.session = ortlite.InferenceSession(ONE_NODE, operators=operators(lambda *_: [self]))

        alive = weakref.ref(Owner())
        gc.collect()
        self.assertIsNone(alive())

    def test_a_plug_in_serves_its_session_and_copies_of_it(self) -> None:
        source = parse("(float[2,2] x) => (float[] y) { y = com.example.ReflectionPadNd<pads = [1, 2]>(x) }")
        source.opset_import.add(domain="com.example", version=1)
        options = ortlite.SessionOptions()
        with chdir(Path(ORTLITE).parent):
            options.register_custom_ops_library("libreflection_pad.so")
        session = pickle.loads(pickle.dumps(ortlite.InferenceSession(source.SerializeToString(), options)))
        self.assert_same(session.run(None, {"x": X})[0], np.pad(X, [(0, 0), (1, 2)], "symmetric"))
        with self.assertRaisesRegex(ortlite.NotImplemented, "ReflectionPadNd"):
            ortlite.InferenceSession(source.SerializeToString())

    @unittest.skipUnless(test_drop_in.OPERATORS.exists(), test_drop_in.NO_HEADER)
    def test_a_library_for_onnxruntime(self) -> None:
        options = ortlite.SessionOptions()
        options.register_custom_ops_library(test_drop_in.OPERATORS)
        session = pickle.loads(pickle.dumps(ortlite.InferenceSession(test_drop_in.pair().SerializeToString(), options)))
        self.assert_same(session.run(None, {"x": X[0]})[0], np.tile(X[0], 2))
        with self.assertRaisesRegex(ortlite.Fail, "input 0 is int64, but the operator takes float32"):
            session.run(None, {"x": np.array([1])})

    def test_a_library_that_is_no_plug_in_is_refused(self) -> None:
        with self.assertRaisesRegex(ortlite.Fail, "no plug-in of ortlite"):
            ortlite.SessionOptions().register_custom_ops_library(ortlite._native.__file__)
