"""What InferenceSession offers beyond, or more strictly than, onnxruntime."""

import copy
import gc
import os
import pickle
import threading
import tracemalloc
import types
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np
import onnx
from numpy.testing import assert_allclose

import ortlite
from tests.python.binding.support import (
    NEGATE,
    WEIGHTS,
    BindingTest,
    X,
    assert_updates_a_cache,
    identity,
    model,
    parse,
    product,
    run,
)
from tests.python.cases.kit import info, op
from tests.python.command import model_of

RANDOM = model("() => (float[4] y) { y = RandomUniform<shape = [4]>() }")


class OnlyDlpack:
    def __init__(self, array: Any, device: int = 1) -> None:
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: (device, 0)


class Labelled(ortlite.InferenceSession):
    def __init__(self, source: Any, label: str) -> None:
        super().__init__(source)
        self._model = self._options = self.label = label

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> list[Any]:
        return [self.label, *super().run(output_names, input_feed, run_options)]


class ValueTest(BindingTest):
    def test_reads_any_strides_alignment_and_byte_order(self) -> None:
        block = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        unaligned = np.frombuffer(b"-" + block.tobytes(), np.float32, offset=1).reshape(block.shape)
        record = np.zeros(block.shape, [("flag", "u1"), ("value", "f4")])
        record["value"] = block
        views = [block.T, block[::-1, :, ::-2], np.broadcast_to(block[0], (5, 3, 4)), unaligned, record["value"]]
        session = ortlite.InferenceSession(model("(float[A,B,C] x) => (float[A,B,C] y) { y = Neg(x) }"))
        for view in [*views, block.astype(">f4"), block.astype(">f4").T, np.ma.array(block), memoryview(block.data)]:
            self.assert_same(session.run(None, {"x": view})[0], -np.array(view, np.float32))
        for view in (block, block.T, block[:, ::2]):
            self.assert_same(session.run(None, {"x": OnlyDlpack(view)})[0], -view)

    def test_does_not_copy_contiguous_inputs(self) -> None:
        """The first node changes the caller's array, and the second sees that."""
        array = np.zeros(1000, np.float32)

        def touch(node: Any, inputs: Any) -> Any:
            array[:] += 1
            return [0]

        operator = ortlite.CustomOperator("my", "Touch", lambda node, inputs: [(np.float32, ())], touch)
        source = model("(float[N] x) => (float[N] y) { zero = my.Touch(x) y = Add(x, zero) }")
        for value in (array, OnlyDlpack(array), ortlite.OrtValue.ortvalue_from_numpy(array)):
            self.assert_same(run(source, value, operators=[operator]), array)

    def test_results_are_writable_and_outlive_everything(self) -> None:
        source = model("""(float[2,2] x) => (float[2,2] x, float[2] w, float[2,2] y, float[2,2] y)
                          <float[2] w = {5, 6}> { y = Neg(x) }""")
        session, x = ortlite.InferenceSession(source), X.copy()
        first = session.run(None, {"x": x})
        for result in first:
            result += 1
        self.assert_same(x, X)
        self.assert_same(session.run(None, {"x": 2 * X})[1], np.array([5, 6], np.float32))
        del session
        gc.collect()
        self.assert_same(first, [X + 1, np.array([6, 7], np.float32), 1 - X, 1 - X])

    def test_scalars_and_tuples(self) -> None:
        for value in (1.5, np.float32(1.5)):
            self.assert_same(run(identity("float"), value), np.array(1.5, np.float32))
        self.assert_same(run(identity("string"), "text"), np.array("text", object))
        self.assert_same(run(NEGATE, ((1, 2), (3, 4))), -X)
        self.assert_same(run(identity("seq(int32[N])"), [[1], [2, 3]]), [np.int32([1]), np.int32([2, 3])])  # type: ignore[arg-type]

    def test_types_of_ml_dtypes(self) -> None:
        names = {"bfloat16": "bfloat16", "float8e5m2": "float8_e5m2", "int4": "int4", "uint4": "uint4"}
        for declared, name in names.items():
            values = np.array([1, 7, 0, 3, 2] if name == "uint4" else [1, -8, 0, 7, -2], np.float32)
            narrow = values.astype(getattr(ml_dtypes, name))
            self.assert_same(run(model(f"({declared}[5] x) => (float[5] y) {{ y = Cast<to = 1>(x) }}"), narrow), values)
            self.assert_same(run(identity(f"{declared}[5]"), narrow[::-1]), narrow[::-1])

    def test_elements_of_six_bits_straddle_bytes(self) -> None:
        for code in onnx.TensorProto.FLOAT6E2M3, onnx.TensorProto.FLOAT6E3M2:
            narrow = np.arange(63, dtype=np.uint8).view(onnx.helper.tensor_dtype_to_np_dtype(code))
            values = narrow.astype(np.float32)
            for x, y, to in (narrow, values, onnx.TensorProto.FLOAT), (values, narrow, code):
                cast = model_of([op("Cast", "x", to=to)], [info("x", x)], opset=28)
                self.assert_same(run(cast.SerializeToString(), x), y)

    def test_strings_keep_every_byte(self) -> None:
        texts = np.array(["a\0b", "\udcff", b"\xff\xfe", "🙂"], object)
        self.assertEqual(run(identity("string[N]"), texts).tolist(), ["a\0b", "\udcff", "\udcff\udcfe", "🙂"])
        for dtype in ("S2", ">U2", np.dtypes.StringDType()):
            self.assertEqual(run(identity("string[N]"), np.array(["ab", "c"], dtype)).tolist(), ["ab", "c"])

    def test_refuses_bad_values_by_name(self) -> None:
        bad = [[[None, 1]], [["1", "2"]], {"a": 1}, object(), np.zeros((1, 2), "M8[s]"), X.astype(np.longdouble)]
        for value in [*bad, X.astype(object), [[1j, 1]], OnlyDlpack(X, device=2)]:
            with self.subTest(value), self.assertRaisesRegex(ortlite.InvalidArgument, "input .x."):
                run(NEGATE, value)
        with self.assertRaisesRegex(ortlite.InvalidArgument, 'no input ""'):
            ortlite.InferenceSession(NEGATE).run(None, {"": X})
        for feed in ([X], X, {1: X}):
            with self.assertRaises(TypeError):
                ortlite.InferenceSession(NEGATE).run(None, feed)  # type: ignore[arg-type]

    def test_a_misfitting_output_leaves_all_places_untouched(self) -> None:
        session = ortlite.InferenceSession(NEGATE)
        binding, good = session.io_binding(), np.zeros_like(X)
        binding.bind_cpu_input("x", X)
        binding.bind_ortvalue_output("twice", ortlite.OrtValue.ortvalue_from_numpy(good))
        binding.bind_ortvalue_output("y", ortlite.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32))
        with self.assertRaisesRegex(ortlite.InvalidArgument, r'"y" is float32 ?\[2,2\], but the tensor given for it'):
            session.run_with_iobinding(binding)
        self.assertFalse(good.any())

    def test_an_input_that_cannot_be_shared_is_read_when_it_is_given(self) -> None:
        session, block, rows, queued = ortlite.InferenceSession(NEGATE), X.T.copy(), X.tolist(), list[Any]()
        bindings = [session.io_binding() for _ in range(2)]
        for binding, x in zip(bindings, (OnlyDlpack(block.T), rows), strict=True):
            binding.bind_cpu_input("x", x)
            binding.bind_output("y")
        with mock.patch("ortlite._background.start", lambda work, *_: queued.append(work)):
            session.run_async(["y"], {"x": block.T}, lambda *_: None, None)
        block[...], rows[0][0] = 0, 0
        self.assert_same(queued[0](), [-X])
        for binding in bindings:
            session.run_with_iobinding(binding)
            self.assert_same(binding.copy_outputs_to_cpu(), [-X])

    def test_a_cache_is_updated_in_place(self) -> None:
        assert_updates_a_cache(self, "cpu")

    def test_allocated_outputs_keep_an_input_that_is_overwritten(self) -> None:
        source = model("""(float[2,2] x) => (float[2,2] y, float[2,2] same, seq(float[2,2]) listed) {
            y = Neg(x) same = Identity(x) listed = SequenceConstruct(x) }""")
        session, x = ortlite.InferenceSession(source), ortlite.OrtValue.ortvalue_from_numpy(X.copy())
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("same")
        binding.bind_ortvalue_output("y", x)
        binding.bind_output("listed")
        session.run_with_iobinding(binding)
        self.assert_same(binding.copy_outputs_to_cpu(), [X, -X, [X]])

    def test_places_that_a_run_cannot_write_to_get_a_copy(self) -> None:
        session, block = ortlite.InferenceSession(NEGATE), np.arange(6, dtype=np.float32).reshape(3, 2)
        binding = session.io_binding()
        binding.bind_cpu_input("x", block[:2])
        binding.bind_ortvalue_output("y", ortlite.OrtValue.ortvalue_from_numpy(block[1:]))
        session.run_with_iobinding(binding)
        self.assertEqual(block.tolist(), [[0, 1], [0, -1], [-2, -3]])
        for declared, x in (
            ("string", np.array(["a", "b"], object)),
            ("int4", X[0].astype(ml_dtypes.int4)),
            ("bfloat16", X[0].astype(ml_dtypes.bfloat16)),
        ):
            session, place = ortlite.InferenceSession(identity(f"{declared}[2]")), x[::-1].copy()
            binding = session.io_binding()
            binding.bind_cpu_input("x", x)
            binding.bind_ortvalue_output("y", ortlite.OrtValue.ortvalue_from_numpy(place))
            session.run_with_iobinding(binding)
            self.assert_same(place, x)

    def test_enqueue_on_the_cpu_is_complete_at_once(self) -> None:
        session, y = ortlite.InferenceSession(NEGATE), np.zeros_like(X)
        session.enqueue({"y": OnlyDlpack(y)}, {"x": X})
        self.assert_same(y, -X)
        session.synchronize()
        self.assert_same(session.run_on_device(None, {"x": X})[0].numpy(), -X)
        for place in y.T, y.tolist(), None, np.broadcast_to(y, y.shape):
            with self.assertRaisesRegex(ortlite.InvalidArgument, "output .y."):
                session.enqueue({"y": place}, {"x": X})


