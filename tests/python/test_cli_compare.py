"""`ortlite compare`, and `ortlite bench` with seeded inputs and beside onnxruntime."""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python.cases.kit import count, floats, ints, op
from tests.python.check import Array
from tests.python.command import CommandTest, model_of
from tests.python.networks import CHANNELS, Network
from tests.python.testing import CUDASIM

NOISE = np.random.default_rng(0).standard_normal((1, CHANNELS, 12, 12), np.float32)


class CompareTest(CommandTest):
    def findings(self, model: onnx.ModelProto, *flags: str, x: Array = NOISE, status: int = 1) -> Any:
        """Keeps the text for people too."""
        words = "compare", self.write("m.onnx", model), self.write("x.npy", x), *flags
        self.text = self.ortlite(*words, status=status).stdout
        return json.loads(self.ortlite(*words, "--json", status=status).stdout)


class DivergenceTest(CompareTest):
    def test_a_sound_model_passes(self) -> None:
        net = Network(2)
        found = self.findings(net.model(net.unet("x", 2)), status=0)
        (output,) = found["outputs"]
        self.assertEqual((found["passed"], found["first_divergence"], found["first_nan"]), (True, None, None))
        self.assertTrue(0 < output["mean_error"] <= output["rms_error"] <= output["max_error"] < 1e-4)
        self.assertIn("y: agrees", self.text)

    def test_finds_the_first_node_wherever_it_lies(self) -> None:
        """With no tolerance, the rounding of a convolution is a fault. A Shape after it agrees all the same."""
        for before in 0, 1, 37, 300:
            net, x = Network(2), "x"
            for _ in range(before):
                x = net.add("Neg", x)
            x = culprit = net.conv(x)
            for _ in range(20):
                x = net.add("Reshape", net.conv(x), net.add("Shape", x))
            with self.subTest(before=before):
                found = self.findings(net.model(x), "--rtol=0", "--atol=0")["first_divergence"]
                self.assertEqual((found["node"], found["op_type"], found["only_when_fused"]), (culprit, "Conv", False))
                self.assertIn("conv", found["kernel"])
                self.assertIn(f'First to diverge: node "{culprit}" (Conv)', self.text)

    def test_a_difference_without_effect_is_passed_over(self) -> None:
        net = Network(2)
        harmless = net.add("Mul", net.add("Abs", net.conv("x")), floats(0))
        culprit = net.conv(net.add("Add", "x", harmless))
        self.assertEqual(self.findings(net.model(culprit), "--rtol=0", "--atol=0")["first_divergence"]["node"], culprit)

    def test_a_difference_that_only_fusion_makes(self) -> None:
        """Far from zero, a mean in float32 is coarse. The fused norm never rounds it."""
        net = Network(2)
        shifted = net.add("Add", "x", floats(2**20))
        centred = net.add("Sub", shifted, mean := net.add("ReduceMean", shifted, ints([3])))
        variance = net.add("ReduceMean", net.add("Mul", centred, centred), ints([3]))
        normed = net.add("Div", centred, net.add("Sqrt", net.add("Add", variance, floats(1e-5))))
        found = self.findings(net.model(net.add("Neg", normed)), x=NOISE[..., :2].copy())["first_divergence"]
        self.assertEqual((found["node"], found["only_when_fused"]), (normed, True))
        self.assertEqual((found["fused_nodes"][0], found["fused_nodes"][-1]), (mean, normed))
        self.assertIn("only in the fused form", self.text)

    def test_a_difference_that_needs_two_nodes_in_one_kernel(self) -> None:
        """Between fused nodes, float16 is not rounded, and so does not overflow."""
        net = Network(2)
        thousand = np.array(1000, np.float16)
        large = net.add("Mul", net.add("Mul", net.add("Cast", "x", to=TensorProto.FLOAT16), thousand), thousand)
        back = net.add("Div", large, thousand)
        found = self.findings(net.model(net.add("Abs", back)))["first_divergence"]
        self.assertEqual((found["node"], found["fused_nodes"]), (back, [large, back]))
        self.assertIn(f'nothing is fused across "{large}"', self.text)

    def test_random_operators_repeat_themselves(self) -> None:
        net = Network(2)
        self.findings(net.model(net.add("Add", "x", net.add("RandomNormalLike", "x"))), status=0)

    @unittest.skipUnless(Path(CUDASIM).exists(), "the CUDA emulator is not built")
    def test_cuda_is_held_against_the_cpu(self) -> None:
        net = Network(2)
        culprit = net.conv(net.add("Abs", "x"), outputs=32)
        self.write("m.onnx", net.model(net.add("Neg", net.conv(culprit, inputs=32, outputs=32))))
        command = [str(Path(CUDASIM).resolve()), "compare", "m.onnx", self.write("x", NOISE), "--device=cuda", "--json"]
        sound, strict = (
            json.loads(subprocess.run([*command, *flags], cwd=self.folder, capture_output=True).stdout)
            for flags in ([], ["--precision=fp16", "--rtol=0", "--atol=1e-5"])
        )
        self.assertEqual((sound["against"], sound["passed"]), ("cpu", True))
        self.assertEqual(strict["first_divergence"]["op_type"], "Conv")


