"""The file that SessionOptions.enable_profiling asks for, in Chrome's trace format."""

import os
import time
from typing import Any

from ortlite._model import Model


class Profile:
    def __init__(self) -> None:
        self.start_ns = time.time_ns()
        self.last_run: tuple[list[str] | None, dict[str, Any]] | None = None

    def write(self, model: Model) -> str:
        """Repeats the last run with each step timed, and returns the file's name."""
        import json

        events = [
            {
                "cat": "Node",
                "name": ", ".join(nodes) or kernel,
                "ph": "X",
                "pid": os.getpid(),
                "tid": 0,
                "ts": start * 1e6,
                "dur": seconds * 1e6,
                "args": {"op_name": "+".join(op_types), "kernel": kernel},
            }
            for kernel, nodes, op_types, start, seconds in (model.pool.profile(*self.last_run) if self.last_run else [])
        ]
        name = f"{model.settings.options.profile_file_prefix}_{os.getpid()}_{self.start_ns}.json"
        with open(name, "x") as file:
            json.dump(events, file)
        return name
