"""Rewrite the stored plans. A family is left as it is until `./dev bench families` has exported it."""

import argparse
import sys
from pathlib import Path

from bench import families
from bench.zoo.networks import NETWORKS
from tests.plans import FOLDER, MissingIsaError, plan_text, zoo_plan
from tests.python import check
from tests.python.models import cases


def main() -> None:
    parser = argparse.ArgumentParser("./dev plans", description=__doc__)
    known = [*NETWORKS, *families.NAMES]
    parser.add_argument("--only", nargs="+", choices=known, default=known, metavar="NAME", help=", ".join(known))
    parser.add_argument("--cache", type=Path, required=True, help="where the exported models are kept")
    arguments = parser.parse_args()
    for name in dict.fromkeys(arguments.only):
        if name in NETWORKS:
            (FOLDER / "zoo" / f"{name}.txt").write_text(zoo_plan(name))
        if name not in families.NAMES:
            continue
        if cases.is_prepared(case := arguments.cache / name):
            (FOLDER / "families" / f"{name}.txt").write_text(plan_text(check.model_arguments(case)))
        else:
            print(f"{name} is not exported, so its plan stays as it is", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except MissingIsaError as error:
        sys.exit(f"the plans cannot be made here: {error}")
