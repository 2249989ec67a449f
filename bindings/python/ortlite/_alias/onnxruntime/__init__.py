"""ortlite, under onnxruntime's name."""

import importlib
import importlib.util
import os
import sys

# A child process is told only of this folder, which lies within ortlite's.
if "ortlite" not in sys.modules and importlib.util.find_spec("ortlite") is None:
    sys.path.append(os.path.normpath(os.path.join(__file__, *[os.pardir] * 4)))

import ortlite
from ortlite import *  # noqa: F403
from ortlite import _stand_in

# The release whose interface ortlite follows. Packages compare this with the oldest that they accept.
__version__ = "1.32.0"

# ortlite's public submodules are then found under this name too.
__path__ = list(ortlite.__path__)
_capi = importlib.import_module(".capi", __name__)

# Behind them come onnxruntime's tools, which import this module as their engine.
if (_installed := _stand_in.installed_onnxruntime()) is not None:
    __path__.append(str(_installed))
    _capi.__path__.append(str(_installed / "capi"))
else:
    importlib.import_module("ortlite._absent_tools").install()
