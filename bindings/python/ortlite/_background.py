"""The threads of run_async."""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Callback = Callable[[list[Any], Any, str], object]


@cache
def _workers() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(len(os.sched_getaffinity(0)), "ortlite")


os.register_at_fork(after_in_child=_workers.cache_clear)


def start(run: Callable[[], list[Any]], callback: Callback, user_data: Any) -> None:
    def work() -> None:
        try:
            results, problem = run(), ""
        except Exception as error:
            results, problem = [], str(error) or type(error).__name__
        try:
            callback(results, user_data, problem)
        except Exception as error:
            # Nobody reads the future that would keep it.
            sys.excepthook(type(error), error, error.__traceback__)

    _workers().submit(work)
