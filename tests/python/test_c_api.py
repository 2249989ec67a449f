"""Writes the models of tests/embedding/c_api_test.c and c_device_test.c, and runs them."""

import os
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python import maps
from tests.python.command import CommandTest, model_of, untyped
from tests.python.testing import CUDASIM, ORTLITE

BIN = Path(ORTLITE).resolve().parent


def affine() -> onnx.ModelProto:
    """y = x * [2, 3] + bias, where the bias has the default 1."""
    nodes = [
        helper.make_node("Mul", ["x", "scale"], ["scaled"], "multiply"),
        helper.make_node("Add", ["scaled", "bias"], ["y"]),
    ]
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 2]),
        helper.make_tensor_value_info("bias", TensorProto.FLOAT, None),
    ]
    weights = [numpy_helper.from_array(np.array(v, np.float32), name) for name, v in (("scale", [2, 3]), ("bias", 1))]
    model = model_of(nodes, inputs, ["y"], weights)
    model.producer_name, model.model_version = "tests", 7
    helper.set_model_props(model, {"author": "a\0b"})
    return model


def mixed() -> onnx.ModelProto:
    nodes = [
        helper.make_node("StringConcat", ["text", "text"], ["twice"]),
        helper.make_node("ConcatFromSequence", ["list"], ["joined"], axis=0),
        helper.make_node("OptionalHasElement", ["maybe"], ["present"]),
    ]
    numbers = helper.make_tensor_type_proto(TensorProto.INT32, None)
    inputs = [
        helper.make_tensor_value_info("text", TensorProto.STRING, None),
        helper.make_value_info("list", helper.make_sequence_type_proto(numbers)),
        helper.make_value_info("maybe", helper.make_optional_type_proto(numbers)),
    ]
    return model_of(nodes, inputs, ["twice", "joined", "present"])


def custom() -> onnx.ModelProto:
    nodes = [
        helper.make_node("Repeat", ["x", "times"], ["repeated"], domain="test"),
        helper.make_node("Scale", ["repeated"], ["y"], "own", domain="test", factor=10.0),
    ]
    model = model_of(nodes, untyped("x", "times"))
    model.opset_import.append(helper.make_opsetid("test", 4))
    return model


def write_models(folder: Path) -> None:
    models = {
        "mixed": mixed(),
        "maps": maps.vectorize_and_zip(["a", "b"], [10, 20]),
        "custom": custom(),
        "random": model_of([helper.make_node("RandomUniform", [], ["y"], shape=[4])]),
        "future": model_of([helper.make_node("Relu", ["x"], ["y"])], untyped("x"), opset=999),
    }
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    onnx.save(affine(), folder / "affine.onnx", save_as_external_data=True, location="data", size_threshold=0)


class CApiTest(CommandTest):
    def test_from_c(self) -> None:
        write_models(self.folder)
        command = [BIN / "ortlite_c_tests", BIN / "test_plugins/libplain.so"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertRegex(result.stdout, r"^\d{3} checks passed\n$")

    @unittest.skipUnless(Path(CUDASIM).exists(), "the emulator is not built")
    def test_on_emulated_cards(self) -> None:
        self.write("affine.onnx", affine())
        table = numpy_helper.from_array(np.arange(4, dtype=np.float32), "table")
        gather = helper.make_node("Gather", ["table", "x"], ["y"])
        self.write("gather.onnx", model_of([gather], untyped("x"), initializers=[table]))
        command, machine = [BIN / "ortlite_c_device_tests"], os.environ | {"ORTLITE_EMULATED_DEVICES": "2"}
        result = subprocess.run(command, cwd=self.folder, env=machine, capture_output=True, text=True, timeout=120)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertRegex(result.stdout, r"^\d{2,} checks passed\n$")
