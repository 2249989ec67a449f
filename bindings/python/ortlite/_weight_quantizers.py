"""The native functions with which onnxruntime's tools quantize and pack weights.

They are no part of its engine, so they are taken from an installed onnxruntime, whose library is loaded only for them.
"""

import importlib.util
from functools import cache
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from ortlite._stand_in import installed_onnxruntime


@cache
def _library() -> ModuleType | None:
    folder = installed_onnxruntime()
    spec = None if folder is None else PathFinder.find_spec("onnxruntime_pybind11_state", [str(folder / "capi")])
    if spec is None or spec.loader is None:
        return None
    library = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    return library


def __getattr__(name: str) -> Any:
    if name.startswith(("quantize_", "pack_")) and (library := _library()) is not None:
        return getattr(library, name)
    raise AttributeError(f"ortlite has no {name!r} of onnxruntime's")
