"""onnxruntime's option classes. What only tunes that runtime is kept, and has no effect."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

from ortlite import _errors, _native
from ortlite._dtypes import Array
from ortlite._ort_value import OrtValue
from ortlite._source import PathLike


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _errors.Fail(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted_dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _buffers: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _plugins: list[bytes] = field(default_factory=list, init=False, repr=False)

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        """A field that is newer than the pickle has its default."""
        SessionOptions.__init__(self)
        for name, value in (*(state[0] or {}).items(), *state[1].items()):
            setattr(self, name, value)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Changes only the shapes that the session describes. Runs are planned for the shapes that they get."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """As add_free_dimension_override_by_name."""
        self._denoted_dimensions[denotation] = size

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._buffers[name] = bytes(buffer)[:length]

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the main graph's initializer of that name, type and shape. Each session copies it when it loads."""
        self.add_external_initializers([name], [value])

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """As add_initializer. The files that the model names for them need not exist."""
        if len(names) != len(values):
            raise _errors.InvalidArgument(f"there are {len(names)} names, but {len(values)} values")
        added: dict[str, Array] = {}
        for name, value in zip(names, values, strict=True):
            if not isinstance(value, OrtValue) or not value.is_tensor():
                raise _errors.InvalidArgument(f"the initializer {name!r} must be an OrtValue that holds a tensor")
            if name in added or name in self._initializers:
                raise _errors.InvalidArgument(f"the initializer {name!r} has been added already")
            added[name] = value.numpy()
        self._initializers |= added

    def register_custom_ops_library(self, path: PathLike) -> None:
        """Adds the operators of a plug-in of ortlite, or of a library of onnxruntime's custom operators."""
        file = os.fsencode(Path(path).absolute())
        _native.check_plugin(file)
        if file not in self._plugins:
            self._plugins.append(file)


class RunOptions:
    __slots__ = (
        "_entries",
        "_flag",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._flag = _native.Flag()

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options end with Fail, within long steps too. Any thread may set it."""
        return self._flag.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._flag.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
