"""Runs the first seeds of both modes of the random graphs, and shows that the bounds reject what they should."""

import subprocess
import sys
import unittest

import numpy as np

from tests.python.check import Array
from tests.python.random_graphs.bounds.bounded import Bounded
from tests.python.random_graphs.bounds.graph import Graph
from tests.python.random_graphs.bounds.strictness import expected_values
from tests.python.testing import ROOT


class SeedsTest(unittest.TestCase):
    def check(self, mode: str, count: int) -> None:
        command = [sys.executable, "-m", "tests.python.random_graphs", f"--mode={mode}", f"--count={count}", "--jobs=1"]
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout[-5000:] + run.stderr)

    def test_against_onnxruntime(self) -> None:
        self.check("peer", 500)

    def test_against_float64(self) -> None:
        self.check("bounds", 1000)


class BoundsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(np.errstate(all="ignore"))
        self.g = Graph(0, np.float32)

    def bounds(self, output: str) -> Bounded:
        return expected_values(self.g, [output])[output]

    def conv(self, x: Array, weights: Array) -> str:
        return self.g.add("Conv", self.g.floats(x), self.g.floats(weights))

    def test_a_huge_value_widens_only_the_windows_that_hold_it(self) -> None:
        x = self.g.rng.normal(size=(1, 16, 12))
        x[0, 3, 5] = 1e20
        expected = self.bounds(self.conv(x, self.g.rng.normal(size=(1, 16, 3)) / 7))
        self.assertEqual(np.flatnonzero(~expected.excludes(expected.value + 0.01)).tolist(), [3, 4, 5])

    def test_a_window_of_zeros_gives_exactly_the_bias(self) -> None:
        x, weights = self.g.floats([[[1, 0, 0, 0, 1]]]), self.g.floats([[[0.1, 0.2, 0.3]]])
        expected = self.bounds(self.g.add("Conv", x, weights, self.g.floats([0.75])))
        self.assertEqual((expected.error == 0).ravel().tolist(), [False, True, False])
        self.assertEqual(expected.value[0, 0, 1], 0.75)

    def test_small_whole_weights_give_exact_sums_where_float32_holds_them(self) -> None:
        expected = self.bounds(self.conv(np.array([[[1, 2, 3, 2**24]]]), np.array([[[1, -3, 2]]])))
        self.assertEqual((expected.error == 0).ravel().tolist(), [True, False])
        self.assertEqual(expected.value[0, 0, 0], 1)

    def test_a_sharp_reader_rules_out_a_reciprocal(self) -> None:
        by_reciprocal = np.float32(121) * (1 / np.float32(121))
        self.assertLess(by_reciprocal, 1)
        quotient = self.g.add("Div", self.conv(np.ones((1, 1, 121)), np.ones((1, 1, 121))), self.g.floats(121))
        self.assertFalse(self.bounds(quotient).excludes(np.array(by_reciprocal)).any())
        self.assertTrue(self.bounds(self.g.add("Floor", quotient)).excludes(np.floor(by_reciprocal)).all())

    def test_a_small_probability_may_not_vanish(self) -> None:
        expected = self.bounds(self.g.add("Softmax", self.g.floats([0, -87, -90]), axis=-1))
        self.assertEqual(expected.excludes(np.array([1, 0, 0])).tolist(), [False, True, False])

    def test_a_norm_may_not_overflow(self) -> None:
        x, ones, zeros = self.g.floats([1e25, -1e25]), self.g.floats([1, 1]), self.g.floats([0, 0])
        expected = self.bounds(self.g.add("LayerNormalization", x, ones, zeros))
        self.assertFalse(expected.excludes(np.array([1, -1])).any())
        self.assertTrue(expected.excludes(np.array([0, np.nan])).all())
