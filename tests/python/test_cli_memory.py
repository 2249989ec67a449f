"""--memory-limit also bounds what the command itself reads, makes up and plans."""

import io
import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.python.cases.kit import ints, op
from tests.python.check import Array
from tests.python.command import CommandTest, model_of, untyped
from tests.python.test_cli_media import encoded, png_of, wav_of

LIMIT, REFUSAL = "--memory-limit=1M", "the memory limit of 1.0 MiB is too low"
SIZE = model_of([op("Size", "x")], untyped("x"))


def compressed(array: Array) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, array)
    return file.getvalue()


class MemoryLimitTest(CommandTest):
    def test_every_kind_of_input_counts(self) -> None:
        zeros = np.zeros((1000, 1000, 3), np.uint8)
        files = {
            "npy": zeros,
            "npz": compressed(zeros),
            "pb": numpy_helper.from_array(zeros),
            "csv": b"0,0,0,0\n" * 100_000,
            "png": encoded(zeros),
            "jpeg": encoded(zeros, "JPEG"),
            "wav": wav_of(np.zeros((400_000, 1), np.int16)),
        }
        for kind, content in files.items():
            with self.subTest(kind):
                self.assertRegex(self.run_model(SIZE, LIMIT, status=1, x=content).stderr, f'input "x": .*{REFUSAL}')
                self.run_model(SIZE, "--memory-limit=32M", x=content)

    def test_a_picture_is_refused_by_its_header(self) -> None:
        self.assertIn(REFUSAL, self.run_model(SIZE, LIMIT, status=1, x=png_of(2000, 2000, 8, 2, b"")).stderr)

    def test_the_filters_of_a_resize_count(self) -> None:
        dot = encoded(np.zeros((1, 1), np.uint8))
        self.assertIn(REFUSAL, self.run_model(SIZE, LIMIT, "--resize=100000x1", status=1, x=dot).stderr)

    def test_the_inputs_of_a_run_count_together(self) -> None:
        part = np.zeros(600_000, np.uint8)
        both = model_of([op("Size", "a", "y"), op("Size", "b", "z")], untyped("a", "b"), ["y", "z"])
        self.assertIn('input "b"', self.run_model(both, LIMIT, status=1, a=part, b=part).stderr)
        files = [self.write(name, part) for name in ("1.npy", "2.npy", "3.npy")]
        self.assertIn("3 done", self.ortlite("run", self.write("m.onnx", SIZE), *files, LIMIT).stderr)

    def test_seeded_inputs_and_expected_files_count(self) -> None:
        model = model_of([op("Size", "x")], [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n"])])
        name, expected = self.write("m.onnx", model), self.write("y.npz", compressed(np.zeros(300_000)))
        self.assertIn(REFUSAL, self.ortlite("bench", name, "--dim=n=300000", LIMIT, status=1).stderr)
        self.assertIn(REFUSAL, self.ortlite("compare", name, "[1]", f"--expect={expected}", LIMIT, status=1).stderr)

    def test_inspect_heeds_it_where_it_must_run_the_model(self) -> None:
        nodes = [op("Expand", "x,shape", "many"), op("NonZero", "many", "places"), op("Neg", "places")]
        model = model_of(nodes, untyped("x"), initializers=[numpy_helper.from_array(ints([500_000]), "shape")])
        words = "inspect", self.write("m.onnx", model), "[1.5]", "--json"
        self.assertIsNone(json.loads(self.ortlite(*words).stdout)["error"])
        self.assertIn(REFUSAL, json.loads(self.ortlite(*words, LIMIT).stdout)["error"])
