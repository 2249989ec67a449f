"""The files that `ortlite run` reads and writes."""

import io

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python.cases.kit import count, floats, info, ints, op
from tests.python.check import Array
from tests.python.command import CommandTest, model_of, untyped

IDENTITY = model_of([op("Identity", "x")], untyped("x"))


def taking(element: int, shape: list[int | str] | None = None) -> onnx.ModelProto:
    return model_of([op("Identity", "x")], [helper.make_tensor_value_info("x", element, shape)])


def npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


class InputTest(CommandTest):
    def test_every_type_comes_back_as_numpy_writes_it(self) -> None:
        codes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
        arrays = [(count(2, 3, 4) % 5).astype(code) for code in codes]
        arrays += [
            np.array([["a", "é€😀"], ["", "b\0c"]]),
            np.array(7),
            count(5),
            count(0, 3),
            np.array([b"\xff", b""]),
        ]
        for array in arrays:
            swapped = array.astype(array.dtype.newbyteorder(">"), order="F")
            for stored in array, swapped:
                with self.subTest(stored.dtype.str, shape=array.shape):
                    self.assert_same(self.output(IDENTITY, x=stored), array)
                    self.assertEqual((self.folder / "out/y.npy").stat().st_size % 64, array.nbytes % 64)

    def test_conversions_that_keep_values(self) -> None:
        for array, element, note in [
            (np.array([0.1, np.nan, np.inf]), TensorProto.FLOAT, "float64 to float32, rounding"),
            (ints([0, 255], np.uint8), TensorProto.FLOAT, "without scaling"),
            (ints([0, 1]), TensorProto.BOOL, "int64 to bool"),
            (ints([2**63 - 1], np.uint64), TensorProto.INT64, "uint64 to int64"),
            (floats([-3, 4]), TensorProto.INT32, "float32 to int32"),
        ]:
            self.assertIn(note, self.run_model(taking(element), "--output-dir=out", x=array).stderr)
            self.assert_same(self.saved("y"), array.astype(helper.tensor_dtype_to_np_dtype(element)))

    def test_conversions_that_would_change_values(self) -> None:
        for array, element, value in [
            (np.array([0, 1e300]), TensorProto.FLOAT, "1e+300 at [1]"),
            (ints([2**53 + 1]), TensorProto.DOUBLE, "9007199254740993"),
            (ints([2**63], np.uint64), TensorProto.INT64, "9223372036854775808"),
            (floats([2**63]), TensorProto.INT64, "9.223372e+18"),
            (floats([np.nan]), TensorProto.INT32, "nan"),
            (ints([-1]), TensorProto.UINT64, "-1"),
            (ints([2]), TensorProto.BOOL, "2"),
            (ints([8]), TensorProto.INT4, "8"),
        ]:
            self.assertIn(f"its value {value}", self.refusal(taking(element), x=array))
        self.assertIn("astype", self.refusal(taking(TensorProto.FLOAT), x=np.array(["1"])))

    def test_types_that_numpy_lacks(self) -> None:
        for element in TensorProto.BFLOAT16, TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2:
            for array in count(3), count(3).astype(helper.tensor_dtype_to_np_dtype(element)):
                self.assertIn("saved as float32", self.run_model(taking(element), "-o", "out", x=array).stderr)
                self.assert_same(self.saved("y"), count(3))

    def test_shapes(self) -> None:
        model = taking(TensorProto.FLOAT, ["batch", 3, "height", "width"])
        self.assertIn("added a batch axis", self.run_model(model, x=count(3, 4, 5)).stderr)
        self.assertIn("np.moveaxis(x, -1, 0)", self.refusal(model, x=count(4, 5, 3)))
        self.assertIn("[4], but the model takes float32[batch,3,height,width]", self.refusal(model, x=count(4)))
        self.assertIn(
            "np.moveaxis(x, 1, -1)", self.refusal(taking(TensorProto.FLOAT, [1, 4, 5, 3]), x=count(1, 3, 4, 5))
        )

    def test_unreadable_files(self) -> None:
        whole = npy(count(2))
        for content, message in [
            (b"", "empty"),
            (whole[:7], "truncated"),
            (whole[:40], "truncated"),
            (whole.replace(b"(2,)", b"(-2)"), "damaged"),
            (whole.replace(b"descr", b"dtype"), "unknown key"),
            (whole.replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
            (npy(np.zeros(2, [("a", "f4")])), "structured"),
            (npy(np.zeros(2, "M8[s]")), "<M8[s]"),
            (b"\x1f\x8b\x08", "gzip"),
            (b"\x89PNG\r\n\x1a\n", "image"),
            (b"\0\1\2", "no .npy file"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refusal(IDENTITY, x=content))

    def test_protobuf_tensors_and_optionals(self) -> None:
        x = count(2000)
        self.assert_same(self.output(IDENTITY, x=numpy_helper.from_array(x)), x)
        declared = helper.make_value_info("x", helper.make_optional_type_proto(info("", x).type))
        model = model_of([op("OptionalHasElement", "x")], [declared])
        for content in numpy_helper.from_optional(x), numpy_helper.from_array(x), x:
            self.assertTrue(self.output(model, x=content))
        self.assertFalse(self.output(model, x=numpy_helper.from_optional(None)))
        self.assertFalse(self.output(model))

    def test_sequences(self) -> None:
        model = model_of([op("Identity", "x")], [helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, None)])
        self.run_model(model, "--output-dir=out", x=numpy_helper.from_list([count(2), count(3000)]))
        self.assert_same(self.saved("y.0"), count(2))
        self.assert_same(self.saved("y.1"), count(3000))
        self.assertIn("empty sequence", self.run_model(model, "--output-dir=out", x=b"").stderr)
        self.assertIn("SequenceProto", self.refusal(model, x=count(2)))
        self.assertIn("SequenceProto", self.refusal(model, x=numpy_helper.from_array(count(2))))


def constants(*names: str) -> onnx.ModelProto:
    """Each output holds its own index."""
    tensors = [numpy_helper.from_array(ints(index), name) for index, name in enumerate(names)]
    return model_of([], outputs=names, initializers=tensors)


class OutputTest(CommandTest):
    def test_names_stay_inside_and_apart(self) -> None:
        stems = {
            "a/b": "a_b_2",
            "a_b": "a_b",
            "../up": "_._up",
            "score:0": "score:0",
            "größe": "größe",
            "two\nlines": "two_lines",
            "é" * 300: "é" * 115,
        }
        self.run_model(constants(*stems), "--output-dir=out")
        self.assertEqual([self.saved(stem) for stem in stems.values()], list(range(len(stems))))
        self.assertEqual(len(list(self.folder.rglob("*"))), len(stems) + 2)

    def test_all_files_or_none(self) -> None:
        self.write("out/a.npy", b"earlier")
        (self.folder / "out/b.npy").mkdir()
        self.assertIn("b.npy", self.run_model(constants("a", "b"), "--output-dir=out", status=1).stderr)
        self.assertEqual((self.folder / "out/a.npy").read_bytes(), b"earlier")
        self.assertEqual(sorted(path.name for path in (self.folder / "out").iterdir()), ["a.npy", "b.npy"])

    def test_summary(self) -> None:
        for array, text in [
            (floats([2.5, np.nan, -0.1]), "y: float32[3], min -0.1, max 2.5, 1 NaN\n  [2.5, nan, -0.1]\n"),
            (count(3, 3), "y: float32[3,3], min 1, max 9\n  [1, 2, 3, 4, 5, 6, 7, 8, ...]\n"),
            (ints(2**53 + 1), f"y: int64[], min {2**53 + 1}, max {2**53 + 1}\n  [{2**53 + 1}]\n"),
            (count(0), "y: float32[0]\n  []\n"),
            (np.array(["\x1b[2J"]), 'y: string[1]\n  ["\\x1b[2J"]\n'),
        ]:
            self.assertEqual(self.run_model(IDENTITY, x=array).stdout, text)
