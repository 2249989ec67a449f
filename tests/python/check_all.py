"""Run the whole zoo on every instruction set of this machine at 1 and 2 threads, and the networks at odd sizes too."""

import argparse
import itertools
import subprocess
import sys

from bench.zoo.build import NAMES
from bench.zoo.networks import NETWORKS, VARIANTS, build_variant
from tests.python import check
from tests.python.testing import ISAS, ORTLITE, ZOO


def available_isas() -> list[str]:
    probe = [ORTLITE, "run", *check.model_arguments(build_variant("pad_deconv1d_opset9", "usual", ZOO))]
    subprocess.run(probe, check=True, stdout=subprocess.DEVNULL)  # So that a refusal below is about the option.
    return [isa for isa in ISAS if subprocess.run([*probe, "--isa", isa], capture_output=True).returncode == 0]


def main() -> int:
    parser = argparse.ArgumentParser("./dev check-all", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--shapes", nargs="+", choices=VARIANTS, default=["usual", "odd"])
    arguments = parser.parse_args()
    isas = available_isas()
    if not isas:
        sys.exit("this machine has none of the instruction sets")
    total = failed = 0
    for variant, name in itertools.product(arguments.shapes, arguments.only):
        if variant != "usual" and name not in NETWORKS:
            continue
        case = build_variant(name, variant, ZOO)
        for isa, threads in itertools.product(isas, ("1", "2")):
            flags = ["--isa", isa, "--threads", threads]
            problem = check.fault(ORTLITE, case, flags)
            print(f"{name}, {variant} shape, {' '.join(flags)}: {problem or 'ok'}", flush=True)
            total += 1
            failed += problem is not None
    return check.summarize(total, failed)


if __name__ == "__main__":
    sys.exit(main())
