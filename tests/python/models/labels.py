"""One command labels a photograph with ResNet-50 as PyTorch does."""

import json
import subprocess
from pathlib import Path

import numpy as np


def compare(ortlite: str, case: Path, flags: list[str]) -> tuple[bool, str]:
    """The PNG holds the very pixels that PyTorch saw. The command decodes and resizes the JPEG itself."""
    if not (case / "complete").exists():
        from tests.python.models import export  # PyTorch takes seconds to load.

        case.mkdir(parents=True, exist_ok=True)
        export.labelled_resnet(case)
        (case / "complete").touch()
    scores, labels = np.load(case / "scores.npy"), (case / "labels.txt").read_text().splitlines()
    expected = [(int(index), labels[index]) for index in np.argsort(-scores)[:5]]
    errors = []
    for picture in "resized.png", "photo.jpg":
        command = [ortlite, "run", str(case / "model.onnx"), str(case / picture), "--resize", "224"]
        command += ["--normalize", "imagenet", "--top", "5", "--labels", str(case / "labels.txt"), "--json", *flags]
        (output,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["outputs"]
        if (got := [(best["index"], best["label"]) for best in output["top"]]) != expected:
            return False, f"{picture}: got {got}, expected {expected}"
        errors.append(max(abs(best["score"] - scores[best["index"]]) for best in output["top"]))
    names = ", ".join(label.split(",")[0] for _, label in expected)
    return errors[0] < 1e-3 * scores.std(), f"{names}; scores off by {errors[0]:.1e}, from the JPEG by {errors[1]:.1e}"
