"""Runs each default-domain operator at each of its versions, with each type of each type constraint."""

import json
import tempfile
import unittest
import warnings
from pathlib import Path

from onnx.defs import OpSchema

from tests.python import schemas, suite
from tests.python.sweep.samples import Sample, samples
from tests.python.sweep.variants import UnfitError, Variant, make_variant
from tests.python.testing import MODES


def first_fit(candidates: list[Sample], schema: OpSchema, parameter: str, dtype: str) -> Variant | None:
    for sample in candidates:
        try:
            return make_variant(sample, schema, parameter, dtype)
        except UnfitError:
            continue
    return None


def tolerance(operator: str, dtype: str) -> dict[str, float]:
    """The answers come from float32, so a 16-bit float may be off by a unit in the last place of itself or of 1."""
    if epsilon := {"float16": 2**-10, "bfloat16": 2**-7}.get(dtype):
        return {"rtol": epsilon, "atol": epsilon}
    return {"rtol": 1e-3, "atol": suite.FOURIER_ATOL if operator in suite.FOURIER_OPERATORS else 1e-7}


def write_cases(root: Path) -> tuple[list[Path], list[str]]:
    """Returns their folders, and the combinations that no sample fits."""
    folders, unreached, by_operator = [], [], samples()
    for name, history in schemas.versions().items():
        for schema in history:
            used = {parameter.type_str for parameter in (*schema.inputs, *schema.outputs)}
            for parameter in sorted(used):
                for dtype in schemas.element_types(schema, parameter):
                    label = f"{name}-{schema.since_version}-{parameter}-{dtype}"
                    variant = first_fit(by_operator[name], schema, parameter, dtype)
                    if variant is None:
                        unreached.append(label)
                        continue
                    folder = suite.write_case(root / label, variant.model, variant.inputs.values(), variant.outputs)
                    (folder / "data.json").write_text(json.dumps(tolerance(name, dtype)))
                    folders.append(folder)
    return folders, unreached


class SweepTest(unittest.TestCase):
    def test_every_version_and_type(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        with warnings.catch_warnings(action="ignore"):  # numpy's, about conversions that lose range.
            folders, unreached = write_cases(root)
        # Col2Im adds where blocks overlap, which strings cannot do.
        self.assertEqual(unreached, ["Col2Im-18-T-string"])
        for mode, flags in MODES.items():
            with self.subTest(mode):
                suite.assert_all_pass(folders, flags)
