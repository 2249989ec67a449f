"""The command's arguments, and its subcommands."""

import json
import sys
from typing import Any

import numpy as np
from onnx import numpy_helper

from tests.python.cases.kit import count, floats, info, ints, op
from tests.python.check import Array
from tests.python.command import CommandTest, model_of, untyped


class ArgumentsTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        inputs = [info(name, floats([0])) for name in ("a", "a=b", "c")]
        self.write("m.onnx", model_of([op("Concat", "a,a=b,c", axis=0)], inputs))
        for name, value in ("1", 1), ("2", 2), ("lr=3", 3):
            self.write(name, floats([value]))

    def test_ways_to_pass_inputs(self) -> None:
        for line in [
            "m.onnx --input c=lr=3 --input a=b=2 --input a=1",
            "m.onnx --input 1 2 --input lr=3",
            "m.onnx 1 -i 2 lr=3",
            "--input a=b=2 m.onnx 1 lr=3 --threads 1",
        ]:
            self.assertIn("[1, 2, 3]", self.ortlite("run", *line.split()).stdout, line)

    def test_inputs_that_do_not_match_the_model(self) -> None:
        for line, message in [
            ("1", 'missing input "a=b", "c"'),
            ("1 2 1 2", "no input is left"),
            ("a=1 a=2", "given twice"),
            ("d=1", 'there is no input "d". The model takes:\n  a: float32[1]'),
            ("1 2 absent", "absent"),
        ]:
            self.assertIn(message, self.ortlite("run", "m.onnx", *line.split(), status=1).stderr)

    def test_bad_usage(self) -> None:
        flags = "--threads -1", "--threads 1.5", "--isa sse", "--seed -1", "--conv fft", "--unknown", "--plan"
        lines = ["", "walk", "run", "test", *(f"run m.onnx {flag}" for flag in flags)]
        lines += [f"bench m.onnx {flag}" for flag in ("--runs 0", "--seconds nan", "--runs 1 --seconds 1")]
        for line in lines:
            with self.subTest(line):
                self.assertEqual(self.ortlite(*line.split(), status=2).stdout, "")

    def test_help_and_version(self) -> None:
        self.assertIn("--output-dir", self.ortlite("run", "--help").stdout)
        self.assertRegex(
            self.ortlite("--version").stdout, r"^ortlite \d+\.\d+\.\d+\ninstruction sets: .+\ndevices: cpu"
        )

    def test_seed(self) -> None:
        model = model_of([op("RandomNormal", "", shape=[4])])
        first, again, other = (self.run_model(model, f"--seed={seed}").stdout for seed in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)


class TimingTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        x = count(8, 16)
        node = op("MatMul", "x,w", name='"product"\x1b?')
        model = model_of([node], [info("x", x)], initializers=[numpy_helper.from_array(count(16, 4), "w")])
        self.arguments = (
            self.write("m.onnx", model.SerializeToString().replace(b"\x1b?", b"\x1b\xff")),
            self.write("x", x),
        )

    def test_bench(self) -> None:
        report = json.loads(self.ortlite("bench", *self.arguments, "--runs=5", "--threads=1", "--json").stdout)
        self.assertEqual((report["runs"], report["threads"]), (5, 1))
        self.assertTrue(0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"])
        self.assertGreater(min(report["load_ms"], report["first_run_ms"]), 0)
        self.assertLess(report["arena_mib"], report["peak_rss_mib"])
        self.assertIn("runs: 1)", self.ortlite("bench", *self.arguments, "--seconds=0").stdout)

    def test_bench_of_sessions_at_once(self) -> None:
        flags = ["--runs=5", "--concurrency=3", "--json", "--against=onnxruntime", f"--python={sys.executable}"]
        for threads in (1, 2):
            report = json.loads(self.ortlite("bench", *self.arguments, *flags, f"--threads={threads}").stdout)
            peer = report["against"]
            self.assertEqual((report["runs"], peer["runs"], report["concurrency"]), (15, 15, 3))
            self.assertLessEqual(report["p90_ms"], report["p99_ms"])
            self.assertAlmostEqual(peer["throughput_ratio"], report["runs_per_second"] / peer["runs_per_second"])
        text = self.ortlite("bench", *self.arguments, "--runs=1", "--concurrency=64").stdout
        self.assertRegex(text, r"runs a second, 64 at once; p99 ")
        self.ortlite("bench", *self.arguments, "--concurrency=0", status=2)

    def test_profile(self) -> None:
        report = json.loads(self.ortlite("profile", *self.arguments, "--json", "--trace=new/trace.json").stdout)
        (product,) = (step for step in report["steps"] if step["flops"])
        self.assertEqual(product["nodes"], ['"product"\x1b\ufffd'])
        self.assertEqual(product["flops"], 2 * 8 * 16 * 4)
        self.assertEqual((type(product["flops"]), type(product["bytes"])), (int, int))
        self.assertAlmostEqual(
            product["share_of_peak"], product["gflops_per_second"] / report["peak_gflops_per_second"]
        )
        self.assertGreater(product["bound_ms"], 0)
        self.assertAlmostEqual(report["bound_ms"], sum(step["bound_ms"] for step in report["steps"]))
        self.assertLessEqual(report["bound_ms"], report["total_ms"] * 1.001)
        self.assertAlmostEqual(sum(kernel["share"] for kernel in report["kernels"]), 1)
        events = json.loads((self.folder / "new/trace.json").read_text())["traceEvents"]
        self.assertEqual([event["name"] for event in events], [step["kernel"] for step in report["steps"]])
        self.assertRegex(self.ortlite("profile", *self.arguments).stdout, r'GFLOP/s.*"product"\\x1b\\xff \(MatMul\)')


class TestDataTest(CommandTest):
    def add(self, case: str, got: Array, expected: Array, data_set: int = 0) -> None:
        self.write(f"{case}/model.onnx", model_of([op("Identity", "x")], untyped("x")))
        self.write(f"{case}/test_data_set_{data_set}/input_0.pb", numpy_helper.from_array(got))
        self.write(f"{case}/test_data_set_{data_set}/output_0.pb", numpy_helper.from_array(expected))

    def errors(self, *arguments: str) -> dict[str, Any]:
        report = json.loads(self.ortlite("test", *arguments, "--json", status=1).stdout)
        return {case["name"]: case["error"] for case in report["cases"] if not case["passed"]}

    def test_finds_each_kind_of_difference(self) -> None:
        self.add("all/deep/close", floats([1.0005, np.nan, np.inf]), floats([1, np.nan, np.inf]))
        differing = {
            "far": (floats([[1, 1.002]]), floats([[1, 1]]), "1 of 2 elements differ; at [0,1] got 1.002, expected 1"),
            "nan": (floats([np.nan]), floats([1]), "got nan"),
            "infinite": (floats([1]), floats([np.inf]), "expected inf"),
            "integer": (ints([2**60]), ints([2**60 + 1]), "differ"),
            "complex": (np.array([1j]), np.array([2j]), "differ"),
            "text": (np.array(["a"]), np.array(["b"]), 'got "a"'),
            "shape": (count(2), count(1, 2), "expected float32[1,2]"),
            "type": (count(2), ints([1, 2]), "expected int64[2]"),
        }
        for name, (got, expected, _) in differing.items():
            self.add(f"all/{name}", got, expected)
        errors = self.errors("all")
        self.assertEqual(errors.keys(), differing.keys())
        for name, (_, _, message) in differing.items():
            self.assertIn(message, errors[name])
        self.assertEqual(self.ortlite("test", "all", status=1).stdout.splitlines()[-1], "1 passed, 8 failed")

    def test_every_data_set_counts(self) -> None:
        self.add("case", count(1), count(1))
        self.assertEqual(self.ortlite("test", "case/").stdout, "1 passed, 0 failed\n")
        self.add("case", count(1), -count(1), data_set=1)
        self.assertIn("test_data_set_1", self.errors("case/")["case"])

    def test_tolerances(self) -> None:
        self.add("case", floats([1.05]), floats([1]))
        self.ortlite("test", "case", "--atol=0.1")
        self.write("case/data.json", b'{"rtol": 0.1}')
        self.ortlite("test", "case")
        self.ortlite("test", "case", "--rtol=0.01", status=1)

    def test_nothing_to_check_is_no_pass(self) -> None:
        self.assertIn("no test case", self.ortlite("test", ".", status=1).stderr)
        self.add("case", count(1), count(1))
        (self.folder / "case/test_data_set_0/output_0.pb").unlink()
        self.assertIn("0 output files", self.errors(".")["case"])


class OperatorsTest(CommandTest):
    def test_lists_the_registry(self) -> None:
        entries = {
            (entry["domain"], entry["name"]): entry for entry in json.loads(self.ortlite("operators", "--json").stdout)
        }
        self.assertEqual(entries["", "Conv"]["inputs"], {"min": 2, "max": 3})
        self.assertEqual(entries["", "Concat"]["inputs"], {"min": 1, "max": None})
        self.assertIn("float32", entries["", "Conv"]["types"])
        self.assertRegex(self.ortlite("operators").stdout, r"\nConv +ai.onnx +1 +2-3 +1 ")
