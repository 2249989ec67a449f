"""Small seeded models, as onnxruntime's quantizers and optimizers rewrite them.

`./dev rewritten` does the same with networks that PyTorch exports.
"""

import copy
import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.transformers.convert_to_packing_mode import PackingMode
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.python import check, oracle
from tests.python.cases.kit import info, op
from tests.python.check import Array
from tests.python.command import CommandTest, untyped
from tests.python.contrib.kit import MICROSOFT, floats, ints, whole
from tests.python.testing import query

logging.disable(logging.WARNING)  # The tools' advice.


def network(nodes: list[onnx.NodeProto], inputs: dict[str, Array], rank: int, **constants: Array) -> onnx.ModelProto:
    for index, node in enumerate(nodes):
        node.name = f"node{index}"
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * rank)
    graph = helper.make_graph(nodes, "network", [info(*item) for item in inputs.items()], [result], stored)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def encoder() -> tuple[onnx.ModelProto, dict[str, Array]]:
    """A layer of BERT, as the transformer optimizer leaves it."""
    inputs = {"ids": whole(0, 50, 2, 9), "segments": whole(0, 2, 2, 9), "mask": ints([[1] * 9, [1] * 5 + [0] * 4])}
    embedding = "ids,segments,words,places,kinds,gamma,beta,mask"
    nodes = [
        op("EmbedLayerNormalization", embedding, "x,lengths", domain=MICROSOFT),
        op("Attention", "x,qkv,bias,lengths", "attended", num_heads=4, domain=MICROSOFT),
        op("MatMul", "attended,dense", "projected"),
        op("SkipLayerNormalization", "projected,x,gamma,beta", domain=MICROSOFT),
    ]
    sizes = {"words": (50, 96), "places": (16, 96), "kinds": (2, 96), "gamma": (96,), "beta": (96,), "bias": (288,)}
    constants = {name: floats(*shape) for name, shape in sizes.items()}
    return network(
        nodes, inputs, 3, qkv=floats(96, 288, scale=0.1), dense=floats(96, 96, scale=0.1), **constants
    ), inputs


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: dict[str, Array]) -> None:
        self.batches = iter([inputs])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.batches, None)


class ToolsTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.rewritten = self.folder / "rewritten.onnx"

    def answer(self, inputs: dict[str, Array], written: Iterable[str], kernels: Iterable[str] = ()) -> Array:
        """That of the rewritten model, which must hold these operators, and run on kernels with these words."""
        model = onnx.load(self.rewritten)
        self.assertLessEqual(set(written), {node.op_type for node in model.graph.node})
        for words in kernels:
            steps = [step["kernel"] for step in query("inspect", self.rewritten, "--plan")["steps"]]
            self.assertTrue(any(words in step for step in steps), f"{words} is not in {steps}")
        return self.output(model, **inputs)

    def assert_agrees(self, inputs: dict[str, Array], tolerance: float, *expected: Any) -> None:
        want = oracle.run(self.rewritten, inputs, threads=1)["y"]
        self.assertIsNone(check.mismatch(self.answer(inputs, *expected), want, tolerance))

    def test_dynamic_quantizer(self) -> None:
        model, inputs = encoder()
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        for per_channel in False, True:
            # reduce_range keeps onnxruntime's 16-bit sums on AVX2 from saturating.
            quantization.quantize_dynamic(
                copy.deepcopy(model), self.rewritten, per_channel=per_channel, reduce_range=True, extra_options=extra
            )
            # The last bit of a float can move a code by one step.
            self.assert_agrees(inputs, 2e-2, ["QAttention", "QEmbedLayerNormalization"], ["matmul int8", "attention"])

    def test_bitsandbytes_quantizer(self) -> None:
        for kind in MatMulBnb4Quantizer.FP4, MatMulBnb4Quantizer.NF4:
            model, inputs = encoder()
            quantizer = MatMulBnb4Quantizer(model, kind, 32)
            quantizer.process()
            onnx.save(quantizer.model.model, self.rewritten)
            self.assert_agrees(inputs, 1e-4, ["MatMulBnb4"], ["matmul uint4 weights_only"])

    def test_packing_mode(self) -> None:
        model, inputs = encoder()
        want = oracle.run(model.SerializeToString(), inputs, threads=1)["y"] * inputs["mask"][..., None]
        packing = PackingMode(OnnxModel(model))
        packing.convert(use_symbolic_shape_infer=False)
        onnx.save(packing.model.model, self.rewritten)
        got = self.answer(inputs, ["RemovePadding", "PackedAttention", "RestorePadding"])
        self.assertIsNone(check.mismatch(got, want.astype(np.float32), 1e-4))

    def test_saved_quantized_convolutions(self) -> None:
        inputs = {"x": floats(1, 8, 12, 12)}
        nodes = [
            op("Conv", "x,first", "a", pads=[1] * 4),
            op("MaxPool", "a", "b", kernel_shape=[2, 2], strides=[2, 2]),
            op("Conv", "b,second"),
        ]
        model = network(nodes, inputs, 4, first=floats(16, 8, 3, 3), second=floats(8, 16, 1, 1))
        quantized = self.folder / "quantized.onnx"
        quantization.quantize_static(
            model, quantized, Calibration(inputs), activation_type=quantization.QuantType.QUInt8, reduce_range=True
        )
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(self.rewritten)
        onnxruntime.InferenceSession(quantized, options, providers=["CPUExecutionProvider"])
        self.assert_agrees(inputs, 5e-2, ["QLinearConv", "NhwcMaxPool"], ["conv int8"])

    def test_files_for_one_processor_say_what_to_do(self) -> None:
        for domain, name in ("com.microsoft.nchwc", "Conv"), ("com.ms.internal.nhwc", "Conv"), (MICROSOFT, "EPContext"):
            graph = helper.make_graph([op(name, "x", domain=domain)], "fitted", untyped("x"), untyped("y"))
            self.assertIn("Use the original model", self.refusal(helper.make_model(graph), x=floats(1)))
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(self.folder / "model.ort")
        onnxruntime.InferenceSession(encoder()[0].SerializeToString(), options, providers=["CPUExecutionProvider"])
        self.assertIn("Use the .onnx file that it was made from", self.ortlite("run", "model.ort", status=1).stderr)
