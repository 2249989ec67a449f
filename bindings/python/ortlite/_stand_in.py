"""Answering `import onnxruntime`."""

import importlib
import sys
import warnings
from pathlib import Path

# It holds a package and its metadata. As an entry of sys.path it also reaches the children of multiprocessing.
_FOLDER = str(Path(__file__).absolute().with_name("_alias"))


def stand_in() -> None:
    """From now on, importing `onnxruntime` or one of its submodules gives ortlite. Call it before others import it."""
    imported = sys.modules.get("onnxruntime")
    if imported is not None and not str(getattr(imported, "__file__", "")).startswith(_FOLDER):
        warnings.warn("onnxruntime is imported already, and the modules that imported it keep it", stacklevel=2)
        imported = None
    if imported is None:
        for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
            del sys.modules[name]
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
    importlib.import_module("onnxruntime")
