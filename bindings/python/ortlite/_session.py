"""InferenceSession."""

import copy
import dataclasses
import importlib
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from ortlite import _background
from ortlite._binding import IOBinding, SessionIOBinding
from ortlite._environment import CPU, STREAM_OPTION, ProviderOptions, Providers, choose_providers, require_cuda
from ortlite._errors import Fail, InvalidArgument
from ortlite._memory import OrtAllocatorType, OrtMemoryInfo, OrtMemType
from ortlite._model import NO_FALLBACK_ENTRY, Model, ModelMetadata, NodeArg, Settings
from ortlite._operators import CustomOperator
from ortlite._options import RunOptions, SessionOptions
from ortlite._ort_value import OrtValue, moved
from ortlite._profile import Profile
from ortlite._source import Bytes, PathLike, Source
from ortlite._values import held

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
_ENQUEUE_ENTRY = "disable_synchronize_execution_providers"
_APPROXIMATING_ENTRIES = (
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "session.set_denormal_as_zero",
)
_TUNING_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


def _as_dict(values: Mapping[str, Any], what: str) -> dict[str, Any]:
    if type(values) is dict:
        return values
    if not hasattr(values, "keys"):
        raise TypeError(f"the {what} must be a dict from names to values, not a {type(values).__name__}")
    return dict(values)


class _Itself:
    """An attribute that gives its object, until a subclass sets one of that name."""

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else instance


