"""Fetch or export published models, and compare ortlite's results with onnxruntime's unoptimized ones.

Outputs must agree within the tolerance of tests.python.check. Speech that does not must have the same length, and a
log-mel distance of at most three times that between onnxruntime optimized and unoptimized. resnet50_labels
must give PyTorch's five best classes for a photograph.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

from tests.python import check, oracle
from tests.python.check import Array
from tests.python.models import labels, published
from tests.python.models.speech import log_mel_distance

PUBLISHED = {"minilm": published.minilm, "piper": published.piper, "kokoro": published.kokoro}
EXPORTED = [f"{family}{by}" for family in ("detr", "whisper", "distilgpt2", "vit") for by in ("", "_dynamo")]
SPEECH_RATES = {"piper": published.PIPER_RATE, "kokoro": published.KOKORO_RATE}


def prepare(name: str, case: Path) -> None:
    """Writes a case folder, once."""
    if (case / "complete").exists():
        return
    print(f"preparing {case}", file=sys.stderr)
    shutil.rmtree(case, ignore_errors=True)
    (case / "expected").mkdir(parents=True)
    model = case / "model.onnx"
    if name in PUBLISHED:
        source, inputs = PUBLISHED[name]()
        model.symlink_to(source)
    else:
        from tests.python.models import export  # PyTorch takes seconds to load.

        inputs = export.export(name.removesuffix("_dynamo"), name.endswith("_dynamo"), model)
    for key, value in inputs.items():
        np.save(case / f"{key}.npy", value)
    for key, value in oracle.run(model, inputs).items():
        np.save(case / "expected" / f"{key}.npy", value)
    if name in SPEECH_RATES:
        np.savez(case / "optimized.npz", *oracle.run(model, inputs, optimize=True).values())
    (case / "complete").touch()


def compare_speech(got: Array, want: Array, optimized: Array, rate: int) -> tuple[bool, str]:
    if got.shape != want.shape:
        return False, f"got {list(got.shape)} samples, expected {list(want.shape)}"
    ours, theirs = log_mel_distance(got, want, rate), log_mel_distance(optimized, want, rate)
    return ours <= 3 * theirs, f"log-mel distance {ours:.2g}; onnxruntime's own is {theirs:.2g}"


def compare(ortlite: str, case: Path, flags: list[str]) -> tuple[bool, str]:
    """Whether ortlite agrees, and how closely."""
    with tempfile.TemporaryDirectory() as folder:
        command = [ortlite, "run", *check.model_arguments(case), "--output-dir", folder, *flags]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            return False, f"exit {run.returncode}: {run.stderr.strip()[:300]}"
        problem = check.wrong_output(case, Path(folder), flags)
        pairs = [(np.load(Path(folder) / want.name), np.load(want)) for want in (case / "expected").iterdir()]
    if not problem:
        error = max(np.abs(got - want).max() / want.std() for got, want in pairs)
        return True, f"largest error {error:.1e} standard deviations"
    if case.name in SPEECH_RATES:
        ((got, want),) = pairs
        return compare_speech(got, want, np.load(case / "optimized.npz")["arr_0"], SPEECH_RATES[case.name])
    return False, problem


def main() -> int:
    names = [*PUBLISHED, *EXPORTED, "resnet50_labels"]
    parser = argparse.ArgumentParser("./dev models", description=__doc__, epilog="Other options go to `ortlite run`.")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--cache", type=Path, required=True, help="where the exported models are kept")
    parser.add_argument("--ortlite", default="build/bin/ortlite")
    arguments, flags = parser.parse_known_args()
    failed = 0
    for name in arguments.only:
        try:
            if name == "resnet50_labels":
                passed, detail = labels.compare(arguments.ortlite, arguments.cache / name, flags)
            else:
                prepare(name, arguments.cache / name)
                passed, detail = compare(arguments.ortlite, arguments.cache / name, flags)
        except Exception:  # One failed download or export should not hide the other models.
            passed, detail = False, traceback.format_exc(limit=-3)
        failed += not passed
        print(f"{name:18} {'ok' if passed else 'FAILED'}: {detail}", flush=True)
    return check.summarize(len(arguments.only), failed)


if __name__ == "__main__":
    sys.exit(main())
