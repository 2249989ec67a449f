"""Each field case and file case, optimized and not."""

import atexit
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.python import check
from tests.python.cases import field, files
from tests.python.testing import MODES, ORTLITE, add_test

# The cases name the tests, so they are written as the module loads.
FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
field.write(FOLDER / "field")
files.write(FOLDER / "files")


class CasesTest(unittest.TestCase):
    def test_none_is_lost(self) -> None:
        self.assertEqual(len(check.find_cases(FOLDER / "field")), 81)
        self.assertEqual(len(check.find_cases(FOLDER / "files")), 29)


for case in check.find_cases(FOLDER):
    for mode, flags in MODES.items():
        add_test(CasesTest, f"{case.name}_{mode}", check.fault, ORTLITE, case, flags)
