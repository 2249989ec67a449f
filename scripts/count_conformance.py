"""Count the default-domain cases of onnx's backend suite that ortlite and onnxruntime pass.

`python -m scripts.count_conformance` holds both to the stored outputs at the suite's own tolerance, with no exceptions.
"""

from collections import Counter
from itertools import repeat
from typing import Any

import numpy as np
import onnx

from tests.python import oracle, suite


def is_plain(value: Any) -> bool:
    """Whether numpy itself has the element type. onnxruntime's Python interface takes and gives no others."""
    if isinstance(value, list):
        return all(map(is_plain, value))
    return value is None or value.dtype.type.__module__ == "numpy"


def agrees(got: Any, want: Any, tolerance: dict[str, float]) -> bool:
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(agrees, got, want, repeat(tolerance)))
    if got is None or want is None:
        return got is want
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind in "fc":
        return bool(np.allclose(got, want, rtol=tolerance["rtol"], atol=tolerance["atol"], equal_nan=True))
    return bool(np.array_equal(got, want))


def onnxruntime_outcome(case: suite.Case) -> str:
    if not is_plain([*case.inputs.values(), *case.outputs.values()]):
        return "cannot be fed from numpy"
    try:
        outputs = oracle.run(case.folder / "model.onnx", case.inputs, optimize=True, threads=1)
    except Exception:  # Its errors share no narrower base.
        return "refused"
    return "passed" if agrees(list(outputs.values()), list(case.outputs.values()), case.tolerance) else "differ"


def main() -> None:
    cases = suite.default_domain_cases()
    print(f"onnx {onnx.__version__}: {len(cases)} cases")
    outcomes = Counter(map(onnxruntime_outcome, cases))
    print(f"onnxruntime {oracle.VERSION}: {', '.join(f'{n} {outcome}' for outcome, n in outcomes.most_common())}")
    failures = suite.failures([case.folder for case in cases])
    print(f"ortlite: {len(cases) - len(failures)} passed, {len(failures)} differ or are refused:")
    for folder, reason in failures.items():
        print(f"  {folder.name}: {reason}")


if __name__ == "__main__":
    main()