class InferenceSession:
    """A loaded model. Any number of threads may run it at once, and it can be pickled.

    The first four arguments are onnxruntime's. The others are ortlite's own:

    device: overrides `providers` but for their options, and is an error where it is not available.
    external_data: for a model given as bytes, a folder, or the content of each file by its location.
    operators: custom operators written in Python.
    conv: "direct" avoids Winograd convolution, for the smallest rounding error.
    precision: how floats are multiplied. "auto" keeps the types of the model. The CPU has "fp32" and "bf16".
    memory: "low" holds weights at their own size, at some cost in speed.
    memory_limit: the most bytes for weights and runs together. 0 allows what the machine has.
    mmap: maps weights where it can, so that processes share them. Their files must then stay unchanged.
    rank_limit, nesting_limit, node_limit: the most axes of a tensor, depth of subgraphs and calls, and nodes.
    """

    # onnxruntime's class wraps a native one, which packages reach for.
    _sess = _Itself()

    # Its state is under mangled names, which no subclass's attribute can clash with.
    def __init__(
        self,
        path_or_bytes: PathLike | Bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        device: Literal["cpu", "cuda"] | None = None,
        external_data: PathLike | Mapping[str, Bytes] | None = None,
        operators: Iterable[CustomOperator] = (),
        conv: Literal["auto", "direct"] = "auto",
        precision: Literal["auto", "fp32", "tf32", "fp16", "bf16"] = "auto",
        memory: Literal["fast", "low"] = "fast",
        memory_limit: int = 0,
        mmap: bool = False,
        rank_limit: int = 64,
        nesting_limit: int = 32,
        node_limit: int = 1_000_000,
        **kwargs: Any,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be ortlite's SessionOptions, not {type(sess_options)}")
        if device not in (None, "cpu", "cuda"):
            raise InvalidArgument(f"device is {device!r}, but must be cpu or cuda")
        options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        for keyword in sorted(kwargs.keys() - _TUNING_KEYWORDS):
            warnings.warn(f"the argument {keyword!r} is unknown, and ignored", stacklevel=2)
        for key in _APPROXIMATING_ENTRIES:
            if options._entries.get(key) == "1":
                warnings.warn(f"{key} has no effect: ortlite computes what the model states", stacklevel=2)

        if device is None:
            chosen = choose_providers(providers, provider_options, stacklevel=3)
        else:
            chosen = require_cuda(providers, provider_options) if device == "cuda" else {CPU: {}}
        folder = options._entries.get(_FOLDER_ENTRY) or None
        if isinstance(external_data, Mapping):
            source = Source.of(path_or_bytes, {**options._buffers, **external_data}, folder)
        else:
            source = Source.of(path_or_bytes, options._buffers, folder if external_data is None else external_data)
        settings = Settings(
            options=options,
            providers=chosen,
            may_fall_back=device is None,
            operators=tuple(operators),
            conv=conv,
            precision=precision,
            memory=memory,
            memory_limit=memory_limit,
            mmap=mmap,
            limits={"rank_limit": rank_limit, "nesting_limit": nesting_limit, "node_limit": node_limit},
            nodes_may_fall_back=options._entries.get(NO_FALLBACK_ENTRY) != "1",
        )
        self.__open(source, settings)
        if options.optimized_model_filepath:
            try:
                importlib.import_module("ortlite._saving").save(source, options)
            except (Fail, OSError, ImportError, ValueError) as error:
                warnings.warn(f"optimized_model_filepath is not written: {error}", stacklevel=2)
        # Private in onnxruntime too, but other packages read it.
        self._model_path = str(source.path) if source.path else None

    def __open(self, source: Source, settings: Settings) -> None:
        start_ns = time.monotonic_ns()
        self.__model = Model(source, settings)
        self.__profile = None
        if settings.options.enable_profiling:
            self.__profile = Profile(settings.options.profile_file_prefix, time.monotonic_ns() - start_ns)
        self.__events = self.__profile.events if self.__profile else None

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named tensors, which may be any of the graph's, or else all outputs. They belong to the caller."""
        model = self.__model
        if type(input_feed) is not dict:
            input_feed = _as_dict(input_feed, "inputs")
        return model.pool.run(
            output_names, input_feed, None if run_options is None else run_options._flag, self.__events
        )

    # The other ways to run do not pass through a subclass's `run`.
    __run = run

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
        *,
        stream: int | None = None,
    ) -> list[OrtValue]:
        """As `run`, but tensors stay on the session's device. They are complete when it returns."""
        model, feed = self.__model, _as_dict(input_feed, "inputs")
        flag = run_options._flag if run_options else None
        results = model.pool.run(output_names, feed, flag, self.__events, stream, True)
        return [OrtValue(moved(result, None) if isinstance(result, list) else result) for result in results]

    def enqueue(
        self,
        outputs: Mapping[str, Any],
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
        *,
        stream: int | None = None,
    ) -> None:
        """Queues a run that writes into the given tensors, and does not wait for it.

        The stream is by default the option user_compute_stream, or else CUDA's default stream. Bad data is reported by
        `synchronize`, or by a later run. On the CPU the run is complete when it returns.
        """
        model, places = self.__model, _as_dict(outputs, "outputs")
        flag = run_options._flag if run_options else None
        model.pool.enqueue(places, _as_dict(input_feed, "inputs"), flag, self.__events, stream)

    __enqueue = enqueue

    def synchronize(self) -> None:
        """Waits for the runs that were enqueued, and raises an error that they have met."""
        self.__model.pool.synchronize()

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: _background.Callback,
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread later calls `callback(results, user_data, error)`; `error` is "" if none."""
        names, feed = copy.copy(output_names), {name: held(value) for name, value in dict(input_feed).items()}
        _background.start(lambda: self.__run(names, feed, run_options), callback, user_data)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(result) for result in self.__run(output_names, input_dict_ort_values, run_options)]

    def _copies_when_bound(self, name: str) -> bool:
        return name in self.__model.inputs_copied_when_bound

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding | SessionIOBinding, run_options: RunOptions | None = None
    ) -> None:
        if isinstance(iobinding, SessionIOBinding):
            iobinding = iobinding._binding
        if not iobinding._places:
            raise InvalidArgument("no output is bound")
        model, places = self.__model, iobinding._places
        may_enqueue = run_options is not None and run_options._entries.get(_ENQUEUE_ENTRY) == "1"
        if may_enqueue and model.is_on_cuda and iobinding._writes_only_to_devices():
            self.__enqueue(places, iobinding._feed(), run_options)
            return
        feed, flag = iobinding._feed(), run_options._flag if run_options else None
        iobinding._store(model.pool.run_into(places, feed, flag, self.__events, bool(iobinding._cards)))

    def release_memory(self) -> None:
        """Frees the working memory that finished runs have left for the next."""
        self.__model.pool.clear()

    def get_inputs(self) -> list[NodeArg]:
        return self.__model.inputs()

    def get_outputs(self) -> list[NodeArg]:
        return self.__model.outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self.__model.overridable_initializers()

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where a run can use each input without a copy."""
        return [self.__memory_info(each) for each in self.__model.inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [self.__memory_info(each) for each in self.__model.outputs()]

    def __memory_info(self, value: NodeArg) -> OrtMemoryInfo:
        card = self.__model.pool.device_id
        if card is None or not value.type.startswith("tensor") or "string" in value.type:
            return OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)
        return OrtMemoryInfo("Cuda", OrtAllocatorType.ORT_ARENA_ALLOCATOR, card, OrtMemType.DEFAULT)

    def get_modelmeta(self) -> ModelMetadata:
        return self.__model.metadata()

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self.__model.settings.options)

    def get_providers(self) -> list[str]:
        return list(self.__model.settings.providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return copy.deepcopy(self.__model.settings.providers)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again if its device changes, or an option that has an effect."""
        model = self.__model
        chosen = choose_providers(providers, provider_options, stacklevel=3)
        settings = dataclasses.replace(model.settings, providers=chosen, may_fall_back=True)
        if settings.cuda == model.settings.cuda:
            model.settings = settings
        else:
            model.source.check_unchanged()
            self.__model = Model(copy.copy(model.source), settings)

    def enable_fallback(self) -> None:
        """Has no effect: a failed run is never tried again on another device."""

    def disable_fallback(self) -> None:
        """Has no effect: a failed run is never tried again on another device."""

    def get_profiling_start_time_ns(self) -> int:
        return self.__profile.events.start_ns if self.__profile else 0

    def end_profiling(self) -> str:
        """With SessionOptions.enable_profiling, writes the trace of all runs so far, and returns the file's name."""
        profile, self.__profile, self.__events = self.__profile, None, None
        return profile.end() if profile else ""

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not name.startswith("_InferenceSession__")}
        return {"source": self.__model.source.in_memory(), "settings": self.__model.settings, "attributes": state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        settings = state["settings"]
        # This may be another process, where the stream's number means nothing, and another machine.
        providers = {
            name: {key: value for key, value in options.items() if key != STREAM_OPTION}
            for name, options in settings.providers.items()
        }
        if settings.may_fall_back:
            providers = choose_providers(providers.items(), None, 3)
        self.__open(state["source"], dataclasses.replace(settings, providers=providers))
