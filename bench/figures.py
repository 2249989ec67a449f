"""Run the CPU's benchmarks one after the other, and let each rewrite its section of docs/performance.md.

The machine should be otherwise idle. If a part fails the others still run. Its section stays as it was, unless it only
missed a target.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from bench.page import ROOT

PARTS = [
    "zoo",
    "other_shapes",
    "families",
    "bfloat16",
    "cores",
    "startup",
    "shapes",
    "quantized",
    "without_vnni",
    "decoding",
    "classical",
    "operators",
    "kernels",
    "python_call",
    "conv_error",
]
CONVOLUTIONAL = ["reconresnet3d", "cyclegan", "animegan", "unet", "melgan"]  # These take inputs of any size.


def command_of(part: str, arguments: argparse.Namespace) -> list[str]:
    rounds = ["--rounds", str(arguments.rounds)]
    timing = ["--seconds", str(arguments.seconds), *rounds]
    cache = ["--cache", str(arguments.cache)]
    options = {
        "zoo": timing,
        "other_shapes": [*CONVOLUTIONAL, *timing, "--threads", "2", "--shapes", "odd", "large", "batch8"],
        "families": [*timing, *cache, "--torch-python", arguments.torch_python],
        "bfloat16": [*timing, *cache, "--torch-python", arguments.torch_python],
        "startup": rounds,
        "shapes": cache,
        "quantized": [*timing, *cache],
        "without_vnni": [*timing, *cache, "--without-vnni"],
        "classical": [*rounds, *cache, "--sklearn-python", arguments.sklearn_python],
        "decoding": [
            *timing,
            *cache,
            "--torch-python",
            arguments.torch_python,
            "--genai-python",
            arguments.genai_python,
        ],
    }
    module = {"zoo": "compare", "other_shapes": "compare", "without_vnni": "quantized"}.get(part, part)
    return [sys.executable, "-m", f"bench.{module}", *options.get(part, []), "--publish"]


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench figures", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seconds", type=float, default=4, help="the least time for each model and thread count")
    parser.add_argument("--rounds", type=int, default=3, help="the least number of turns for each runtime")
    parser.add_argument("--cache", type=Path, required=True, help="where the exported models are kept")
    parser.add_argument("--torch-python", default=sys.executable, help="an interpreter that can export them")
    parser.add_argument("--genai-python", default=sys.executable, help="one that has onnxruntime-genai")
    parser.add_argument("--sklearn-python", default=sys.executable, help="one that has requirements/classical.txt")
    arguments = parser.parse_args()
    failed = []
    for part in arguments.only:
        start = time.monotonic()
        if subprocess.run(command_of(part, arguments), cwd=ROOT).returncode != 0:
            failed.append(part)
        print(f"{part} took {time.monotonic() - start:.0f} s\n", file=sys.stderr)
    if failed:
        print(f"these failed, or missed a target: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
