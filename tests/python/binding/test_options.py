"""The options of a session that replace its weights, or make it write files."""

import copy
import gc
import json
import pickle
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnxruntime.transformers import profile_result_processor

import ortlite
from ortlite import InferenceSession, OrtValue, SessionOptions
from tests.python.binding.support import COUNT, NEGATE, WEIGHTS, BindingTest, X, product, run


def replacing(weights: Any, **fields: Any) -> SessionOptions:
    options = SessionOptions(**fields)
    options.add_initializer("w", OrtValue.ortvalue_from_numpy(weights))
    return options


class InitializerTest(BindingTest):
    def test_a_session_and_its_pickle_keep_what_it_loaded(self) -> None:
        weights = -WEIGHTS
        session = InferenceSession(self.save_in_two_files(), replacing(weights))
        weights[:] = 0
        (self.folder / "weights.bin").unlink()
        for each in session, pickle.loads(pickle.dumps(session)), copy.deepcopy(session):
            self.assert_same(each.run(None, {"x": X})[0], -X @ WEIGHTS)

    def test_mistakes(self) -> None:
        with self.assertRaisesRegex(ortlite.Fail, r"float32\[2,512\], but its replacement is float32\[2,2\]"):
            InferenceSession(product().SerializeToString(), replacing(X))
        value = OrtValue.ortvalue_from_numpy(X)
        mistakes: list[Any] = [(["w"], [value], "already"), (["v"], [X], "OrtValue"), (["u", "v"], [value], "2 names")]
        for names, values, problem in mistakes:
            with self.assertRaisesRegex(ortlite.InvalidArgument, problem):
                replacing(X).add_external_initializers(names, values)


class SavingTest(BindingTest):
    def test_the_file_needs_nothing_of_the_original(self) -> None:
        (self.folder / "out").mkdir()
        target = self.folder / "out/saved.onnx"
        for weights, data_file in (WEIGHTS, ""), (WEIGHTS, "data.bin"), (-WEIGHTS, "data.bin"), (-WEIGHTS, ""):
            options = SessionOptions() if weights is WEIGHTS else replacing(weights)
            options.optimized_model_filepath = str(target)
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", data_file)
            InferenceSession(self.save_in_two_files(), options)
            (self.folder / "weights.bin").unlink()
            self.assert_same(run(target, X), X @ weights)
            [stored] = onnx.load(target, load_external_data=False).graph.initializer
            self.assertEqual(onnx.external_data_helper.uses_external_data(stored), bool(data_file))
        self.assertEqual(sorted(file.name for file in target.parent.iterdir()), ["data.bin", "saved.onnx"])

    def test_what_cannot_be_written_is_reported_and_harms_nothing(self) -> None:
        path = self.save_in_two_files()
        before = {file: file.read_bytes() for file in self.folder.iterdir()}
        for name in "model.onnx", "weights.bin", "model.ort", "absent/model.onnx":
            with self.assertWarnsRegex(UserWarning, "is not written"):
                InferenceSession(path, SessionOptions(optimized_model_filepath=str(self.folder / name)))
        self.assertEqual({file: file.read_bytes() for file in self.folder.iterdir()}, before)


class ProfileTest(BindingTest):
    def profiled(self, source: bytes) -> InferenceSession:
        return InferenceSession(source, SessionOptions(enable_profiling=True, profile_file_prefix=f"{self.folder}/p"))

    def test_holds_each_run_that_happened(self) -> None:
        session = self.profiled(product().SerializeToString())
        session.run(None, {"x": X})
        session.enqueue({"y": np.empty((1, 512), np.float32)}, {"x": X[:1]})
        binding = session.io_binding()
        binding.bind_cpu_input("x", np.tile(X, (2, 1)))
        binding.bind_output("y")
        (thread := threading.Thread(target=session.run_with_iobinding, args=(binding,))).start()
        thread.join()
        events = json.loads(Path(session.end_profiling()).read_text())
        self.assertEqual(session.end_profiling(), "")

        steps = [event for event in events if event["args"].get("op_name") == "MatMul"]
        runs = [event for event in events if event["name"] == "model_run"]
        self.assertEqual([step["args"]["output_shape"] for step in steps], [[2, 512], [1, 512], [4, 512]])
        self.assertEqual([each["tid"] for each in runs], [threading.get_native_id()] * 2 + [thread.native_id])
        for step, whole in zip(steps, runs, strict=True):
            self.assertTrue(events[0]["dur"] - 1 <= whole["ts"] <= step["ts"] <= whole["ts"] + whole["dur"])

    def test_onnxruntimes_script_reads_it(self) -> None:
        session = self.profiled(COUNT)
        for count in 3, 4:
            session.run(None, {"count": count})
        arguments = profile_result_processor.parse_arguments(["--input", session.end_profiling()])
        with redirect_stdout(None):
            lines = profile_result_processor.process_results(arguments.input, arguments)
        self.assertEqual([line.split()[2] for line in lines if line.endswith("CPU     \tAdd")], ["7"])

    def test_a_file_that_cannot_be_written(self) -> None:
        options = SessionOptions(enable_profiling=True, profile_file_prefix=f"{self.folder}/missing/p")
        self.assertRaisesRegex(ortlite.NoSuchFile, "missing/p", InferenceSession(NEGATE, options).end_profiling)
        with self.assertWarnsRegex(UserWarning, "the profile is not written"):
            InferenceSession(NEGATE, options)
            gc.collect()

    def test_a_session_that_ends_writes_it(self) -> None:
        self.profiled(NEGATE).run(None, {"x": X})
        gc.collect()
        [file] = self.folder.iterdir()
        self.assertEqual(file.read_text().count("model_run"), 1)


class BindingsTest(BindingTest):
    def test_an_allocated_output_follows_its_shape(self) -> None:
        session = InferenceSession(NEGATE)
        binding, outputs = session.io_binding(), []
        binding.bind_output("y")
        for x in X, X[:1]:
            binding.bind_cpu_input("x", x)
            session.run_with_iobinding(binding)
            outputs.append(binding.get_outputs()[0].numpy())
        self.assert_same(outputs, [-X, -X[:1]])

    def test_capsules(self) -> None:
        self.assert_same(run(NEGATE, X.__dlpack__()), -X)
        for dtype in np.bool_, np.int64, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2:
            array = X.astype(dtype)
            again = OrtValue.from_dlpack(OrtValue.ortvalue_from_numpy(array).to_dlpack())
            self.assert_same(again.numpy(), array)
            self.assertEqual(again.data_ptr(), array.ctypes.data)
