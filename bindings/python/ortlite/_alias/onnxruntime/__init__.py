"""ortlite, under onnxruntime's name."""

import importlib

import ortlite
from ortlite import *  # noqa: F403

# The release whose interface ortlite follows. Packages compare this with the oldest that they accept.
__version__ = "1.32.0"

# ortlite's public submodules are then found under this name too.
__path__ = list(ortlite.__path__)
importlib.import_module(".capi", __name__)
