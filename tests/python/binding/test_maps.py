"""Maps as dicts, and sequences of maps as lists of dicts."""

import unittest
from collections import OrderedDict
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto

import ortlite
import ortlite.backend
from tests.python import maps

ROWS = np.array([[0.1, 0.9], [0.75, 0.25]], np.float32)
ZIPPED = [{"a": float(row[1]), "z": float(row[0])} for row in ROWS]


def session_of(model: onnx.ModelProto, engine: Any = ortlite) -> Any:
    return engine.InferenceSession(model.SerializeToString())


def run(model: onnx.ModelProto, x: Any, engine: Any = ortlite) -> Any:
    return session_of(model, engine).run(None, {"x": x})[0]


class MapTest(unittest.TestCase):
    def test_zipmap_gives_what_onnxruntime_gives(self) -> None:
        many = np.random.default_rng(0).random((7, 40), np.float32)
        cases: list[tuple[maps.Keys, Any]] = [(["z", "größe"], ROWS), ([7, -(2**62)], ROWS), (range(40, 0, -1), many)]
        for classes, rows in cases:
            for x in rows, rows[:1], rows[:0]:
                ours, theirs = (run(maps.zip_rows(classes), x, engine) for engine in (ortlite, onnxruntime))
                self.assertEqual(repr(ours), repr(theirs))

    def test_results_belong_to_the_caller(self) -> None:
        session = session_of(maps.zip_rows(["z", "a"]))
        first = session.run(None, {"x": ROWS})[0]
        first[0].clear()
        self.assertEqual(first[1], ZIPPED[1])
        self.assertEqual(session.run(None, {"x": ROWS})[0], ZIPPED)

    def test_types_and_shapes_are_onnxruntimes(self) -> None:
        for model in maps.vectorize_and_zip(["a", "b"], [1, 2]), maps.vectorize_and_zip([1, 2], ["a", "b"]):
            sessions = (session_of(model, engine) for engine in (ortlite, onnxruntime))
            ours, theirs = ([(v.type, v.shape) for v in s.get_inputs() + s.get_outputs()] for s in sessions)
            self.assertEqual(ours, theirs)

    def test_a_dict_takes_the_declared_types(self) -> None:
        cases: list[tuple[maps.Keys, int, Any, list[Any]]] = [
            (["a", "b"], TensorProto.FLOAT, {"b": 2.5, "other": 1}, [0, 2.5]),
            (["a", "b"], TensorProto.FLOAT, {}, [0, 0]),
            (["a", "b"], TensorProto.FLOAT, OrderedDict({np.str_("b"): np.float32(2), "a": True}), [1, 2]),
            (["a", "b"], TensorProto.DOUBLE, {"a": 0.1, "b": 2**70}, [0.1, 2**70]),
            (["a", "b"], TensorProto.INT64, {"a": 2**62 + 1, "b": 3.0}, [2**62 + 1, 3]),
            ([5, -1], TensorProto.FLOAT, {-1: 2, 5: 1}, [1, 2]),
            ([5, -1], TensorProto.STRING, {np.int32(-1): "größe"}, ["", "größe"]),
        ]
        for vocabulary, values, x, expected in cases:
            with self.subTest(x):
                self.assertEqual(run(maps.vectorize(vocabulary, values), x).tolist(), [expected])

    def test_maps_pass_through(self) -> None:
        for values, x in (
            (TensorProto.DOUBLE, {1: 0.1}),
            (TensorProto.STRING, {1: "a"}),
            (TensorProto.INT64, {1: 2**60}),
        ):
            self.assertEqual(run(maps.identity(maps.map_type(TensorProto.INT64, values)), x), x)
        lists: list[list[dict[str, float]]] = [[{"a": 1.0, "b": 2.0}, {"b": 4.0, "a": 3.0}], [], [{}]]
        for rows in lists:
            self.assertEqual(run(maps.identity(maps.list_type(TensorProto.STRING)), rows), rows)

    def test_refusals_name_the_cause(self) -> None:
        words, numbers = maps.vectorize(["a"]), maps.vectorize([1])
        rows = maps.identity(maps.list_type(TensorProto.STRING))
        cases: list[tuple[onnx.ModelProto, Any, str]] = [
            (words, {1: 2.0}, "key 1 is not a string"),
            (words, {"a": "2"}, "value '2' is not of type float32"),
            (words, {"a": None}, "value None"),
            (words, {"a": [1.0]}, r"value \[1.0\]"),
            (words, {"a": 1, b"a": 2}, "twice"),
            (words, [{"a": 1.0}], "one dict in each run"),
            (words, ROWS, "map"),
            (numbers, {"1": 2.0}, "key '1' is not of type int64"),
            (numbers, {1.5: 2.0}, "key 1.5"),
            (numbers, {2**63: 2.0}, "'x'"),
            (maps.vectorize(["a"], TensorProto.INT64), {"a": 1.5}, "value 1.5 is not of type int64"),
            (rows, {"a": 1.0}, "a list of dicts"),
            (rows, [{"a": 1.0}, {"b": 1.0}], "the same keys"),
            (maps.zip_rows(["a"]), {"a": 1.0}, "dict"),
        ]
        for model, x, message in cases:
            with self.subTest(message), self.assertRaisesRegex(ortlite.InvalidArgument, message):
                run(model, x)

    def test_values_and_bindings(self) -> None:
        session = session_of(maps.zip_rows(["z", "a"]))
        binding = session.io_binding()
        binding.bind_cpu_input("x", ROWS)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        self.assertEqual(binding.copy_outputs_to_cpu(), [ZIPPED])
        feed = {"x": ortlite.OrtValue.ortvalue_from_numpy(ROWS)}
        for [value] in (
            binding.get_outputs(),
            session.run_with_ort_values(None, feed),
            session.run_on_device(None, feed),
        ):
            self.assertEqual(value.data_type(), "seq(map(string,tensor(float)))")
            self.assertEqual((value.has_value(), value.is_tensor(), value.is_tensor_sequence()), (True, False, False))
            self.assertRaises(ortlite.InvalidArgument, value.numpy)
            self.assertEqual(run(maps.identity(maps.list_type(TensorProto.STRING)), value), ZIPPED)
        binding.bind_ortvalue_output("y", ortlite.OrtValue.ortvalue_from_numpy(ROWS.copy()))
        self.assertRaisesRegex(ortlite.InvalidArgument, "tensor", session.run_with_iobinding, binding)

    def test_backend(self) -> None:
        model = maps.vectorize_and_zip(["x", "b"], [1, 2])
        for inputs in {"x": 3.0}, [{"x": 3.0}], {"x": {"x": 3.0}}:
            self.assertEqual(ortlite.backend.run(model, inputs)[0], [{1: 3.0, 2: 0.0}])
        self.assertEqual(ortlite.backend.run_node(maps.vectorizer(["a", "b"]), [{"b": 0.5}])[0].tolist(), [[0, 0.5]])
        self.assertEqual(ortlite.backend.run_node(maps.zipper(["z", "a"]), [ROWS])[0], ZIPPED)
