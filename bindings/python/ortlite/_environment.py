"""What holds for the whole process: devices, logging and the seed."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import index
from typing import Any, NamedTuple

from ortlite import _native
from ortlite._errors import InvalidArgument

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
STREAM_OPTION = "user_compute_stream"
INFO, WARNING, FATAL = 1, 2, 4

Providers = Iterable[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions = Iterable[Mapping[Any, Any]]


@dataclass
class _Defaults:
    severity: int = WARNING
    seed: int | None = None


defaults = _Defaults()

# Asking loads the CUDA module, so it is asked only when needed.
has_cuda = cache(_native.has_cuda)


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if has_cuda() else [CPU]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_device() -> str:
    return "GPU" if has_cuda() else "CPU"


def get_version_string() -> str:
    return _native.version


def get_build_info() -> str:
    return f"ortlite {_native.version}"


def set_default_logger_severity(severity: int) -> None:
    """For later sessions: 0 and 1 print notes and warnings, 2 only warnings, 3 and 4 nothing."""
    if not 0 <= index(severity) <= FATAL:
        raise InvalidArgument(f"the severity is {severity}, but must be from 0 to {FATAL}")
    defaults.severity = severity


def set_seed(seed: int) -> None:
    """For the random operators of later sessions, where the model names no seed."""
    defaults.seed = index(seed) % 2**64


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Has no effect: each session takes its own number from the helper threads, which all share."""


def has_collective_ops() -> bool:
    return False


def enable_telemetry_events() -> None:
    """Has no effect: ortlite reports to nobody."""


def disable_telemetry_events() -> None:
    """Has no effect: ortlite reports to nobody."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has no effect: ortlite needs only the driver."""


def _named_options(providers: Providers | None, options: ProviderOptions | None) -> list[tuple[str, Mapping[Any, Any]]]:
    entries = [providers] if isinstance(providers, str) else list(providers or ())
    listed = list(options or ()) or [{}] * len(entries)
    if entries and len(listed) != len(entries):
        raise InvalidArgument(f"there are {len(entries)} providers, but options for {len(listed)}")
    named = []
    for entry, beside in zip(entries, listed, strict=False):
        match entry, beside:
            case ((str(name), Mapping() as own), _) | (str(name), Mapping() as own):
                named.append((name, own))
            case _:
                raise InvalidArgument(f"a provider is a name with or without a dict of options, not {entry!r}")
    return named


class CudaOptions(NamedTuple):
    """The provider's options that have an effect."""

    device_id: int | None
    stream: int | None
    gpu_memory_limit: int

    @staticmethod
    def of(options: Mapping[str, str]) -> "CudaOptions":
        def number(name: str, bits: int) -> int | None:
            text = options.get(name)
            if text is not None and not (text.isdecimal() and int(text) < 2**bits):
                raise InvalidArgument(f"{name} is {text!r}, but must be a whole number from 0 to {2**bits - 1}")
            return None if text is None else int(text)

        # To onnxruntime, the stream 0 is none, and so is the largest limit.
        limit = number("gpu_mem_limit", 64) or 0
        return CudaOptions(number("device_id", 31), number(STREAM_OPTION, 64) or None, limit if limit < 2**63 else 0)


def _as_texts(options: Mapping[Any, Any]) -> dict[str, str]:
    return {str(key): str(value) for key, value in options.items()}


def require_cuda(providers: Providers | None, options: ProviderOptions | None) -> dict[str, dict[str, str]]:
    """As choose_providers, whether CUDA is named and available or not."""
    given = next((own for name, own in _named_options(providers, options) if name == CUDA), {})
    return {CUDA: _as_texts(given), CPU: {}}


def choose_providers(
    providers: Providers | None, options: ProviderOptions | None, stacklevel: int
) -> dict[str, dict[str, str]]:
    """The options of each provider in use. The first available one runs the model, and the CPU is always last."""
    chosen: dict[str, dict[str, str]] = {}
    for name, own in _named_options(providers, options):
        if name != CPU and not (name == CUDA and _native.starts_cuda(CudaOptions.of(_as_texts(own)).device_id)):
            warnings.warn(f"the provider {name!r} is not available, so the next one is used", stacklevel=stacklevel)
        elif CPU not in chosen:
            chosen.setdefault(name, _as_texts(own))
    chosen.setdefault(CPU, {})
    return chosen
