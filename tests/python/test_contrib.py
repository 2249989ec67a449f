"""The cases of tests/python/contrib: with their inputs constant and fed, optimized and not."""

import json
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.python import suite
from tests.python.contrib.cases import GROUPS, cases_of
from tests.python.contrib.kit import Case, Cases
from tests.python.testing import MODES, add_test


def faults(group: Callable[[], Cases]) -> str:
    with tempfile.TemporaryDirectory() as root:
        cases: dict[Path, Case] = {}
        for index, case in enumerate(cases_of(group)):
            expected = [np.zeros(0)] * sum(case.outputs) if case.error else case.answer()
            for constant in True, False:
                folder = Path(root, f"{index}-{case.op_type}-{'constant' if constant else 'fed'}")
                cases[suite.write_case(folder, case.model(constant), case.fed(constant).values(), expected)] = case
                (folder / "data.json").write_text(json.dumps({"rtol": case.tolerance, "atol": case.tolerance}))
        lines = []
        for mode, flags in MODES.items():
            found = suite.failures(list(cases), flags)
            for folder, case in cases.items():
                reason = found.get(folder, "")
                if case.error and not (case.error in reason and case.op_type in reason):
                    lines.append(f"{folder.name}, {mode}: expected an error with '{case.error}', not '{reason}'")
                elif reason and not case.error:
                    lines.append(f"{folder.name}, {mode}: {reason}")
        return "\n".join(lines)


class ContribTest(unittest.TestCase):
    pass


for each in GROUPS:
    add_test(ContribTest, each.__name__, faults, each)