class SessionTest(BindingTest):
    def test_any_tensor_is_an_output_and_any_mapping_a_feed(self) -> None:
        feed = types.MappingProxyType({"x": X})
        self.assert_same(ortlite.InferenceSession(NEGATE).run(["twice", "y"], feed), [2 * X, -X])

    def test_external_data_of_bytes(self) -> None:
        content = self.save_in_two_files().read_bytes()
        for data in (self.folder, {"weights.bin": WEIGHTS.data}):
            self.assert_same(run(bytearray(content), X, external_data=data), X @ WEIGHTS)
        with self.assertRaisesRegex(ortlite.Fail, r"weights\.bin"):
            ortlite.InferenceSession(content)

    def test_odd_paths_and_names(self) -> None:
        path = self.folder / os.fsdecode(b"m\xff \n.onnx")
        path.write_bytes(identity("float[2,2]").replace(b"x", b"\xff"))
        session = ortlite.InferenceSession(path)
        self.assert_same(session.run(None, {session.get_inputs()[0].name: X})[0], X)
        with self.assertRaisesRegex(ortlite.InvalidArgument, "null character"):
            ortlite.InferenceSession(f"{path}\0")

    def test_own_options(self) -> None:
        source = product().SerializeToString()
        self.assert_same(run(source, X, conv="direct", memory="low", mmap=True, device="cpu"), X @ WEIGHTS)
        with self.assertRaisesRegex(ortlite.Fail, "limit"):
            run(source, np.zeros((10000, 2), np.float32), memory_limit=1 << 20)
        bad: dict[str, Any] = {"conv": "x", "memory": "x", "device": "x", "precision": "fp16", "memory_limit": -1}
        for name, value in bad.items():
            with self.assertRaisesRegex(ortlite.InvalidArgument, name):
                run(source, X, **{name: value})
        with self.assertRaisesRegex(ortlite.InvalidArgument, "precision is 'tf32', but the CPU has only fp32 and bf16"):
            run(source, X, precision="tf32")
        with self.assertWarnsRegex(UserWarning, "devcie"):
            run(source, X, devcie="cuda")

    def test_cuda_as_a_provider_falls_back_but_as_the_device_is_required(self) -> None:
        providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        if ortlite.get_device() == "GPU":
            self.assert_same(run(NEGATE, X, providers=providers), run(NEGATE, X, device="cuda"))
            return
        self.assertEqual(ortlite.get_available_providers(), ["CPUExecutionProvider"])
        with self.assertWarnsRegex(UserWarning, "CUDAExecutionProvider"):
            self.assert_same(run(NEGATE, X, providers=providers), -X)
        with self.assertRaisesRegex(ortlite.Fail, "CUDA"):
            ortlite.InferenceSession(NEGATE, device="cuda")

    def test_release_memory(self) -> None:
        def resident_bytes() -> int:
            return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        source = model("""(float[N] x) => (float[1] y) <int64 axis = {0}> {
            sums = CumSum(x, axis) y = ReduceMax(sums) }""")
        session, x = ortlite.InferenceSession(source), np.ones(10_000_000, np.float32)
        self.assertEqual(session.run(None, {"x": x})[0], x.size)
        before = resident_bytes()
        session.release_memory()
        self.assertGreater(before - resident_bytes(), x.nbytes / 2)
        self.assertEqual(session.run(None, {"x": x[:5]})[0], 5)

    def test_logging(self) -> None:
        proto = parse("(float x) => (float y) { y = Neg(x) }")
        proto.ir_version = 99
        (self.folder / "new.onnx").write_bytes(proto.SerializeToString())
        printed = self.script("""
            for severity in (1, 2, 3):
                ortlite.set_default_logger_severity(severity)
                run("new.onnx", 1)
                print("--", file=sys.stderr)
        """).stderr.split("--")
        self.assertEqual([("note" in text, "warning" in text) for text in printed[:3]], [(1, 1), (0, 1), (0, 0)])

    def test_seed(self) -> None:
        self.addCleanup(setattr, ortlite._environment.defaults, "seed", None)
        ortlite.set_seed(5)
        first, second = ortlite.InferenceSession(RANDOM), ortlite.InferenceSession(RANDOM)
        draws = first.run(None, {})
        self.assert_same(second.run(None, {}), draws)
        self.assertFalse(np.array_equal(first.run(None, {}), draws))

    def test_a_nodes_seed_starts_one_stream_however_the_session_is_used(self) -> None:
        source = model("""() => (float[4] y) { x = RandomUniform<shape = [4], seed = 1.0>() y = my.Meet(x) }""")
        together = threading.Barrier(1)

        def meet(_: Any, x: Any) -> Any:
            together.wait()
            return x

        operators = [ortlite.CustomOperator("my", "Meet", lambda _, x: x, meet)]
        alone, shared = (ortlite.InferenceSession(source, operators=operators) for _ in range(2))
        want = [alone.run(None, {})[0].tolist() for _ in range(4)]
        self.assertEqual(len(set(map(tuple, want))), 4)
        together = threading.Barrier(3)
        with ThreadPoolExecutor(3) as pool:
            self.assertCountEqual(pool.map(lambda _: shared.run(None, {})[0].tolist(), range(3)), want[:3])
        together = threading.Barrier(1)
        shared.release_memory()
        self.assertEqual(shared.run(None, {})[0].tolist(), want[3])

    def test_an_unpickled_session_starts_its_streams_anew(self) -> None:
        session = ortlite.InferenceSession(model("() => (float[4] y) { y = RandomNormal<shape = [4], seed = 1.0>() }"))
        want = [session.run(None, {}) for _ in range(2)]
        copied = pickle.loads(pickle.dumps(session))
        self.assert_same([copied.run(None, {}) for _ in range(2)], want)
        self.assertFalse(np.array_equal(want[0], want[1]))

    def test_optional_operators_are_registered(self) -> None:
        if not (Path(ortlite.__file__).parent / "ortlite_codecs.so").exists():
            raise unittest.SkipTest("built without the codecs")
        source = model('(string[N] x) => (bool[N] y) { y = RegexFullMatch<pattern = "a+">(x) }')
        self.assertEqual(run(source, ["aa", "ab"]).tolist(), [True, False])


