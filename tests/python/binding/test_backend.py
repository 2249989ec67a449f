"""ortlite.backend under onnx's own runner. test_suite.py runs all cases through the command; these carry each kind of
value across the binding."""

import unittest
import warnings

import numpy as np
import onnx.backend.test
from onnx import helper

import ortlite.backend
from tests.python import suite
from tests.python.binding.support import NEGATE, BindingTest, X

CASES = r"^test_(\w*_pad|pad\w*|cast_\w*|sequence_insert\w*|optional\w*|identity\w*|string\w*|loop1\w*|if\w*)_cpu$"


class BackendTest(BindingTest):
    def test_onnxs_runner(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            runner = onnx.backend.test.BackendTest(ortlite.backend, __name__)  # type: ignore[arg-type]
        result = unittest.TestResult()
        # The runner cannot compare a sequence of scalars, whichever backend gives it: it takes the len() of each.
        runner.include(CASES).exclude("|".join(["loop16_seq_none", *suite.OUT_OF_RANGE])).test_suite.run(result)
        self.assertEqual([f"{test}: {text}" for test, text in result.errors + result.failures], [])
        self.assertGreater(result.testsRun - len(result.skipped), 90)

    def test_the_case_that_the_runner_cannot_compare(self) -> None:
        (case,) = (case for case in suite.default_domain_cases() if case.name == "test_loop16_seq_none")
        self.assert_same(list(ortlite.backend.run(case.model, case.inputs)), list(case.outputs.values()))

    def test_inputs_in_order_by_name_or_alone(self) -> None:
        prepared = ortlite.backend.prepare(NEGATE)
        for inputs in ([X], {"x": X}, X):
            self.assert_same(prepared.run(inputs)["y"], -X)  # type: ignore[call-overload]
        with self.assertRaisesRegex(ortlite.InvalidArgument, "2 inputs"):
            prepared.run([X, X])

    def test_run_node(self) -> None:
        clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
        self.assert_same(list(ortlite.backend.run_node(clip, [X, np.float32(2)])), [np.minimum(X, 2)])
        join = helper.make_node("ConcatFromSequence", ["x"], ["y"], axis=0)
        self.assert_same(list(ortlite.backend.run_node(join, [[X, X]])), [np.concatenate([X, X])])
