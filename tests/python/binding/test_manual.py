"""Runs the Python blocks of the manual and the README. Those of one page share an interpreter."""

import re

from tests.python.binding.support import BindingTest
from tests.python.testing import ROOT


def blocks(page: str) -> list[str]:
    return re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


class ManualTest(BindingTest):
    def test_every_block_runs(self) -> None:
        (self.folder / "examples").symlink_to(ROOT / "examples")
        self.assertGreater(len(blocks("docs/python.md")), 0)
        for page in ("docs/python.md", "README.md"):
            with self.subTest(page):
                self.python("-W", "error", "-c", "\n".join(blocks(page)))
