"""Every default-domain case of onnx's backend suite, optimized and not."""

import copy
import subprocess
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx

from tests.python import check, oracle, suite
from tests.python.check import Array
from tests.python.testing import MODES, ORTLITE

CASES = {case.name: case for case in suite.default_domain_cases()}
FOURIER = {name for name, case in CASES.items() if case.operators & suite.FOURIER_OPERATORS}
EXCEPTIONS = suite.OVERRULED | suite.BERNOULLI | suite.DROPOUT | FOURIER

DRAWS = 20000


class OptimizedTest(unittest.TestCase):
    flags = MODES["optimized"]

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
        self.assertEqual((len(CASES), len(EXCEPTIONS & CASES.keys())), (1877, 25))

    def test_cases_at_their_own_tolerance(self) -> None:
        self.assert_all_pass(case.folder for name, case in CASES.items() if name not in EXCEPTIONS)

    def test_fourier_cases(self) -> None:
        self.assert_all_pass((CASES[name].folder for name in FOURIER), "--atol", str(suite.FOURIER_ATOL))

    def test_overruled_cases_agree_with_onnxruntime(self) -> None:
        for case in (CASES[name] for name in suite.OVERRULED):
            outputs = oracle.run(case.folder / "model.onnx", case.inputs)
            suite.write_case(self.folder / case.name, case.model, case.inputs.values(), outputs.values())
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
