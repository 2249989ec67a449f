"""Runs the Python blocks of docs/python.md, which continue one another."""

import re

from tests.python.binding.support import BindingTest
from tests.python.testing import ROOT


class ManualTest(BindingTest):
    def test_every_block_runs(self) -> None:
        (self.folder / "examples").symlink_to(ROOT / "examples")
        blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
        self.assertGreater(len(blocks), 0)
        self.python("-W", "error", "-c", "\n".join(blocks))
