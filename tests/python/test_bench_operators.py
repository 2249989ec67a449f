"""The cases, the check and the targets of `./dev bench operators`."""

import unittest

import numpy as np

from bench.operators import results
from bench.operators.__main__ import GROUPS, select
from bench.operators.cases import Fed, Weights, case
from bench.operators.measure import agree, measure


def at(*speeds: float, group: str = "some") -> list[results.Result]:
    return [results.Result(group, f"case{index}", 1, speed) for index, speed in enumerate(speeds)]


class CasesTest(unittest.TestCase):
    def test_each_has_a_name_of_its_own(self) -> None:
        names = [case.name for _, case in select(list(GROUPS), [])]
        self.assertEqual(len(set(names)), len(names))

    def test_words_and_groups_select(self) -> None:
        chosen = select(["elementwise"], ["Clip uint8", "Softmax", "Xor"])
        self.assertEqual([case.name for _, case in chosen], ["Clip uint8", "Xor bool"])

    def test_a_case_is_checked_and_timed(self) -> None:
        small = case("Add", "small", Fed((4, 3), "int32"), Weights((3,), "int32"))
        self.assertEqual(list(small.build()[1]), ["i0"])
        result = measure("some", small, rounds=1)
        self.assertEqual((result.name, result.agrees), ("Add int32 small", True))

    def test_wrong_results_do_not_agree(self) -> None:
        right = np.linspace(1, 2, 100)
        self.assertTrue(agree(right * 1.0001, right))
        for wrong in (right[::-1], right[1:], right.astype(np.float32), np.where(right < 2, right, np.nan)):
            self.assertFalse(agree(wrong, right))


class ResultsTest(unittest.TestCase):
    def test_the_summary_and_the_losses(self) -> None:
        measured = at(0.5, 8, group="first") + at(16, group="second")
        rows = [" ".join(line.replace("|", " ").split()) for line in results.summary(measured).splitlines()]
        self.assertEqual(
            rows[2:], ["first 2 2.00 4.25 0.50 1", "second 1 16.00 16.00 16.00 0", "all 3 4.00 8.00 0.50 1"]
        )
        self.assertEqual(results.losses(measured), "Under 0.9 are case0: 0.50.")

    def test_each_target_can_be_missed(self) -> None:
        self.assertEqual(results.misses(at(*[0.5] * 19, *[9] * 19), whole=True), [])
        for speeds, complaint in (([0.4, 9], "under 0.5"), ([0.8, 9] * 20, "20 cases"), ([1.4], "mean is 1.40")):
            self.assertRegex("".join(results.misses(at(*speeds), whole=True)), complaint)
        self.assertEqual(results.misses(at(*[0.8] * 20), whole=False), [])
        self.assertIn("differs", results.misses([results.Result("some", "wrong", 1, 9, agrees=False)], whole=False)[0])