class PickleTest(BindingTest):
    def test_carries_external_data(self) -> None:
        path = self.save_in_two_files()
        with chdir(self.folder):
            sessions = [
                ortlite.InferenceSession(path.name, ortlite.SessionOptions(intra_op_num_threads=1)),
                ortlite.InferenceSession(path.read_bytes(), external_data="."),
            ]
        pickles = [pickle.dumps(session) for session in sessions]
        for file in self.folder.iterdir():
            file.unlink()
        for pickled in pickles:
            self.assert_same(copy.deepcopy(pickle.loads(pickled)).run(None, {"x": X})[0], X @ WEIGHTS)
        self.assertEqual(pickle.loads(pickles[0]).get_session_options().intra_op_num_threads, 1)

    def test_loads_what_the_first_release_pickled(self) -> None:
        """The file holds two sessions of `product()`: one with the defaults, and one with external data and options."""
        plain, tuned = pickle.loads(Path(__file__).with_name("sessions_0.1.0.pickle").read_bytes())
        for session in plain, tuned:
            self.assert_same(session.run(None, {"x": X})[0], X @ WEIGHTS)
        self.assertEqual(tuned.get_session_options().intra_op_num_threads, 1)

    def test_refuses_files_that_have_changed(self) -> None:
        def rewrite_keeping_size_and_time(file: Path) -> None:
            before = file.stat()
            file.write_bytes(file.read_bytes()[::-1])
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

        for name in ("model.onnx", "weights.bin"):
            for change in (rewrite_keeping_size_and_time, Path.unlink):
                session = ortlite.InferenceSession(self.save_in_two_files())
                change(self.folder / name)
                with self.assertRaisesRegex(ortlite.Fail, f"{name}' has been changed or removed"):
                    pickle.dumps(session)
                self.assert_same(session.run(None, {"x": X})[0], X @ WEIGHTS)

    def test_keeps_no_copy_of_the_files(self) -> None:
        weights = np.ones((2, 1 << 18), np.float32)
        path = self.save_in_two_files(weights)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        session = ortlite.InferenceSession(path)
        self.assertGreater(len(pickle.dumps(session)), weights.nbytes)
        self.assertLess(tracemalloc.get_traced_memory()[0], weights.nbytes / 10)

    def test_carries_its_precision_by_name(self) -> None:
        # Earlier releases wrote "fp32" for their default, which must not come to mean "auto".
        for session, name in [
            (ortlite.InferenceSession(NEGATE), "auto"),
            (ortlite.InferenceSession(NEGATE, precision="fp32"), "fp32"),
        ]:
            self.assertEqual(pickle.loads(pickle.dumps(session)).__getstate__()["settings"].precision, name)

    def test_subclass(self) -> None:
        session = pickle.loads(pickle.dumps(Labelled(NEGATE, "mine")))
        label, result = session.run(None, {"x": X})
        self.assertEqual(label, "mine")
        assert_allclose(result, -X)
        assert_allclose(session.run_with_ort_values(None, {"x": X})[0], -X)
