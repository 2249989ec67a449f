"""Judge what a host makes of case folders, by the rules of tests/python/check.py."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.zoo.networks import build_variant
from tests.python import check
from tests.python.testing import ZOO
from tests.web.hosts import Chromium, Node, stage


def zoo_case(name: str) -> Path:
    return stage() / "zoo" / build_variant(name, "usual", ZOO).relative_to(ZOO)


def judge(case: Path, outcome: dict[str, Any]) -> str | None:
    if (case / "refused").exists():
        word = (case / "refused").read_text()
        return None if word.lower() in outcome.get("refusal", "").lower() else f"expected a refusal that names {word}"
    if "refusal" in outcome:
        return str(outcome["refusal"])
    with tempfile.TemporaryDirectory() as out:
        for name, file in outcome["outputs"]:
            (Path(out) / f"{name}.npy").write_bytes(base64.b64decode(file))
        return check.wrong_output(case, Path(out), [])


def outcomes(
    host: Node | Chromium, cases: Sequence[Path], wasm: dict[str, Any], **options: Any
) -> dict[Path, dict[str, Any]]:
    """The cases lie under the stage. `wasm` has settings for env.wasm."""
    requests = [(str(case.relative_to(stage())), [file.stem for file in case.glob("*.npy")], options) for case in cases]
    return dict(zip(cases, host.call("cases.js", "runCases", requests, wasm), strict=True))


def faults(host: Node | Chromium, cases: Sequence[Path], **options: Any) -> dict[str, str]:
    results = outcomes(host, cases, {}, **options)
    return {case.name: problem for case, outcome in results.items() if (problem := judge(case, outcome))}
