"""Stands in for onnxruntime in the children of a process that has called ortlite.stand_in().

Every Python among them runs this when it starts, so it is written for any version, and imports nothing new. It takes
itself off the path, and then lets the sitecustomize module that it has hidden run.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != _folder]

# Another Python may be unable to load ortlite, and has packages of its own.
if os.environ.get("ORTLITE_STAND_IN") == str(sys.hexversion) + " " + os.path.realpath(sys.prefix):
    sys.path.insert(0, os.path.join(os.path.dirname(_folder), "_alias"))

_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    # The import that is under way expects a module of this name.
    sys.modules.setdefault("sitecustomize", _this)
