"""The zoo's plans are those stored in tests/plans."""

import difflib
import unittest

from bench.zoo.networks import NETWORKS
from tests.plans import FOLDER, MissingIsaError, folded, zoo_plan
from tests.python.testing import add_test


class PlansTest(unittest.TestCase):
    def test_repeated_blocks_fold(self) -> None:
        self.assertEqual(folded(list("abbcbbcd")), ["a", "2 times:", "  2 times:", "    b", "  c", "d"])


def change(name: str) -> str | None:
    try:
        planned = zoo_plan(name).splitlines()
    except MissingIsaError as error:
        raise unittest.SkipTest(str(error)) from error
    stored = (FOLDER / "zoo" / f"{name}.txt").read_text().splitlines()
    if planned == stored:
        return None
    difference = difflib.unified_diff(stored, planned, "stored", "planned", lineterm="")
    return "\n".join(["The plan has changed. If that is meant, run `./dev plans`.", *difference])


for name in NETWORKS:
    add_test(PlansTest, name, change, name)
