"""Answering `import onnxruntime`."""

import importlib
import os
import sys
import warnings
from importlib.machinery import PathFinder
from pathlib import Path

# It holds a package and its metadata. As an entry of sys.path it also reaches the children of multiprocessing.
_FOLDER = str(Path(__file__).absolute().with_name("_alias"))

# It holds the sitecustomize module that stands in for other children.
_STARTUP_FOLDER = str(Path(__file__).absolute().with_name("_startup"))


def stand_in() -> None:
    """From now on, `onnxruntime` is ortlite: in this process, and in those of the same Python that it starts.

    Call it before others import onnxruntime. Its tools that are written in Python stay, and run on ortlite.
    """
    imported = sys.modules.get("onnxruntime")
    if imported is not None and not str(getattr(imported, "__file__", "")).startswith(_FOLDER):
        warnings.warn("onnxruntime is imported already, and the modules that imported it keep it", stacklevel=2)
        imported = None
    if imported is None:
        for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
            del sys.modules[name]
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
    importlib.import_module("onnxruntime")
    _cover_children()


def _cover_children() -> None:
    inherited = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *(e for e in inherited if e != _STARTUP_FOLDER)])
    os.environ["ORTLITE_STAND_IN"] = f"{sys.hexversion} {os.path.realpath(sys.prefix)}"


def installed_onnxruntime() -> Path | None:
    """The folder of onnxruntime's own package, which the stand-in hides."""
    for entry in sys.path:
        spec = PathFinder.find_spec("onnxruntime", [entry])
        if spec is not None and spec.origin is not None and Path(spec.origin).with_name("tools").is_dir():
            return Path(spec.origin).parent
    return None
