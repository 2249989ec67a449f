"""Every case of onnx's backend suite in the default domain and in ai.onnx.ml, optimized and not."""

import copy
import subprocess
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tests.python import check, oracle, suite
from tests.python.check import Array
from tests.python.testing import MODES, ORTLITE

CASES = {case.name: case for case in suite.default_domain_cases()}
FOURIER = {name for name, case in CASES.items() if case.operators & suite.FOURIER_OPERATORS}
EXCEPTIONS = suite.OVERRULED | suite.BERNOULLI | suite.DROPOUT | suite.OUT_OF_RANGE | FOURIER

DRAWS = 20000


class OptimizedTest(unittest.TestCase):
    flags = MODES["optimized"]
    # float16 graphs run in float32, which has the digits that those cases expect.
    logarithms_of_one = frozenset(name for name in suite.LOG_OF_ONE if "float16" not in name)
    exceptions = EXCEPTIONS | logarithms_of_one

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_all_pass(self, folders: Iterable[Path], *flags: str) -> None:
        suite.assert_all_pass(sorted(folders), [*self.flags, *flags])

    def assert_frequency(self, drawn: Array, probability: Array | float) -> None:
        """Each column of `drawn` is true as often as it should be, within five standard errors."""
        error = np.sqrt(probability * (1 - probability) / len(drawn))
        np.testing.assert_array_less(np.abs(drawn.mean(axis=0) - probability), 5 * error)

    def draw(self, case: suite.Case) -> list[Array]:
        """Runs the case on many copies of its first input at once."""
        folder = self.folder / case.name
        folder.mkdir()
        model = copy.deepcopy(case.model)
        for info in (model.graph.input[0], *model.graph.output):
            info.type.tensor_type.ClearField("shape")
        onnx.save(model, folder / "model.onnx")
        for number, (name, value) in enumerate(case.inputs.items()):
            np.save(folder / f"{name}.npy", value if number else np.stack([value] * DRAWS))
        command = [ORTLITE, "run", *check.model_arguments(folder), "--output-dir", str(folder / "out"), "--seed", "1"]
        subprocess.run([*command, *self.flags], check=True, stdout=subprocess.DEVNULL)
        outputs = [np.load(folder / "out" / f"{name}.npy") for name in case.outputs]
        for got, stored in zip(outputs, case.outputs.values(), strict=True):
            self.assertEqual((got.dtype, got.shape), (stored.dtype, (DRAWS, *stored.shape)))
        return outputs

    def test_the_suite_is_whole(self) -> None:
        self.assertEqual((len(CASES), len(EXCEPTIONS)), (2223, 47))
        self.assertLessEqual(self.exceptions, CASES.keys())

    def test_cases_at_their_own_tolerance(self) -> None:
        self.assert_all_pass(case.folder for name, case in CASES.items() if name not in self.exceptions)

    def test_classical_cases(self) -> None:
        self.assertGreaterEqual(len(suite.classical_cases()), 8)
        self.assert_all_pass(case.folder for case in suite.classical_cases())

    def test_fourier_cases(self) -> None:
        self.assert_all_pass((CASES[name].folder for name in FOURIER), "--atol", str(suite.FOURIER_ATOL))

    def test_overruled_cases_agree_with_onnxruntime(self) -> None:
        for case in (CASES[name] for name in suite.OVERRULED):
            outputs = oracle.run(case.folder / "model.onnx", case.inputs)
            suite.write_case(self.folder / case.name, case.model, case.inputs.values(), outputs.values())
        self.assert_all_pass(self.folder.iterdir())

    def test_casts_from_outside_the_range_keep_the_low_bits(self) -> None:
        for case in (CASES[name] for name in suite.OUT_OF_RANGE):
            whole = case.inputs["input"].astype(np.int64)
            dtype = case.outputs["output"].dtype
            limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
            wrapped = (whole - limits.min) % 2**limits.bits + limits.min
            suite.write_case(self.folder / case.name, case.model, case.inputs.values(), [wrapped.astype(dtype)])
        self.assert_all_pass(self.folder.iterdir())

    def test_logarithms_of_one_agree_with_onnxs_evaluator(self) -> None:
        for case in (CASES[name] for name in self.logarithms_of_one):
            outputs = ReferenceEvaluator(case.model).run(None, case.inputs)
            suite.write_case(self.folder / case.name, case.model, case.inputs.values(), outputs)
        self.assert_all_pass(self.folder.iterdir())

    def test_bernoulli_cases_by_distribution(self) -> None:
        for name in sorted(suite.BERNOULLI):
            with self.subTest(name):
                (probability,) = CASES[name].inputs.values()
                (drawn,) = self.draw(CASES[name])
                self.assertEqual(set(np.unique(drawn)), {0, 1})
                # The expanded graphs spell out "uniform > p", which holds with the opposite probability.
                self.assert_frequency(drawn == 1, 1 - probability if name.endswith("_expanded") else probability)

    def test_dropout_cases_by_distribution(self) -> None:
        for name in sorted(suite.DROPOUT):
            with self.subTest(name):
                x, ratio, _ = CASES[name].inputs.values()
                y, *masks = self.draw(CASES[name])
                kept = y != 0
                self.assert_frequency(kept, 1 - float(ratio))
                np.testing.assert_allclose(y, kept * x / (1 - ratio), rtol=1e-6)
                for mask in masks:
                    np.testing.assert_array_equal(mask, kept)


class UnoptimizedTest(OptimizedTest):
    flags = MODES["unoptimized"]
    logarithms_of_one = frozenset(suite.LOG_OF_ONE)
    exceptions = EXCEPTIONS | logarithms_of_one | {suite.ROUNDED_TWICE}

    def test_the_case_that_rounds_twice(self) -> None:
        self.assert_all_pass([CASES[suite.ROUNDED_TWICE].folder], "--rtol", str(suite.ROUNDED_TWICE_RTOL))
