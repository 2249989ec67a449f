"""Loading a model, and describing it as onnxruntime does."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import index
from typing import TYPE_CHECKING, Any

from ortlite import _native
from ortlite._dtypes import UNDEFINED, type_string
from ortlite._environment import CUDA, INFO, WARNING, CudaOptions, defaults
from ortlite._errors import InvalidArgument, InvalidGraph, InvalidProtobuf
from ortlite._operators import Adaptor, CustomOperator
from ortlite._options import SessionOptions
from ortlite._source import Source
from ortlite._values import encode_tensor

# Each in the order of its enum in model.h.
_CHOICES = {
    "conv": ("auto", "direct"),
    "precision": ("fp32", "tf32", "fp16", "bf16", "auto"),
    "memory": ("fast", "low"),
}
_MOST_THREADS = 1024
NO_FALLBACK_ENTRY = "session.disable_cpu_ep_fallback"


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dimension is a size, a name, or None."""

    name: str
    type: str
    shape: list[Any]

    def __hash__(self) -> int:
        return hash(self.name)

    @staticmethod
    def _deferred(declared: "NodeArg", is_typed: bool, infer: Callable[[], "NodeArg"]) -> "NodeArg":
        """Most callers want only the name, and should not wait for inference."""
        deferred = object.__new__(NodeArg)
        vars(deferred).update({"type": declared.type} if is_typed else {}, name=declared.name, _infer=infer)
        return deferred

    def __reduce__(self) -> tuple[Any, ...]:
        return NodeArg, (self.name, self.type, self.shape)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            infer = vars(self).get("_infer")
            if infer is None or name not in ("type", "shape"):
                return object.__getattribute__(self, name)
            inferred = infer()
            vars(self).update(type=inferred.type, shape=list(inferred.shape))
            vars(self).pop("_infer", None)
            return getattr(self, name)


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Settings:
    """All that a session is made from, besides its model."""

    options: SessionOptions
    providers: dict[str, dict[str, str]]
    may_fall_back: bool
    operators: tuple[CustomOperator, ...]
    conv: str
    precision: str
    memory: str
    memory_limit: int
    mmap: bool
    limits: dict[str, int]
    nodes_may_fall_back: bool = True

    @property
    def cuda(self) -> CudaOptions | None:
        return CudaOptions.of(self.providers[CUDA]) if CUDA in self.providers else None


def _choice(name: str, value: str) -> int:
    if value not in _CHOICES[name]:
        raise InvalidArgument(f"{name} is {value!r}, but must be one of {', '.join(_CHOICES[name])}")
    return _CHOICES[name].index(value)


def _native_settings(settings: Settings, adaptors: list[Adaptor]) -> dict[str, Any]:
    options = settings.options
    severity = options.log_severity_level if options.log_severity_level >= 0 else defaults.severity
    threads = index(options.intra_op_num_threads)
    if threads > _MOST_THREADS:
        raise InvalidArgument(f"intra_op_num_threads is {threads}, but must be at most {_MOST_THREADS}")
    if not 0 <= index(settings.memory_limit) < 2**63:
        raise InvalidArgument(f"memory_limit is {settings.memory_limit}, but must be a number of bytes, or 0 for none")
    for name, limit in settings.limits.items():
        if not 0 <= index(limit) < 2**31:
            raise InvalidArgument(f"{name} is {limit}, but must be from 0 to {2**31 - 1}")
    if not settings.nodes_may_fall_back and CUDA not in settings.providers:
        raise InvalidArgument(f"the model would run on the CPU, which {NO_FALLBACK_ENTRY} forbids")
    if settings.precision in ("tf32", "fp16") and CUDA not in settings.providers:
        raise InvalidArgument(f"precision is {settings.precision!r}, but the CPU has only fp32 and bf16")
    return {name: _choice(name, getattr(settings, name)) for name in _CHOICES} | {
        "cuda": CUDA in settings.providers,
        **(settings.cuda or CudaOptions.of({}))._asdict(),
        "memory_limit": index(settings.memory_limit),
        **{name: index(limit) for name, limit in settings.limits.items()},
        "fallback": settings.nodes_may_fall_back,
        "initializers": {name: encode_tensor(array) for name, array in options._initializers.items()},
        "mmap": bool(settings.mmap),
        "threads": max(threads, 0),
        "seed": defaults.seed,
        "warnings": severity <= WARNING,
        "notes": severity <= INFO,
        "plugins": options._plugins,
        "operators": adaptors,
    }


