"""What holds for the whole process: devices, logging and the seed."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import index
from typing import Any

from ortlite import _native
from ortlite._errors import InvalidArgument

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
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


def choose_providers(
    providers: Providers | None, options: ProviderOptions | None, stacklevel: int
) -> dict[str, dict[str, str]]:
    """The options of each provider in use. The first available one runs the model, and the CPU is always last."""
    chosen: dict[str, dict[str, str]] = {}
    for name, own in _named_options(providers, options):
        if name != CPU and not (name == CUDA and _native.starts_cuda()):
            warnings.warn(f"the provider {name!r} is not available, so the next one is used", stacklevel=stacklevel)
        elif CPU not in chosen:
            chosen.setdefault(name, {str(key): str(value) for key, value in own.items()})
    if chosen.get(CUDA, {}).get("device_id", "0") != "0":
        warnings.warn("device_id is ignored: choose the card with CUDA_VISIBLE_DEVICES", stacklevel=stacklevel)
    chosen.setdefault(CPU, {})
    return chosen
