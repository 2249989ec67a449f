"""The same calls, made of onnxruntime and of ortlite."""

import inspect
import itertools
import queue
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime

import ortlite
from tests.python.binding.support import NEGATE, WEIGHTS, BindingTest, X, identity, model, parse, product

onnxruntime.set_default_logger_severity(4)

Call = Callable[[Any], Any]
WITH_DEFAULT = "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"


def described(session: Any) -> Any:
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(value.name, value.type, value.shape, str(value)) for value in group] for group in groups]


def running(source: Any, feed: Any, names: Any = None) -> Call:
    return lambda runtime: runtime.InferenceSession(source).run(names, feed)


def loading(source: Any) -> Call:
    return lambda runtime: runtime.InferenceSession(source)


def public(thing: object) -> list[str]:
    return [name for name in dir(thing) if not name.startswith("_")]


class LikeOnnxruntimeTest(BindingTest):
    def assert_agree(self, call: Call) -> None:
        self.assertEqual(call(ortlite), call(onnxruntime))

    def assert_same_results(self, call: Call) -> None:
        self.assert_same(call(ortlite), call(onnxruntime))

    def test_describes_types_and_shapes(self) -> None:
        elements = "float double float16 bfloat16 bool string int8 int16 int32 int64 uint8 uint16 uint32 uint64"
        declarations = [f"{name}[2]" for name in [*elements.split(), "float8e4m3fn", "float8e5m2fnuz"]]
        declarations += ["float", "float[]", "float[N,3,?,-1]", "seq(float[N])", "optional(float[N])"]
        for declared in [*declarations, "optional(seq(int64[2]))"]:
            with self.subTest(declared):
                ours, theirs = (runtime.InferenceSession(identity(declared)) for runtime in (ortlite, onnxruntime))
                self.assertEqual(described(ours), described(theirs))

    def test_initializers_that_are_inputs(self) -> None:
        source = model(WITH_DEFAULT)
        self.assert_agree(lambda runtime: described(runtime.InferenceSession(source)))
        self.assert_same_results(running(source, {"x": X[0]}))
        self.assert_same_results(running(source, {"x": X[0], "w": X[1]}))
        old = parse(WITH_DEFAULT)
        old.ir_version = 3
        self.assert_agree(lambda runtime: described(runtime.InferenceSession(old.SerializeToString())))

    def test_free_dimension_override(self) -> None:
        def call(runtime: Any) -> Any:
            options = runtime.SessionOptions()
            options.add_free_dimension_override_by_name("N", 5)
            return described(runtime.InferenceSession(NEGATE, options))

        self.assert_agree(call)

    def test_override_by_denotation(self) -> None:
        source = parse("(float[N,M,?,2] x) => (float[N,M,?,2] y) { y = Neg(x) }")
        dimensions = source.graph.input[0].type.tensor_type.shape.dim
        dimensions[0].denotation = dimensions[2].denotation = "DATA_BATCH"

        def call(runtime: Any) -> Any:
            options = runtime.SessionOptions()
            options.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
            session = runtime.InferenceSession(source.SerializeToString(), options)
            return session.get_inputs()[0].shape, session.get_outputs()[0].shape[:2]

        self.assert_agree(call)

    def test_none_is_not_fed(self) -> None:
        unread = model("(float[2] x, int64[N] types) => (float[2] y) { y = Neg(x) }")
        self.assert_same_results(running(unread, {"x": X[0], "types": None}))
        self.assert_same_results(running(NEGATE, {"mask": None, "x": X}))
        self.assert_same_results(running(model(WITH_DEFAULT), {"x": X[0], "w": None}))

    def test_strings_with_numbers_and_missing_values(self) -> None:
        column = np.array(["a", 1, 2.5, float("nan"), None, True, np.int64(4)], object)
        for x in column, ["a", 1]:
            self.assert_same_results(running(identity("string[N]"), {"x": x}))

    def test_a_scalar_and_a_list_of_one_stand_for_each_other(self) -> None:
        def call(runtime: Any) -> Any:
            session = runtime.InferenceSession(model("(float x) => (float y) { y = Neg(x) }"))
            places = [np.zeros(1, np.float32), np.zeros((), np.float32)]
            for place, x in zip(places, [np.array(2, np.float32), X[1, :1]], strict=True):
                binding = session.io_binding()
                binding.bind_cpu_input("x", x)
                binding.bind_output("y", "cpu", 0, np.float32, place.shape, place.ctypes.data)
                session.run_with_iobinding(binding)
            return places

        self.assert_same_results(call)

    def test_says_that_it_does_not_approximate(self) -> None:
        options = ortlite.SessionOptions()
        options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
        with self.assertWarnsRegex(UserWarning, "enable_gelu_approximation has no effect"):
            ortlite.InferenceSession(NEGATE, options)

    def test_metadata(self) -> None:
        proto = product()
        proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "maker", "org.é", "about", 7
        proto.graph.doc_string = "of the graph"
        onnx.helper.set_model_props(proto, {"labels": "a\nb", "rate": "16000"})

        def call(runtime: Any) -> Any:
            found = runtime.InferenceSession(proto.SerializeToString()).get_modelmeta()
            return {name: getattr(found, name) for name in public(onnxruntime.ModelMetadata)}

        self.assert_agree(call)

    def test_values(self) -> None:
        numbers = [("float", "f4"), ("double", "f8"), ("float16", "f2"), ("bool", "?"), ("int64", "q")]
        numbers += [(f"{sign}int{bits}", f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
        cases: list[tuple[str, Any]] = [(f"{name}[2,2]", (X - 1).astype(dtype)) for name, dtype in numbers]
        cases += [
            ("float", np.array(3, np.float32)),
            ("float", X[0, :1]),
            ("float[N,2]", X[:0]),
            ("float[N,2]", [[1, 2.5]]),
            ("float[N,2]", [X[1], X[0]]),
            ("int64[N]", []),
            ("int64[N]", [2**62 + 1, -1]),
            ("bool[N]", [2, 0]),
            ("string[N]", ["a", "é", ""]),
            ("string[1,2]", np.array([["long one", "短"]])),
            ("string[N]", np.array(["a", "bc"], object)),
            ("string[N]", np.array([], object)),
            ("seq(float[N])", [X[0], X.ravel()]),
            ("seq(float[N])", []),
            ("optional(float[N])", X[0]),
            ("optional(float[N])", None),
        ]
        for declared, value in cases:
            with self.subTest(declared, value=value):
                self.assert_same_results(running(identity(declared), {"x": value}))
        self.assert_same_results(running(identity("optional(float[N])"), {}))

    def test_output_names(self) -> None:
        source = model("(float[2,2] x) => (float[2,2] a, float[2,2] b) { a = Neg(x) b = Add(x, x) }")
        for names in (None, [], ["b"], ("b", "a"), ["a", "a"]):
            with self.subTest(names):
                self.assert_same_results(running(source, {"x": X}, names))

    def test_ways_to_give_a_model(self) -> None:
        path = self.save_in_two_files()
        for source in (path, str(path), product().SerializeToString()):
            self.assert_same_results(running(source, {"x": X}))

        def from_folder(runtime: Any) -> Any:
            options = runtime.SessionOptions()
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(self.folder))
            return runtime.InferenceSession(path.read_bytes(), options).run(None, {"x": X})

        def from_buffers(runtime: Any) -> Any:
            options, data = runtime.SessionOptions(), WEIGHTS.tobytes()
            options.add_external_initializers_from_files_in_memory(["weights.bin"], [data], [len(data)])
            return runtime.InferenceSession(path.read_bytes(), options).run(None, {"x": X})

        self.assert_same_results(from_folder)
        self.assert_same_results(from_buffers)

    def test_a_handler_for_onnxruntimes_exception_catches_ours(self) -> None:
        def terminated(runtime: Any) -> None:
            options = runtime.RunOptions()
            options.terminate = True
            runtime.InferenceSession(NEGATE).run(None, {"x": X}, options)

        def without_fallback(runtime: Any) -> None:
            options = runtime.SessionOptions()
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            runtime.InferenceSession(NEGATE, options)

        def nothing_bound(runtime: Any) -> None:
            session = runtime.InferenceSession(NEGATE)
            session.run_with_iobinding(session.io_binding())

        (self.folder / "junk.onnx").write_text("junk and more junk")
        pair = "(float[N] x, int64[M] z) => (float[] y)"
        mistakes: dict[str, Call] = {
            "no file": loading(self.folder / "absent.onnx"),
            "junk file": loading(self.folder / "junk.onnx"),
            "junk bytes": loading(b"junk and more junk"),
            "half a model": loading(NEGATE[: len(NEGATE) // 2]),
            "no model": loading(3),
            "bad node": loading(model("(float x) => (float y) { y = Neg(x, x) }")),
            "unknown operator": loading(model("(float x) => (float y) { y = my.Op(x) }")),
            "missing input": running(NEGATE, {}),
            "unknown input": running(NEGATE, {"x": X, "z": X}),
            "misspelt input": running(NEGATE, {"z": X}),
            "unknown output": running(NEGATE, {"x": X}, ["z"]),
            "one name as a string": running(NEGATE, {"x": X}, "y"),
            "type": running(NEGATE, {"x": X.astype(np.float64)}),
            "rank": running(NEGATE, {"x": X[0]}),
            "size": running(NEGATE, {"x": X.reshape(1, 4)}),
            "none": running(NEGATE, {"x": None}),
            "ragged list": running(NEGATE, {"x": [[1, 2], [3]]}),
            "texts for numbers": running(NEGATE, {"x": [["a", "b"]]}),
            "out of range": running(identity("uint8[N]"), {"x": [300]}),
            "tensor for a sequence": running(identity("seq(float[N])"), {"x": X}),
            "index": running(model(pair + "{ y = Gather(x, z) }"), {"x": X[0], "z": [5]}),
            "reshape": running(model(pair + "{ y = Reshape(x, z) }"), {"x": X[0], "z": [5]}),
            "terminated": terminated,
            "nothing bound": nothing_bound,
            "no fallback": without_fallback,
            "no such entry": lambda runtime: runtime.SessionOptions().get_session_config_entry("a"),
            "misspelt option": lambda runtime: setattr(runtime.SessionOptions(), "threads", 1),
            "no such library": lambda runtime: runtime.SessionOptions().register_custom_ops_library("./absent.so"),
        }
        for name, call in mistakes.items():
            with self.subTest(name):
                with self.assertRaises(Exception) as theirs:
                    call(onnxruntime)
                kind = type(theirs.exception)
                with self.assertRaises(getattr(ortlite.capi.onnxruntime_pybind11_state, kind.__name__, kind)):
                    call(ortlite)

    def test_has_the_exception_classes_and_enums(self) -> None:
        for name, value in vars(onnxruntime.capi.onnxruntime_pybind11_state).items():
            if inspect.isclass(value) and issubclass(value, Exception):
                self.assertTrue(issubclass(getattr(ortlite.capi.onnxruntime_pybind11_state, name), ortlite.Fail))
        enums = "GraphOptimizationLevel ExecutionMode ExecutionOrder OrtAllocatorType OrtMemType OrtDeviceMemoryType"
        for name in [*enums.split(), "OrtMemoryInfoDeviceType"]:
            theirs = {key: int(value) for key, value in getattr(onnxruntime, name).__members__.items()}
            self.assertEqual(dict(getattr(ortlite, name).__members__), theirs)

    def test_options_have_the_same_fields_and_defaults(self) -> None:
        for kind in ("SessionOptions", "RunOptions"):
            ours, theirs = getattr(ortlite, kind)(), getattr(onnxruntime, kind)()
            for name in public(theirs):
                if not callable(value := getattr(theirs, name)):
                    self.assertEqual(getattr(ours, name), getattr(value, "value", value), name)
                    setattr(ours, name, getattr(ours, name))

    def test_methods_name_their_arguments_alike(self) -> None:
        for kind in ("InferenceSession", "IOBinding", "OrtValue", "OrtDevice"):
            ours, theirs = getattr(ortlite, kind), getattr(onnxruntime, kind)
            for name in set(public(ours)) & set(public(theirs)):
                own, other = (list(inspect.signature(getattr(side, name)).parameters) for side in (ours, theirs))
                self.assertEqual(own, other[: len(own)], name)

    def test_providers(self) -> None:
        cpu = "CPUExecutionProvider"
        cases: list[Any] = [(None,), ([],), ([cpu],), ([(cpu, {})],), ([cpu], [{}])]
        for arguments in [*cases, (["CoreMLExecutionProvider", cpu],)]:
            with self.subTest(arguments), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                ours = ortlite.InferenceSession(NEGATE, None, *arguments)
                self.assertEqual([warning.filename for warning in caught], [__file__] * ("CoreML" in str(arguments)))
                theirs = onnxruntime.InferenceSession(NEGATE, None, *arguments)
                self.assertEqual(ours.get_providers(), theirs.get_providers())
                self.assertEqual(ours.get_provider_options(), theirs.get_provider_options())

    def test_run_async(self) -> None:
        def call(runtime: Any, x: Any) -> Any:
            options = runtime.SessionOptions()
            options.intra_op_num_threads = 2
            session, answers, feed = runtime.InferenceSession(NEGATE, options), queue.Queue[Any](), {"x": x}
            session.run_async(["y"], feed, lambda *answer: answers.put(answer), "mine")
            results, user_data, error = answers.get(timeout=100)
            return [result.tolist() for result in results], user_data, bool(error)

        self.assert_agree(lambda runtime: call(runtime, X))
        self.assert_agree(lambda runtime: call(runtime, X[0]))

    def test_ort_values(self) -> None:
        def call(runtime: Any) -> Any:
            array = X.copy()
            value = runtime.OrtValue.ortvalue_from_numpy(array)
            value.update_inplace(2 * X)
            session = runtime.InferenceSession(NEGATE)
            [result] = session.run_with_ort_values(["y"], {"x": value})
            fresh = runtime.OrtValue.ortvalue_from_shape_and_type([3, 1], np.int32)
            facts = (
                "shape data_type element_type device_name is_tensor is_tensor_sequence has_value tensor_size_in_bytes"
            )
            return (
                [[getattr(each, fact)() for fact in facts.split()] for each in (value, result, fresh)],
                value.data_ptr() == array.ctypes.data,
                [each.tolist() for each in (array, result.numpy(), session.run(None, {"x": value})[0])],
                np.from_dlpack(result).tolist(),
            )

        self.assert_agree(call)

    def test_ort_devices(self) -> None:
        def call(runtime: Any) -> Any:
            devices = runtime.OrtDevice.make("cpu", 0), runtime.OrtDevice.make("cuda", 3)
            facts = "device_id", "device_type", "device_vendor_id", "device_mem_type"
            return [getattr(device, fact)() for device in devices for fact in facts]

        self.assert_agree(call)

    def test_io_binding(self) -> None:
        source = model("(float[2,2] x) => (float[2,2] a, float[2,2] b, float[2,2] c) {a=Neg(x) b=Add(x,x) c=Mul(x,x)}")

        def call(runtime: Any) -> Any:
            session, x, b = runtime.InferenceSession(source), X.copy(), np.zeros_like(X)
            c = runtime.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
            binding = session.io_binding()
            binding.bind_cpu_input("x", X + 7)
            binding.bind_ortvalue_output("c", c)
            binding.bind_output("a")
            binding.bind_output("b", "cpu", 0, np.float32, [2, 2], b.ctypes.data)
            session.run_with_iobinding(binding)
            first = [array.copy() for array in binding.copy_outputs_to_cpu()]
            binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, x.shape, x.ctypes.data)
            x += 1
            session.run_with_iobinding(binding)
            return [*first, b, c.numpy().copy(), *(output.numpy().copy() for output in binding.get_outputs())]

        self.assert_same_results(call)

    def test_a_run_sees_only_changes_to_the_elements_of_a_contiguous_input(self) -> None:
        views: list[Any] = [np.s_[:], np.s_[::2], np.s_[::-1], np.s_[:, ::-1], np.s_[1:2]]

        def call(runtime: Any) -> Any:
            session, results = runtime.InferenceSession(identity("float[M,N]")), []
            for offset, view, turned, wrapped in itertools.product((0, 1), views, (False, True), (False, True)):
                block = np.zeros(33, np.uint8)[offset : offset + 32].view(np.float32).reshape(4, 2)
                block[...] = np.arange(8).reshape(4, 2)
                x, binding = block[view].T if turned else block[view], session.io_binding()
                if wrapped:
                    binding.bind_ortvalue_input("x", value := runtime.OrtValue.ortvalue_from_numpy(x))
                    value.numpy().shape = (-1,)
                    results.append(np.array(value.shape()))
                else:
                    binding.bind_cpu_input("x", x)
                binding.bind_output("y")
                block += 10
                if x.flags.c_contiguous:
                    x.shape = (1, -1)
                session.run_with_iobinding(binding)
                results.append(binding.copy_outputs_to_cpu()[0].copy())
            return results

        self.assert_same_results(call)

    def test_an_output_that_a_run_has_allocated_is_updated_in_place(self) -> None:
        def call(runtime: Any) -> Any:
            session = runtime.InferenceSession(NEGATE)
            binding, held, seen = session.io_binding(), [], []
            for turn in range(4):
                if turn % 3 == 0:
                    binding.bind_output("y")
                binding.bind_cpu_input("x", X + turn)
                session.run_with_iobinding(binding)
                held.append(binding.get_outputs()[0])
                seen += [each.numpy().copy() for each in held]
            return seen

        self.assert_same_results(call)

    def test_the_native_classes_behind_the_usual_ones(self) -> None:
        def call(runtime: Any) -> Any:
            native = runtime.capi._pybind_state
            session, y = runtime.InferenceSession(NEGATE), np.zeros_like(X)
            host = native.OrtDevice(native.OrtDevice.cpu(), native.OrtDevice.default_memory(), 0)
            binding = runtime.SessionIOBinding(session._sess)
            binding.bind_input("x", host, np.float32, X.shape, X.ctypes.data)
            binding.bind_output("y", host, np.float32, y.shape, y.ctypes.data)
            session._sess.run_with_iobinding(binding, None)

            usual = session.io_binding()
            capsule = runtime.OrtValue.ortvalue_from_numpy(doubled := 2 * X)._ortvalue.to_dlpack()
            usual._iobinding.bind_ortvalue_input("x", value := native.OrtValue.from_dlpack(capsule))
            usual._iobinding.bind_output("y", runtime.OrtDevice.make("cpu", 0)._get_c_device())
            session.run_with_iobinding(usual)
            self.assertEqual(value.data_ptr(), doubled.ctypes.data)
            return [y, *usual.copy_outputs_to_cpu()]

        self.assert_same_results(call)

    def test_memory_infos(self) -> None:
        def call(runtime: Any) -> Any:
            kind = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
            info = runtime.OrtMemoryInfo("Cpu", kind, 0, runtime.OrtMemType.DEFAULT)
            card = runtime.OrtMemoryInfo("Cuda", kind, 1, runtime.OrtMemType.DEFAULT)
            session = runtime.InferenceSession(NEGATE)
            runtime.create_and_register_allocator(info, runtime.OrtArenaCfg(0, -1, -1, -1))
            value = runtime.OrtValue.ortvalue_from_shape_and_type([2], np.int32, memory_info=info)
            facts = "device_id", "mem_type", "device_mem_type", "device_vendor_id"
            infos = info, card, *session.get_input_memory_infos(), *session.get_output_memory_infos()
            return value.device_name(), [(each.name, *(int(getattr(each, fact)) for fact in facts)) for each in infos]

        self.assert_agree(call)

    def test_replaced_initializers(self) -> None:
        path, other = self.save_in_two_files(), WEIGHTS[::-1].copy()

        def replacing(source: Any, add: Callable[[Any, Any], None]) -> Call:
            def call(runtime: Any) -> Any:
                add(options := runtime.SessionOptions(), value := runtime.OrtValue.ortvalue_from_numpy(other))
                results = runtime.InferenceSession(source, options).run(None, {"x": X})
                self.assert_same(results, [X @ value.numpy()])
                return results

            return call

        (self.folder / "weights.bin").unlink()
        self.assert_same_results(replacing(product().SerializeToString(), lambda to, w: to.add_initializer("w", w)))
        self.assert_same_results(replacing(path.read_bytes(), lambda to, w: to.add_external_initializers(["w"], [w])))
