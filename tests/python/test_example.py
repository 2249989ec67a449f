"""The example of the README does what it says."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx

from examples import make_upscale
from tests.python.check import Array
from tests.python.testing import ORTLITE

MODEL, INPUT = make_upscale.FOLDER / "upscale.onnx", make_upscale.FOLDER / "noisy.npy"


def root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


class ExampleTest(unittest.TestCase):
    def test_files_are_current(self) -> None:
        self.assertEqual(onnx.load(MODEL), make_upscale.model())
        np.testing.assert_allclose(np.load(INPUT), make_upscale.noisy_scene(), rtol=0, atol=1e-6)

    def test_recovers_the_scene_at_twice_the_size(self) -> None:
        with tempfile.TemporaryDirectory() as out:
            subprocess.run([ORTLITE, "run", MODEL, "--input", INPUT, "--output-dir", out], check=True)
            upscaled = np.load(Path(out) / "upscaled.npy")
        truth = make_upscale.scene(2 * make_upscale.SIZE)
        self.assertEqual(upscaled.shape, truth.shape)
        error = (upscaled - truth)[0, 0]
        self.assertLess(root_mean_square(error), make_upscale.NOISE / 3)
        # Padding with zeros would darken the border by about 0.2.
        border = np.concatenate([error[0], error[-1], error[:, 0], error[:, -1]])
        self.assertLess(abs(border.mean()), 0.02)