class NanTest(CompareTest):
    def test_names_the_first_nan_and_the_infinity_before_it(self) -> None:
        net, x = Network(2), "x"
        for _ in range(50):
            x = net.add("Neg", x)
        overflow = net.add("Exp", net.add("Mul", x, floats(100)))
        quotient = net.add("Div", overflow, overflow)
        found = self.findings(net.model(net.conv(quotient)))
        self.assertEqual((found["first_infinity"]["node"], found["first_nan"]["node"]), (overflow, quotient))
        self.assertRegex(self.text, rf"reads  {overflow}: float32\[1,2,12,12\], min 0, max inf")

    def test_a_nan_that_is_hidden_later(self) -> None:
        net = Network(2)
        root = net.add("Sqrt", "x")
        self.assertEqual(self.findings(net.model(net.add("IsNaN", root)), status=0)["first_nan"]["node"], root)
        self.assertIn("No NaN reaches the results", self.text)

    def test_a_nan_in_the_input_or_the_weights(self) -> None:
        net = Network(2)
        model = net.model(net.add("Mul", "x", floats([np.nan])))
        self.assertEqual(
            self.findings(model, x=NOISE * np.nan)["first_nan"], {"node": None, "op_type": None, "tensor": "x"}
        )
        self.findings(model)
        self.assertIn("constant0: float32[1], all NaN", self.text)


class ExpectedTest(CompareTest):
    def setUp(self) -> None:
        super().setUp()
        net = Network(2)
        self.model = net.model(net.add("Abs", net.add("Neg", "x")))

    def test_each_way_to_give_them(self) -> None:
        y = np.abs(NOISE)
        np.savez(self.folder / "all.npz", y=y, neg0=-NOISE)
        self.write("data/output_0.pb", numpy_helper.from_array(y))
        self.write("named/y.npy", y.astype(np.float64))
        for word in "all.npz", "data", "named", "named/y.npy", "neg0=all.npz", "y=data/output_0.pb":
            self.assertEqual(self.findings(self.model, f"--expect={word}", status=0)["against"], "files", word)

    def test_names_the_earliest_tensor_that_differs(self) -> None:
        wrong = -NOISE
        wrong[0, 1, 2, 3] += 0.5
        found = self.findings(
            self.model, "--expect", self.write("y", NOISE), "--expect", f"neg0={self.write('n', wrong)}"
        )
        self.assertEqual((found["first_unexpected"]["node"], found["first_divergence"]), ("neg0", None))
        self.assertEqual(found["outputs"][1]["mismatches"], 1)
        self.assertAlmostEqual(found["outputs"][1]["max_error"], 0.5, 5)
        self.assertIn("at [0,1,2,3]", self.text)
        self.findings(self.model, "--expect=neg0=n", "--atol=0.6", status=0)

    def test_refusals(self) -> None:
        self.write("m.onnx", self.model)
        self.write("x", NOISE)
        for words, message in [
            ("x --expect neg1=x", 'Did you mean "neg0"?'),
            ("x --expect .", "holds no"),
            ("x --expect x --expect x", "no output is left"),
            ("--expect x", 'missing input "x"'),
        ]:
            self.assertIn(message, self.ortlite("compare", "m.onnx", *words.split(), status=1).stderr)


class SeededTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        inputs = [
            helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, "height", None]),
            helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "tokens"]),
        ]
        self.write("m.onnx", model_of([op("Log", "x"), op("Gather", "x,ids", "z", axis=1)], inputs, ["y", "z"]))

    def test_sizes_come_from_flags_given_inputs_or_assumptions(self) -> None:
        self.write("x.npy", count(2, 3, 4, 5))
        for words, notes in [
            ("", ["float32[1,3,256,256]", "int64[1,128]", "assuming --dim batch=1 --dim height=256"]),
            ("--dim height=7 --dim tokens=2 --dim batch=3", ["float32[3,3,7,256]", "int64[3,2]"]),
            ("--dim x=1x3x4x5 --dim tokens=2", ["float32[1,3,4,5]"]),
            ("x.npy --dim tokens=6", ["int64[2,6]"]),
        ]:
            stderr = self.ortlite("bench", "m.onnx", "--runs=1", *words.split()).stderr
            for note in notes:
                self.assertIn(note, stderr)

    def test_the_seed_decides(self) -> None:
        def deviation(*flags: str) -> Any:
            result = self.ortlite("compare", "m.onnx", "--dim=x=1x3x4x5", "--json", *flags)
            return json.loads(result.stdout)["outputs"][0]["standard_deviation"]

        self.assertEqual(deviation(), deviation())
        self.assertNotEqual(deviation(), deviation("--seed=5"))
        self.assertIn("total", self.ortlite("profile", "m.onnx", "--dim=x=1x3x4x5", "--runs=1").stdout)

    def test_wrong_dimensions(self) -> None:
        for flag, message in [
            ("--dim=hieght=5", 'Did you mean "height"?'),
            ("--dim=height=5x5", "one size"),
            ("--dim=x=1x4x5x5", "cannot be 1x4x5x5"),
        ]:
            self.assertIn(message, self.ortlite("bench", "m.onnx", flag, status=1).stderr)


class PeerTest(CommandTest):
    def duel(self, model: onnx.ModelProto, *flags: str, python: str = sys.executable, status: int = 0) -> Any:
        name = self.write("it's $(a) model.onnx", model)
        words = "bench", name, self.write("x", NOISE), "--runs=3", "--against=onnxruntime", f"--python={python}"
        return self.ortlite(*words, *flags, status=status)

    def test_prints_the_ratio_of_agreeing_runs(self) -> None:
        net = Network(2)
        self.write("numpy.py", b"raise SystemExit('a module of the current folder was loaded')")
        report = json.loads(self.duel(net.model(net.conv("x")), "--json").stdout)
        peer = report["against"]
        self.assertEqual((peer["agrees"], peer["runs"], len(peer["outputs"])), (True, 3, 1))
        self.assertAlmostEqual(peer["ratio"], peer["median_ms"] / report["median_ms"])

    def test_disagreement_is_a_failure(self) -> None:
        net = Network(2)
        text = self.duel(net.model(net.add("RandomUniformLike", "x")), status=1).stdout
        self.assertRegex(text, r"(?s)The outputs differ.*times as fast as onnxruntime")

    def test_a_peer_that_is_missing_or_refuses(self) -> None:
        net = Network(2)
        model = net.model(net.add("Neg", "x"))
        self.assertIn("found no Python", self.duel(model, python="./absent", status=1).stderr)
        bare = self.folder / self.write("bare", f'#!/bin/sh\nexec "{sys.executable}" -S -E "$@"\n'.encode())
        os.chmod(bare, 0o755)
        self.assertIn("pip install onnxruntime", self.duel(model, python=str(bare), status=1).stderr)
        model.ir_version = 99
        self.assertIn("onnxruntime did not run the model", self.duel(model, status=1).stderr)
