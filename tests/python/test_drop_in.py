"""Writes the models of tests/dropin and runs its program, and looks at the drop-in library from outside."""

import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.python.command import CommandTest, model_of, untyped
from tests.python.testing import EMULATED_MODULE, ORTLITE, ROOT

BIN = Path(ORTLITE).absolute().parent
LIBRARY = BIN.parent / "dropin/libonnxruntime.so"
CLIENT = BIN / "ortlite_dropin_tests"
OPERATORS = BIN / "test_plugins/libonnxruntime_operators.so"
# `./dev sanitize` builds only the client and the library, and Python cannot load that one.
IS_SANITIZED = BIN.parent.name == "sanitize"
NO_HEADER = "onnxruntime's header was not there for the build; ./dev test fetches it"

GRAPHS = {
    "affine": """(float[batch, 2] x, float[1] bias) => (float[batch, 2] y)
        <float[2] scale = {2, 3}, float[1] bias = {1}> { scaled = Mul(x, scale) y = Add(scaled, bias) }""",
    "external": "(float[2] x) => (float[2] y) { y = Mul(x, scale) }",
    "scalar": "(float x) => (float y) { y = Neg(x) }",
    "repeated": "(float[2] x, int64[1] times) => (float[n] y) { y = Tile(x, times) }",
    "sums": """(float[n] x, float[n] other, int64[n, 3] unread) => (float y, float[1] listed, float[n] z, float[n] same)
        { y = ReduceSum<keepdims = 0>(x) listed = ReduceSum(x) z = Neg(x) same = Identity(other) }""",
    "joined": "(seq(float[n]) x) => (float[m] y) { y = ConcatFromSequence<axis = 0>(x) }",
    "cyclic": "(float[2] x) => (float[2] y) { y = Add(x, z) z = Neg(y) }",
    "mixed": """(string[2] text, seq(int64[n]) list, optional(float[1]) maybe)
        => (string[2] twice, seq(int64[n]) rest, optional(float[1]) same)
        { twice = StringConcat(text, text) rest = SequenceErase(list) same = Identity(maybe) }""",
    "maps": """(map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [9, 3]>(row) }""",
    "endless": """(float[1, 2] x) => (float[1, 2] y) <bool yes = {1}> {
        y = Loop("", yes, x) <body = step (int64 count, bool goes, float[1, 2] a) => (bool again, float[1, 2] b)
            { again = Identity(goes) b = Neg(a) }> }""",
    "words": """(string[1] x) => (string[n] y) <int64[1] limit = {9}> {
        y = test.Words<real = 0.5, whole = 3, text = "abc", reals = [1.0, 2.0], wholes = [4, 5],
                       table = float[2] {6, 7}>(x, "", limit) }""",
}


def parsed(name: str) -> onnx.ModelProto:
    opsets = '["" : 21, "ai.onnx.ml" : 1, "test" : 2]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {name} {GRAPHS[name]}")


def pair() -> onnx.ModelProto:
    model = model_of([helper.make_node("Pair", ["x", "x"], ["y"], domain="test", names=["a", "bc"])], untyped("x"))
    model.opset_import.append(helper.make_opsetid("test", 2))
    return model


def write_models(folder: Path) -> None:
    models = {name: parsed(name) for name in GRAPHS} | {"pair": pair()}
    models["future"] = model_of([helper.make_node("Relu", ["x"], ["y"])], untyped("x"), opset=999)

    affine = models["affine"]
    affine.producer_name, affine.domain, affine.model_version = "tests", "org.example", 7
    affine.doc_string, affine.graph.doc_string = "of the model", "of the graph"
    helper.set_model_props(affine, {"rate": "16000", "language": "en"})
    affine.graph.input[0].type.denotation = "TENSOR"
    affine.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    affine.graph.output.extend(untyped("scaled"))
    affine.graph.node[0].name = 'a "quoted"\n\\name'

    words = models["words"].graph.node[0]
    words.name = "splitter"
    words.output.append("")

    external = models.pop("external")
    external.graph.initializer.append(numpy_helper.from_array(np.array([2, 3], np.float32), "scale"))
    (folder / "external").mkdir()
    onnx.save(
        external, folder / "external/model.onnx", save_as_external_data=True, location="weights", size_threshold=0
    )
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")


class DropInTest(CommandTest):
    @unittest.skipUnless(CLIENT.exists(), NO_HEADER)
    def test_every_entry(self) -> None:
        write_models(self.folder)
        variables = os.environ | {"ORTLITE_TEST_OPERATORS": str(OPERATORS)}
        if EMULATED_MODULE.exists() and not IS_SANITIZED:
            variables |= {"LD_LIBRARY_PATH": str(EMULATED_MODULE.parent), "ORTLITE_EMULATED_DEVICES": "2"}
        command = [str(CLIENT), "--gtest_brief=1"]
        result = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=300)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)

        (profile,) = self.folder.glob("released_*.json")
        load, *events = json.loads(profile.read_text())
        self.assertEqual((load["name"], events[0]["args"]["output_shape"]), ("session_initialization", [1, 2]))
        self.assertIn('a "quoted"', events[0]["name"])
        self.assertEqual((events[0]["cat"], events[-1]["name"]), ("Node", "model_run"))
        self.assertTrue(events[0]["name"].endswith("_kernel_time"))
        self.assertEqual((events[0]["args"]["provider"], type(events[0]["dur"])), ("CPUExecutionProvider", int))

    def test_exports_a_few_symbols_without_versions(self) -> None:
        listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
        names = ("CPU", "CUDA", "Dnnl", "MIGraphX", "ROCM", "Tensorrt")
        providers = [f"OrtSessionOptionsAppendExecutionProvider_{name}" for name in names]
        self.assertEqual(sorted(listing.split()[2::3]), ["OrtGetApiBase", *providers])
        headers = subprocess.check_output(["objdump", "-p", LIBRARY], text=True)
        self.assertNotIn("Version definitions", headers)
        self.assertEqual(re.findall(r"SONAME +(\S+)", headers), ["libonnxruntime.so.1"])
        self.assertTrue(LIBRARY.with_suffix(".so.1").samefile(LIBRARY))

    @unittest.skipUnless((BIN / "ortlite_codecs.so").exists() and not IS_SANITIZED, "it needs the module")
    def test_finds_its_modules(self) -> None:
        subprocess.run([sys.executable, ROOT / "tests/packages/drop_in_client.py", LIBRARY], check=True)

    @unittest.skipUnless(OPERATORS.exists() and not IS_SANITIZED, "it needs the command and the header")
    def test_the_command_loads_onnxruntimes_operators(self) -> None:
        self.run_model(pair(), "--output-dir=out", f"--plugin={OPERATORS}", x=np.array([1, 2], np.float32))
        self.assert_same(self.saved("y"), np.array([1, 2, 1, 2], np.float32))