class Model:
    def __init__(self, source: Source, settings: Settings) -> None:
        self.source, self.settings = source, settings
        self.is_on_cuda = CUDA in settings.providers
        # The pool does not keep these alive, so whoever uses it holds this object meanwhile.
        self._adaptors = [Adaptor(operator) for operator in settings.operators]
        native_settings = _native_settings(settings, self._adaptors)
        path, folder = (os.fsencode(place) if place else None for place in (source.path, source.folder))
        start_ns = time.time_ns()
        try:
            self.pool = _native.SessionPool(path, source.content, source.buffers, folder, native_settings)
        except InvalidArgument as error:
            kind = InvalidProtobuf if _native.blames_file(str(error)) else InvalidGraph
            raise kind(str(error)) from error.__cause__
        self._properties = self.pool.properties()
        self.inputs_copied_when_bound = self.pool.inputs_copied_when_bound()
        source.remember(self._properties["external_files"], start_ns)

    def _denoted(self, shape: list[Any], denotations: list[str]) -> list[Any]:
        sizes = self.settings.options._denoted_dimensions
        return [n if isinstance(n, int) or not d else sizes.get(d, n) for n, d in zip(shape, denotations, strict=True)]

    @cached_property
    def _overridden_sizes(self) -> dict[str, int]:
        """By name. An output that shares a name with an input's denoted dimension shares its size."""
        return self.settings.options._dimensions | {
            name: size
            for _, _, shape, *_, denotations in self._properties["inputs"]
            for name, size in zip(shape, self._denoted(shape, denotations), strict=True)
            if isinstance(name, str) and isinstance(size, int)
        }

    def _describe(self, values: list[Any], defaulted: bool = False) -> list[NodeArg]:
        sizes = self._overridden_sizes
        return [
            NodeArg(
                name,
                type_string(code, sequence, optional, key),
                [] if sequence or key else [sizes.get(n, n) for n in self._denoted(shape, denotations)],
            )
            for name, code, shape, sequence, optional, has_default, key, denotations in values
            if has_default == defaulted
        ]

    def inputs(self) -> list[NodeArg]:
        return self._describe(self._properties["inputs"])

    def outputs(self) -> list[NodeArg]:
        declared = self._properties["outputs"]
        return [
            NodeArg._deferred(output, code != UNDEFINED, partial(self._inferred_output, position))
            for position, (output, (_, code, *_)) in enumerate(zip(self._describe(declared), declared, strict=True))
        ]

    @cached_property
    def _inferred_outputs(self) -> list[NodeArg]:
        return self._describe(self.pool.infer_outputs())

    def _inferred_output(self, position: int) -> NodeArg:
        return self._inferred_outputs[position]

    def overridable_initializers(self) -> list[NodeArg]:
        # Until IR version 4, every weight had to be listed as an input.
        return self._describe(self._properties["inputs"], defaulted=True) if self._properties["ir_version"] >= 4 else []

    def metadata(self) -> ModelMetadata:
        found = self._properties
        return ModelMetadata(
            producer_name=found["producer"],
            graph_name=found["graph_name"],
            graph_description=found["graph_description"],
            domain=found["domain"],
            description=found["description"],
            version=found["version"],
            custom_metadata_map=dict(found["metadata"]),
        )
