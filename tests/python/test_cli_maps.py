"""Maps, and sequences of maps, in every command."""

import json
import sys
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python import maps
from tests.python.cases.kit import floats, ints, op
from tests.python.command import CommandTest

WORDS = maps.vectorize(["a", "city=Oslo"])
ZIPPED = maps.vectorize_and_zip(["a", "b"], ["z", "\x1b[2J"])


class MapTest(CommandTest):
    def query(self, command: str, model: onnx.ModelProto, *words: str, status: int = 0) -> Any:
        return json.loads(self.ortlite(command, self.write("m.onnx", model), *words, "--json", status=status).stdout)

    def values(self, model: onnx.ModelProto, *words: str) -> Any:
        return self.query("run", model, *words)["outputs"][0]["values"]

    def test_json_is_typed_or_in_a_file(self) -> None:
        text = '{"city=Oslo": true, "a": 0.1, "other": 7}'
        files = [self.write(f"{code}.json", f"\r\n{text}\r\n".encode(code)) for code in ("utf-8-sig", "utf-16")]
        for word in text, f"x={text}", *files:
            self.assertEqual(self.values(WORDS, word), [[0.1, 1]])
        self.assertEqual(self.values(WORDS, "{}"), [[0, 0]])
        self.assertEqual(self.values(maps.vectorize(["a"], TensorProto.INT64), f'{{"a": {2**53 + 1}}}'), [[2**53 + 1]])
        self.assertEqual(self.values(maps.vectorize([5, -1], TensorProto.STRING), '{"-1": "\\u00e9"}'), [["", "é"]])

    def test_several_maps(self) -> None:
        for text in '[{"a": 1}, {"city=Oslo": null}]', '{"a": 1}\n{"city=Oslo": null}\n':
            self.assertEqual(self.values(WORDS, self.write("x.json", text.encode())), [[1, 0], [0, "nan"]])
        rows = maps.identity(maps.list_type(TensorProto.STRING))
        self.assertEqual(self.values(rows, '[{"a": 1, "b": 2}, {"b": 4, "a": 3}]'), [[1, 2], [3, 4]])
        self.assertEqual(self.values(rows, "[]"), [])

    def test_refusals(self) -> None:
        for model, content, message in [
            (WORDS, b'{"a": 1, "a": 2}', 'map 1: the key "a" is in a map twice'),
            (WORDS, b'{"city": "Oslo"}', 'A category is written as "city=Oslo": 1'),
            (WORDS, b'{"a": 1}\n{"a": [1]}', 'map 2: the value of "a" is neither'),
            (WORDS, b'{"a": 1e39}', "does not fit the float32"),
            (WORDS, b'{"a": 1', "malformed"),
            (WORDS, b'{"a": 1} x', "malformed at map 2"),
            (WORDS, b"[1]", "map 1 is not an object"),
            (WORDS, b"", "is empty"),
            (WORDS, b"[]", "holds no map"),
            (WORDS, floats([1]), "is a map from string to float32, which"),
            (maps.vectorize([1]), b'{"1.5": 1}', 'the key "1.5" is not an int64'),
            (maps.identity(maps.list_type(TensorProto.STRING)), b'[{"a": 1}, {"b": 1}]', "map 1 and map 2 differ"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refusal(model, x=content))

    def test_reports(self) -> None:
        text = self.run_model(ZIPPED, x=b'{"a": 0.25, "b": 0.75}').stdout
        self.assertIn("y: a sequence of 1 map from string to float32[1,2]", text)
        self.assertIn('"z": 0.25', text)
        self.assertNotIn("\x1b", text + self.run_model(ZIPPED, "--top=2", x=b"{}").stdout)
        (output,) = self.query("run", ZIPPED, '{"a": 0.25, "b": 0.75}', "--top=1", "--output=-")["outputs"]
        self.assertEqual((output["keys"], output["values"]), (["\x1b[2J", "z"], [[0.75, 0.25]]))
        self.assertEqual([(best["label"], best["probability"]) for best in output["top"]], [("\x1b[2J", 0.75)])

    def test_labels_are_not_ranked_as_scores(self) -> None:
        rows = helper.make_tensor_type_proto(TensorProto.FLOAT, [None, 2])
        nodes = [op("ArgMax", "x", "label", axis=1, keepdims=0), maps.zipper([3, 5])]
        outputs = {"label": onnx.TypeProto(), "y": maps.list_type(TensorProto.INT64)}
        label, y = self.query("run", maps.model(nodes, {"x": rows}, outputs), "[[0,1],[1,0]]", "--top=1")["outputs"]
        self.assertEqual(("top" in label, [best["label"] for best in y["top"]]), (False, ["5", "3"]))

    def test_saved_maps_can_be_expected(self) -> None:
        model, x = maps.zip_rows([3, 7]), "[[1,2],[3,4]]"
        self.query("run", model, x, "--output-dir=out", "--output=all.npz", "--output=values.npy")
        self.assert_same(self.saved("y"), floats([[1, 2], [3, 4]]))
        self.assert_same(self.saved("y.keys"), ints([3, 7]))
        swapped: dict[str, Any] = {"y": floats([[2, 1], [4, 3]]), "y.keys": ints([7, 3])}
        np.savez(self.folder / "swapped.npz", **swapped)
        for expected in "out", "all.npz", "values.npy", "swapped.npz":
            self.assertTrue(self.query("compare", model, x, f"--expect={expected}")["passed"])
            self.query("compare", model, "[[1,2],[3,5]]", f"--expect={expected}", status=1)
        (verdict,) = self.query("compare", maps.zip_rows([4, 7]), x, "--expect=out", status=1)["outputs"]
        self.assertIn('the key "4"', verdict["difference"])

    def test_inspect(self) -> None:
        found = self.query("inspect", maps.vectorize_and_zip(["a"], [1]), "--plan", "--nodes")
        facts = [
            (value["sequence"], value["key_dtype"], value["dtype"]) for value in found["inputs"] + found["outputs"]
        ]
        self.assertEqual((facts, found["error"]), ([(False, "string", "float32"), (True, "int64", "float32")], None))
        text = self.ortlite("inspect", "m.onnx").stdout
        self.assertIn("map from string to float32", text)
        self.assertIn("sequence of maps from int64 to float32", text)

    def test_seeded_maps_use_the_vocabulary(self) -> None:
        (verdict,) = self.query("compare", ZIPPED)["outputs"]
        self.assertTrue(verdict["agrees"] and verdict["standard_deviation"] > 0)
        self.assertTrue(self.query("profile", ZIPPED, "--runs=1")["steps"])
        self.assertEqual(self.query("compare", ZIPPED, '{"a": null}', status=1)["first_nan"]["tensor"], "x")

    def test_bench_holds_them_against_onnxruntime(self) -> None:
        for model in ZIPPED, maps.vectorize_and_zip([4, 2], [9, 1]):
            against = self.query("bench", model, "--runs=1", "--against=onnxruntime", "--python", sys.executable)
            self.assertEqual([(each["name"], each["agrees"]) for each in against["against"]["outputs"]], [("y", True)])

    def test_stored_cases(self) -> None:
        self.write("case/model.onnx", maps.vectorize_and_zip(["a", "b"], [9, 1]))
        self.write("case/test_data_set_0/input_0.pb", stored_map(TensorProto.STRING, {b"b": 2}))
        for status, expected in (0, {1: 2, 9: 0}), (1, {1: 0, 9: 2}), (1, {1: 2}):
            sequence = helper.make_sequence("y", onnx.SequenceProto.MAP, [stored_map(TensorProto.INT64, expected)])
            self.write("case/test_data_set_0/output_0.pb", sequence)
            self.ortlite("test", "case", status=status)


def stored_map(key_type: int, entries: dict[Any, int]) -> onnx.MapProto:
    values = [numpy_helper.from_array(floats(value)) for value in entries.values()]
    return helper.make_map("map", key_type, list(entries), helper.make_sequence("", onnx.SequenceProto.TENSOR, values))
