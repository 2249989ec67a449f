"""Run the whole zoo on every instruction set of this machine at 1 and 2 threads, and the networks at odd sizes too.

Then run the networks on the CUDA emulator at each precision, on tiny inputs. Then run ONNX's backend suite and the
zoo under AddressSanitizer and UBSan. Last, run `./dev web`.
"""

import argparse
import itertools
import os
import subprocess
import sys
from collections.abc import Iterator

from bench.zoo.build import NAMES
from bench.zoo.networks import NETWORKS, TOYS, VARIANTS, build_variant
from tests.python import check
from tests.python.testing import CUDASIM, ON_DEVICE, ORTLITE, PRECISIONS, ROOT, ZOO

SANITIZED = str(ROOT / "build/sanitize/bin/ortlite")
# The exit status tells a report from a refusal.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:exitcode=99",
    "UBSAN_OPTIONS": "print_stacktrace=1:exitcode=99",
}


def runs(arguments: argparse.Namespace) -> Iterator[tuple[str, str, str, list[str]]]:
    """The command, the model, its shape and the flags."""
    if "cpu" in arguments.devices:
        isas = check.available_isas(ORTLITE, build_variant("pad_deconv1d_opset9", "usual", ZOO))
        if not isas:
            sys.exit("this machine has none of the instruction sets")
        for variant, name, isa, threads in itertools.product(arguments.shapes, arguments.only, isas, ("1", "2")):
            if variant == "usual" or name in NETWORKS:
                yield ORTLITE, name, variant, ["--isa", isa, "--threads", threads]
    if "cuda" in arguments.devices:
        for name, precision in itertools.product(arguments.only, PRECISIONS):
            yield CUDASIM, name, "usual" if name in TOYS else "tiny", [*ON_DEVICE, "--precision", precision]
    if "sanitized" in arguments.devices:
        for variant, name in itertools.product(arguments.shapes, arguments.only):
            if variant == "usual" or name in NETWORKS:
                yield SANITIZED, name, variant, ["--threads", "2"]


def suite_fault() -> str | None:
    command = [sys.executable, "-m", "unittest", "tests.python.test_suite"]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | {"ORTLITE": SANITIZED}, capture_output=True, text=True)
    return run.stderr if run.returncode else None


def main() -> int:
    parser = argparse.ArgumentParser("./dev check-all", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--shapes", nargs="+", choices=VARIANTS, default=["usual", "odd"])
    devices = ["cpu", "cuda", "sanitized", "web"]
    parser.add_argument("--devices", nargs="+", choices=devices, default=devices)
    arguments = parser.parse_args()
    os.environ.update(SANITIZER_OPTIONS)
    total = failed = 0
    for command, name, variant, flags in runs(arguments):
        problem = check.fault(command, build_variant(name, variant, ZOO), flags)
        label = f"{name}, {variant} shape{', sanitized' if command == SANITIZED else ''}"
        print(f"{label}, {' '.join(flags)}: {problem or 'ok'}", flush=True)
        total += 1
        failed += problem is not None
    if "sanitized" in arguments.devices:
        problem = suite_fault()
        print(f"backend suite, sanitized: {problem or 'ok'}")
        total += 1
        failed += problem is not None
    if "web" in arguments.devices:
        total += 1
        failed += subprocess.run([ROOT / "dev", "web"]).returncode != 0
    return check.summarize(total, failed)


if __name__ == "__main__":
    sys.exit(main())
