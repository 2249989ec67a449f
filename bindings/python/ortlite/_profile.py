"""The file that SessionOptions.enable_profiling asks for: Chrome's trace format, with onnxruntime's events."""

import math
import os
import time
import warnings
import weakref
from typing import Any

from ortlite import _native
from ortlite._environment import CPU, CUDA


def _events(trace: _native.Trace, origin_ns: int, loaded_ns: int) -> list[dict[str, Any]]:
    def event(category: str, name: str, thread: int, start_ns: float, ns: float, **arguments: Any) -> dict[str, Any]:
        # onnxruntime's scripts need whole microseconds, and divide by their sum.
        times = {"ts": int(start_ns - origin_ns) // 1000, "dur": max(1, math.ceil(ns / 1000))}
        return {"cat": category, "name": name, "ph": "X", "pid": process, "tid": thread, **times, "args": arguments}

    process = os.getpid()
    events = [event("Session", "session_initialization", process, origin_ns, loaded_ns - origin_ns)]
    providers: dict[str, str] = {}
    for thread, start_ns, end_ns, steps in trace.runs():
        for kernel, nodes, op_types, shape, start, seconds in steps:
            provider = CUDA if kernel.startswith(("cuda", "upload", "download")) else CPU
            name = ", ".join(nodes) or kernel
            # Those scripts take a name to have one provider, but a node's steps may run on two.
            if providers.setdefault(name, provider) != provider:
                name = f"{name} ({provider})"
            details = {"op_name": "+".join(op_types) or kernel, "provider": provider, "kernel": kernel}
            began_ns, ns = start_ns + start * 1e9, seconds * 1e9
            events.append(event("Node", f"{name}_kernel_time", thread, began_ns, ns, **details, output_shape=shape))
        events.append(event("Session", "model_run", thread, start_ns, end_ns - start_ns))
    return events


def _write(name: str, trace: _native.Trace, origin_ns: int, loaded_ns: int, process: int) -> str:
    import json

    if os.getpid() != process:
        name = f"{name.removesuffix('.json')}_{os.getpid()}.json"
    if trace.dropped_runs:
        warnings.warn(f"the profile is full, and lacks the last {trace.dropped_runs} runs", stacklevel=4)
    with open(name, "x") as file:
        json.dump(_events(trace, origin_ns, loaded_ns), file)
    return name


def _write_at_the_end(name: str, trace: _native.Trace, origin_ns: int, loaded_ns: int, process: int) -> None:
    try:
        if os.getpid() == process:
            _write(name, trace, origin_ns, loaded_ns, process)
    except OSError as error:
        warnings.warn(f"cannot write the profile: {error}", stacklevel=1)


class Profile:
    """Made once a session has loaded. It is written by `end`, or else when it dies."""

    def __init__(self, prefix: str, load_ns: int) -> None:
        self.start_ns = time.time_ns() - load_ns
        self.trace = _native.Trace()
        now = time.monotonic_ns()
        self._content = f"{prefix}_{os.getpid()}_{self.start_ns}.json", self.trace, now - load_ns, now, os.getpid()
        self._finalizer = weakref.finalize(self, _write_at_the_end, *self._content)

    def end(self) -> str:
        """Returns the file's name."""
        self._finalizer.detach()
        return _write(*self._content)
