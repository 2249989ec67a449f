"""Tests of the Python package, which they import from the build folder. So do the processes that they start."""

import os
import sys

from tests.python.testing import PYTHON_PACKAGES, ROOT

sys.path.insert(0, str(PYTHON_PACKAGES))
os.environ["PYTHONPATH"] = os.pathsep.join([str(PYTHON_PACKAGES), str(ROOT)])
