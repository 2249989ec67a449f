"""Tensors in device memory, streams, and the options of the CUDA provider."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ml_dtypes
import numpy as np

import ortlite
from ortlite import OrtValue
from tests.python.binding.emulated import foreign
from tests.python.binding.emulated.foreign import DlpackArray, InterfaceArray, OldDlpackArray, counter, make_stream
from tests.python.binding.support import NEGATE, BindingTest, X, assert_updates_a_cache, identity, model

CUDA = "CUDAExecutionProvider"
PRODUCERS = DlpackArray, OldDlpackArray, InterfaceArray
GATHER = model("(int64[N] x) => (float[N] y) <float[3] table = {5, 6, 7}> { y = Gather(table, x) }")


def on_card(source: bytes = NEGATE, **options: Any) -> ortlite.InferenceSession:
    return ortlite.InferenceSession(source, providers=[(CUDA, options)], device="cuda")


def uploaded(array: Any, device_id: int = 0) -> OrtValue:
    return OrtValue.ortvalue_from_numpy(array, "cuda", device_id)


def warmed(**options: Any) -> ortlite.InferenceSession:
    """The first runs of a shape plan and tune, and may wait."""
    session = on_card(**options)
    for _ in range(3):
        session.run_on_device(None, {"x": uploaded(X)})
        session.enqueue({"y": uploaded(X)}, {"x": uploaded(X)})
    session.synchronize()
    return session


class ConsumerTest(BindingTest):
    def test_inputs_are_read_in_order_with_or_without_a_stream(self) -> None:
        for producer in PRODUCERS:
            for session in warmed(), warmed(user_compute_stream=make_stream()):
                with self.subTest(producer.__name__):
                    self.assert_same(session.run(None, {"x": producer(X)})[0], -X)

    def test_a_stream_waits_for_no_other_work_and_nothing_is_copied(self) -> None:
        session, stream = warmed(), make_stream()
        for producer in PRODUCERS:
            x, bystander = producer(X), foreign.Array(X)
            before = counter("copied_bytes"), counter("device_synchronizations")
            [y] = session.run_on_device(None, {"x": x}, stream=stream)
            # The one copy is the producer's own.
            self.assertEqual(counter("copied_bytes") - before[0], X.nbytes)
            self.assertEqual(counter("device_synchronizations"), before[1])
            self.assert_same(bystander.read(make_stream()), 0 * X)
            self.assertEqual(y.device_name(), "cuda")
            self.assert_same(y.numpy(), -X)

    def test_a_producer_that_hides_its_stream_is_caught(self) -> None:
        """So the other tests would notice a missing wait."""
        session = warmed(user_compute_stream=make_stream())
        self.assertFalse(session.run(None, {"x": InterfaceArray(X, stream=None)})[0].any())

    def test_an_older_interface_works_on_the_default_stream(self) -> None:
        session, x = warmed(user_compute_stream=make_stream()), InterfaceArray(X, version=2, stream=None)
        foreign.order(x.stream, foreign.DEFAULT_STREAM)
        self.assert_same(session.run(None, {"x": x})[0], -X)

    def test_views(self) -> None:
        session, block = on_card(), np.arange(12, dtype=np.float32).reshape(6, 2)
        dense: list[Any] = [slice(1, 4), slice(5, None, 9), slice(0, 0)]
        for producer in PRODUCERS:
            for rows in dense:
                x = producer(block)
                x.view = x.view[rows]
                self.assert_same(session.run(None, {"x": x})[0], -block[rows])
            x = producer(block)
            for view in x.view[::2], x.view[:2].T, x.view[::-1]:
                x.view = view
                with self.assertRaisesRegex(ortlite.InvalidArgument, "input 'x'.*contiguous"):
                    session.run(None, {"x": x})

    def test_types(self) -> None:
        for declared, dtype in ("float16", "f2"), ("int64", "i8"), ("bool", "?"), ("uint8", "u1"), ("double", "f8"):
            for producer in DlpackArray, InterfaceArray:
                values = (X - 1).astype(dtype)
                self.assert_same(on_card(identity(f"{declared}[2,2]")).run(None, {"x": producer(values)})[0], values)
        x = DlpackArray(X.astype(ml_dtypes.bfloat16).view(np.uint16))
        x.code = 4
        self.assert_same(on_card(identity("bfloat16[2,2]")).run(None, {"x": x})[0], X.astype(ml_dtypes.bfloat16))

    def test_a_sequence(self) -> None:
        [result] = on_card(identity("seq(float[N])")).run_on_device(None, {"x": [DlpackArray(X[0]), X[1]]})
        self.assert_same(result._value, list(X))

    def test_refusals_name_the_input(self) -> None:
        opaque = DlpackArray(X)
        opaque.code = 3
        mistakes = {
            "mask": InterfaceArray(X, mask=InterfaceArray(X)),
            "stream 0": InterfaceArray(X, stream=0),
            "host memory": InterfaceArray(X, data=(X.ctypes.data, False)),
            ">f4": InterfaceArray(X, typestr=">f4"),
            "code 3": opaque,
            "GPU 1": DlpackArray(X, device_id=1),
            " 1": InterfaceArray(X, device_id=1),
            "float64": DlpackArray(X.astype(np.float64)),
        }
        session = on_card(user_compute_stream=make_stream())
        for cause, x in mistakes.items():
            with self.subTest(cause), self.assertRaisesRegex(ortlite.InvalidArgument, f"input .x.*{cause}"):
                session.run(None, {"x": x})
        for producer in PRODUCERS:
            with self.assertRaisesRegex(ortlite.InvalidArgument, "input 'x'.*not in host memory"):
                ortlite.InferenceSession(NEGATE).run(None, {"x": producer(X)})

    def test_from_dlpack_shares_memory_and_keeps_the_order(self) -> None:
        session = warmed(user_compute_stream=make_stream())
        wraps: list[Any] = [lambda x: x, lambda x: x.__dlpack__(), lambda x: x.__dlpack__(max_version=(1, 0))]
        for wrap in wraps:
            x = DlpackArray(X)
            value, memory = OrtValue.from_dlpack(wrap(x)), weakref.ref(x.view)
            self.assertEqual((value.data_ptr(), value.device_name()), (x.address, "cuda"))
            del x
            self.assert_same(session.run(None, {"x": value})[0], -X)
            self.assertIsNotNone(memory())
            del value
            self.assertIsNone(memory())
        capsule = DlpackArray(X).__dlpack__()
        OrtValue.from_dlpack(capsule)
        with self.assertRaisesRegex(ortlite.InvalidArgument, "used already"):
            OrtValue.from_dlpack(capsule)

    def test_what_is_read_only_is_never_written(self) -> None:
        session = on_card()
        for producer in InterfaceArray, DlpackArray:
            x = producer(X)
            x.view.flags.writeable = False
            self.assert_same(session.run(None, {"x": x})[0], -X)
            with self.assertRaisesRegex(ortlite.InvalidArgument, "output 'y'.*read-only"):
                session.enqueue({"y": x}, {"x": X})
        value = OrtValue.from_dlpack(x)
        self.assertTrue(value.__cuda_array_interface__["data"][1])
        self.assertRaises(BufferError, value.__dlpack__)
        self.assertRaises(ortlite.InvalidArgument, value.update_inplace, X)
        again = OrtValue.from_dlpack(value)
        self.assertRaises(ortlite.InvalidArgument, again.update_inplace, X)


class ProducerTest(BindingTest):
    def enqueued(self) -> OrtValue:
        """It will hold -X."""
        self.session, y = warmed(), uploaded(0 * X)
        self.session.enqueue({"y": y}, {"x": uploaded(X)}, stream=make_stream())
        return y

    def test_dlpack_orders_the_stream_of_its_consumer(self) -> None:
        for stream, version in (make_stream(), (1, 0)), (make_stream(), None), (None, (0, 8)), (2, (9, 0)):
            y = self.enqueued()
            capsule = y.__dlpack__(stream=stream, max_version=version)
            self.assertEqual(foreign.is_versioned(capsule), (version or (0,))[0] >= 1)
            tensor = foreign.tensor_in(capsule)
            facts = tensor.device_type, tensor.device_id, tensor.code, tensor.bits, tensor.shape[:2], tensor.strides[:2]
            self.assertEqual((tensor.data, facts), (y.data_ptr(), (2, 0, 2, 32, [2, 2], [2, 1])))
            del y
            self.assert_same(foreign.read(tensor.data, X, stream or foreign.DEFAULT_STREAM), -X)

    def test_dlpack_without_order(self) -> None:
        y = self.enqueued()
        y.__dlpack__(stream=-1)
        self.assert_same(foreign.read(y.data_ptr(), X, foreign.DEFAULT_STREAM), 0 * X)
        for stream in 0, -2:
            self.assertRaises(ValueError, y.__dlpack__, stream=stream)

    def test_dlpack_copies_when_asked(self) -> None:
        y = self.enqueued()
        self.assertEqual((y.__dlpack_device__(), uploaded(X, 1).__dlpack_device__()), ((2, 0), (2, 1)))
        copy = OrtValue.from_dlpack(y.__dlpack__(copy=True))
        self.assertNotEqual(copy.data_ptr(), y.data_ptr())
        self.assert_same(copy.numpy(), -X)
        self.assert_same(np.from_dlpack(y, device="cpu"), -X)
        self.assertRaises(BufferError, y.__dlpack__, dl_device=(1, 0), copy=False)
        self.assertRaises(BufferError, y.__dlpack__, dl_device=(2, 1))

    def test_the_interface_names_a_stream_to_wait_for(self) -> None:
        y = self.enqueued()
        interface = y.__cuda_array_interface__
        stream = interface.pop("stream")
        expected = {"version": 3, "shape": (2, 2), "typestr": "<f4", "data": (y.data_ptr(), False), "strides": None}
        self.assertEqual(interface, expected)
        self.assert_same(foreign.read(y.data_ptr(), X, stream), -X)
        self.assertIsNone(uploaded(X).__cuda_array_interface__["stream"])
        self.assertEqual(uploaded(X[:0]).__cuda_array_interface__["data"], (0, False))
        for value in OrtValue.ortvalue_from_numpy(X), uploaded(X.astype(ml_dtypes.bfloat16)):
            self.assertFalse(hasattr(value, "__cuda_array_interface__"))

    def test_results_outlive_later_runs_and_the_session(self) -> None:
        session = on_card()
        capsules = [session.run_on_device(None, {"x": X + turn})[0].__dlpack__() for turn in range(5)]
        del session
        gc.collect()
        self.assert_same([OrtValue.from_dlpack(each).numpy() for each in capsules], [-X - turn for turn in range(5)])


class EnqueueTest(BindingTest):
    def test_it_does_not_wait_and_the_stream_follows(self) -> None:
        own = make_stream()
        for options, stream, follower in (
            ({}, own, own),
            ({"user_compute_stream": own}, None, own),
            ({}, None, 1),
            ({}, 0, 1),
        ):
            session = warmed(**options)
            for producer in PRODUCERS:
                x, y, before = producer(X), producer(X), counter("kernels")
                session.enqueue({"y": y}, {"x": x}, stream=stream)
                self.assertEqual(counter("kernels"), before)
                self.assert_same(y.read(follower), -X)

    def test_the_stream_of_an_interface_follows_too(self) -> None:
        session, x, y = warmed(), InterfaceArray(X), InterfaceArray(X)
        session.enqueue({"y": y}, {"x": x}, stream=make_stream())
        x.write(9 * X)
        foreign.wait(x.stream)
        self.assert_same(y.read(), -X)

    def test_a_value_carries_its_order_between_sessions_and_streams(self) -> None:
        first, second, between = warmed(), warmed(user_compute_stream=make_stream()), uploaded(0 * X)
        first.enqueue({"y": between}, {"x": uploaded(X)}, stream=make_stream())
        self.assert_same(second.run(None, {"x": between})[0], X)

    def test_the_default_streams_of_two_threads_are_two_streams(self) -> None:
        def by_dlpack(y: OrtValue) -> Any:
            y.__dlpack__(stream=2)
            return foreign.read(y.data_ptr(), X, 2)

        def by_a_run(y: OrtValue) -> Any:
            return -second.run_on_device(None, {"x": y}, stream=2)[0].numpy()

        first, second = warmed(), warmed()
        for read in by_dlpack, by_a_run:
            with self.subTest(read.__name__), ThreadPoolExecutor(1) as other_thread:
                y = uploaded(0 * X)
                first.enqueue({"y": y}, {"x": uploaded(X)}, stream=2)
                self.assert_same(other_thread.submit(read, y).result(), -X)

    def test_a_handle_that_is_given_out_again_is_another_stream(self) -> None:
        def by_dlpack(y: OrtValue, stream: int) -> Any:
            y.__dlpack__(stream=stream)
            return foreign.read(y.data_ptr(), X, stream)

        def by_a_run(y: OrtValue, stream: int) -> Any:
            return -second.run_on_device(None, {"x": y}, stream=stream)[0].numpy()

        first, second = warmed(), warmed()
        for read in by_dlpack, by_a_run:
            with self.subTest(read.__name__):
                y, stream = uploaded(0 * X), make_stream()
                first.enqueue({"y": y}, {"x": uploaded(X)}, stream=stream)
                foreign.destroy_stream(stream)
                self.assertEqual(make_stream(), stream)
                self.assert_same(read(y, stream), -X)

    def test_falling_back_to_the_cpu_can_be_forbidden(self) -> None:
        options = ortlite.SessionOptions(log_severity_level=3)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        self.assert_same(ortlite.InferenceSession(NEGATE, options, [CUDA]).run(None, {"x": X})[0], -X)
        session = ortlite.InferenceSession(model("(float[2,2] x) => (float y) { y = Det(x) }"), options, [CUDA])
        for each in session, pickle.loads(pickle.dumps(session)):
            with self.assertRaisesRegex(ortlite.NotImplemented, "Det.*falling back to the CPU is off"):
                each.run(None, {"x": X})

    def test_tensors_live_until_their_run_is_done_and_not_for_ever(self) -> None:
        session, stream, alive = warmed(), make_stream(), []
        outputs = [uploaded(0 * X) for _ in range(40)]
        for turn, y in enumerate(outputs):
            x = DlpackArray(X + turn)
            alive.append(weakref.ref(x.view))
            session.enqueue({"y": y}, {"x": x}, stream=stream)
        del x
        self.assertEqual([each() is not None for each in alive], [False] * 24 + [True] * 16)
        self.assert_same(foreign.read(outputs[23].data_ptr(), X, make_stream()), -X - 23)
        session.synchronize()
        self.assertEqual([each() for each in alive], [None] * 40)
        self.assert_same(foreign.read(outputs[39].data_ptr(), X, make_stream()), -X - 39)

    def test_a_session_that_ends_finishes_its_runs(self) -> None:
        session, y = warmed(), uploaded(0 * X)
        session.enqueue({"y": y}, {"x": DlpackArray(X)}, stream=make_stream())
        del session
        self.assert_same(foreign.read(y.data_ptr(), X, make_stream()), -X)

    def test_arrays_on_the_host(self) -> None:
        session, y = warmed(), np.zeros_like(X)
        session.enqueue({"y": y}, {"x": X.tolist()})
        session.synchronize()
        self.assert_same(y, -X)

    def test_bad_data_is_reported_by_synchronize(self) -> None:
        session, y, good, bad = on_card(GATHER), uploaded(X[0]), uploaded(np.array([2, 0])), uploaded(np.array([2, 9]))
        for _ in range(3):
            session.enqueue({"y": y}, {"x": good})
        session.enqueue({"y": y}, {"x": bad})
        self.assertRaisesRegex(ortlite.InvalidArgument, "Gather", session.synchronize)
        session.enqueue({"y": y}, {"x": good})
        session.synchronize()
        self.assertEqual(y.numpy().tolist(), [7, 5])

    def test_threads(self) -> None:
        session = on_card()

        def work(number: int) -> None:
            stream, x, y = make_stream(), uploaded(X + number), uploaded(X)
            for _ in range(20):
                session.enqueue({"y": y}, {"x": x}, stream=stream)
            session.synchronize()
            self.assert_same(foreign.read(y.data_ptr(), X, make_stream()), -X - number)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, range(6)))


class OrtValueTest(BindingTest):
    def test_facts_and_round_trips(self) -> None:
        value = uploaded(X.T)
        facts = value.device_name(), value.shape(), value.data_type(), value.tensor_size_in_bytes(), value.is_tensor()
        self.assertEqual(facts, ("cuda", [2, 2], "tensor(float)", 16, True))
        self.assert_same(foreign.read(value.data_ptr(), X, make_stream()), X.T)
        for array in X[:0], X[0, :1].reshape(()), X.astype(ml_dtypes.int4)[0], X.astype(ml_dtypes.bfloat16):
            self.assert_same(np.asarray(uploaded(array, 1)), array)
        self.assert_same(OrtValue.ortvalue_from_shape_and_type([3], np.int32, "cuda").numpy(), np.zeros(3, np.int32))
        self.assertRaisesRegex(ortlite.InvalidArgument, "GPU", uploaded, X, 2)

    def test_updates_between_all_places(self) -> None:
        for place in uploaded(0 * X), uploaded(0 * X, 1), OrtValue.ortvalue_from_numpy(0 * X):
            address = place.data_ptr()
            makers: list[Any] = [np.asfortranarray, uploaded, lambda array: uploaded(array, 1), *PRODUCERS]
            for turn, make in enumerate(makers):
                place.update_inplace(make(X + turn))
                self.assert_same(place.numpy(), X + turn)
            ortlite.copy_tensors([uploaded(X)], [place])
            self.assert_same(place.numpy(), X)
            self.assertEqual(place.data_ptr(), address)
            self.assertRaisesRegex(ortlite.InvalidArgument, r"float32\[2\]", place.update_inplace, uploaded(X[0]))


class IoBindingTest(BindingTest):
    def test_every_kind_of_place_in_one_run(self) -> None:
        names = "abcdef"
        nodes = " ".join(f"{name} = Add({before}, x)" for before, name in zip("x" + names, names, strict=False))
        source = model(f"(float[2,2] x) => ({', '.join(f'float[2,2] {name}' for name in names)}) {{ {nodes} }}")
        for session in (
            on_card(source),
            on_card(source, user_compute_stream=make_stream()),
            ortlite.InferenceSession(source),
        ):
            x, c, d, e = foreign.Array(X), foreign.Array(X), uploaded(X), np.zeros_like(X)
            binding = session.io_binding()
            binding.bind_input("x", "cuda", 0, np.float32, [2, 2], x.address)
            binding.bind_output("a")
            binding.bind_output("b", "cuda")
            binding.bind_output("c", "cuda", 0, np.float32, [2, 2], c.address)
            binding.bind_ortvalue_output("d", d)
            binding.bind_output("e", "cpu", 0, np.float32, [2, 2], e.ctypes.data)
            binding.bind_output("f", "cuda", 1)
            binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            self.assert_same([c.read(), d.numpy(), e], [4 * X, 5 * X, 6 * X])
            self.assert_same(binding.copy_outputs_to_cpu(), [turn * X for turn in range(2, 8)])
            places = [output.__dlpack_device__() for output in binding.get_outputs()]
            self.assertEqual(places, [(1, 0), (2, 0), (2, 0), (2, 0), (1, 0), (2, 1)])

    def test_a_cache_is_updated_in_place(self) -> None:
        assert_updates_a_cache(self, "cuda")

    def test_a_host_tensor_is_copied_when_it_is_bound_unless_it_gives_a_size(self) -> None:
        session = on_card(model("(float[2,2] x, int64[2] times) => (float[M,N] y) { y = Tile(x, times) }"))
        binding = session.io_binding()
        ways: list[Any] = [
            lambda name, array: binding.bind_cpu_input(name, array),
            lambda name, array: binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array)),
            lambda name, array: binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data),
        ]
        for bind in ways:
            x, times = X.copy(), np.array([1, 1])
            bind("x", x)
            bind("times", times)
            binding.bind_output("y")
            x[...], times[0] = 0, 2
            session.run_with_iobinding(binding)
            self.assert_same(binding.copy_outputs_to_cpu(), [np.tile(X, (2, 1))])

    def test_a_host_value_that_is_an_output_too_keeps_its_updates(self) -> None:
        session, state = on_card(), OrtValue.ortvalue_from_numpy(X.copy())
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", state)
        binding.bind_ortvalue_output("twice", state)
        for _ in range(3):
            session.run_with_iobinding(binding)
        self.assert_same(state.numpy(), 8 * X)

    def test_a_host_address_is_refused(self) -> None:
        session = on_card()
        binding = session.io_binding()
        binding.bind_input("x", "cuda", 0, np.float32, [2, 2], X.ctypes.data)
        binding.bind_output("y")
        self.assertRaisesRegex(ortlite.InvalidArgument, 'input "x".*on no GPU', session.run_with_iobinding, binding)

    def test_the_entry_that_turns_the_wait_off(self) -> None:
        session, options, y = warmed(), ortlite.RunOptions(), uploaded(0 * X)
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", uploaded(X))
        binding.bind_ortvalue_output("y", y)
        session.run_with_iobinding(binding, options)
        self.assert_same(foreign.read(y.data_ptr(), X, make_stream()), 0 * X)
        binding.synchronize_outputs()
        self.assert_same(foreign.read(y.data_ptr(), X, make_stream()), -X)


class ProviderTest(BindingTest):
    def test_device_id(self) -> None:
        session = ortlite.InferenceSession(NEGATE, providers=[CUDA], provider_options=[{"device_id": 1}])
        for device_id in 1, 0:
            [y] = session.run_on_device(None, {"x": uploaded(X, device_id)})
            self.assertEqual(y.__dlpack_device__(), (2, device_id))
            self.assert_same(y.numpy(), -X)
            self.assertRaises(ortlite.InvalidArgument, session.run, None, {"x": uploaded(X, 1 - device_id)})
            session.set_providers([CUDA])
        with self.assertWarnsRegex(UserWarning, CUDA):
            self.assertNotIn(
                CUDA, ortlite.InferenceSession(NEGATE, providers=[(CUDA, {"device_id": 2})]).get_providers()
            )
        self.assertRaisesRegex(ortlite.Fail, "GPU", on_card, device_id=2)

    def test_gpu_mem_limit(self) -> None:
        large = np.ones((100_000, 2), np.float32)
        self.assertRaisesRegex(ortlite.Fail, "limit", on_card(gpu_mem_limit=1 << 16).run, None, {"x": large})
        self.assert_same(on_card(gpu_mem_limit=2**64 - 1).run(None, {"x": X})[0], -X)

    def test_bad_options(self) -> None:
        for name in "device_id", "gpu_mem_limit", "user_compute_stream":
            for value in -1, "0x10", 2**64:
                self.assertRaisesRegex(ortlite.InvalidArgument, name, on_card, **{name: value})
        self.assertRaisesRegex(TypeError, "stream", on_card().run_on_device, None, {"x": X}, stream=-1)

    def test_a_pickled_session_keeps_its_card_and_not_its_stream(self) -> None:
        copy = pickle.loads(pickle.dumps(on_card(device_id=1, user_compute_stream=12345)))
        self.assertEqual(copy.get_provider_options()[CUDA], {"device_id": "1"})
        self.assert_same(copy.run(None, {"x": uploaded(X, 1)})[0], -X)
