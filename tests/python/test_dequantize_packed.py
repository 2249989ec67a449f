"""Every format of DequantizePacked against onnx's evaluator, bit for bit."""

import re

import numpy as np
import onnx
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from tests.python.cases.kit import info, op
from tests.python.command import CommandTest, model_of

# The table in the operator's description: each format's name, and the values and bytes of a block.
FORMATS = re.findall(r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", str(onnx.defs.get_schema("DequantizePacked").doc))


class DequantizePackedTest(CommandTest):
    def test_random_bytes_in_every_format(self) -> None:
        random = np.random.default_rng(0)
        self.assertEqual(len(FORMATS), 27)
        for name, values, size in FORMATS:
            with self.subTest(name):
                x = random.integers(0, 256, (256, int(size)), np.uint8)
                x[:, 0] = np.arange(256)  # Every scale of those formats that keep it in one byte.
                node = op("DequantizePacked", "x", format=name, shape=[128, 2 * int(values)])
                model = model_of([node], [info("x", x.ravel())], opset=29)
                with np.errstate(all="ignore"):
                    (expected,) = ReferenceEvaluator(model).run(None, {"x": x.ravel()})
                self.assert_same(self.output(model, x=x.ravel()), np.asarray(expected))

    def test_rounds_once_to_the_output_type(self) -> None:
        x = np.concatenate([np.array([0.1], np.float16).view(np.uint8), np.arange(96, 128, dtype=np.uint8)])
        exact = np.float32(np.float16(0.1)) * np.arange(96, 128, dtype=np.float32)
        for code, dtype in (TensorProto.FLOAT16, np.float16), (TensorProto.DOUBLE, np.float64):
            node = op("DequantizePacked", "x", format="gguf:q8_0", shape=[32], output_dtype=code)
            self.assert_same(self.output(model_of([node], [info("x", x)], opset=29), x=x), exact.astype(dtype))

    def test_refusals(self) -> None:
        x = np.zeros(18, np.uint8)
        for name, shape, message in [
            ("gguf:Q4_0", [32], '"gguf:Q4_0" is unknown'),
            ("gguf:q4_0", [32, 1], "multiple of 32"),
            ("gguf:q4_0", [2, 32], "x has 18 bytes"),
            ("gguf:q4_0", [-1, 32], "negative"),
        ]:
            node = op("DequantizePacked", "x", format=name, shape=shape)
            self.assertIn(message, self.refusal(model_of([node], [info("x", x)], opset=29), x=x))
