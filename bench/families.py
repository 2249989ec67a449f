"""Time ortlite, onnxruntime and OpenVINO on models of many families, after checking ortlite's results.

Some are the published models of `./dev models`; the others are usual architectures with seeded weights.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

from bench import page, report, turns
from bench.compare import add_timing_options, describe_method, run_flags
from bench.report import RUNTIMES, Result
from tests.python.models import cases
from tests.python.testing import ORTLITE, ROOT

NAMES = [*cases.PUBLISHED, *cases.EXPORTED, *cases.SEEDED]


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    known = [*NAMES, *cases.TWINS]
    parser.add_argument("--only", nargs="+", choices=known, default=NAMES, metavar="NAME", help=", ".join(known))
    parser.add_argument("--cache", type=Path, required=True, help="where the exported models are kept")
    parser.add_argument("--torch-python", default=sys.executable, help="an interpreter that can export them")
    add_timing_options(parser, seconds=1.5)
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if arguments.publish and arguments.only != NAMES:
        parser.error("--publish takes all families, and so no --only")
    return arguments


def prepare(arguments: argparse.Namespace) -> None:
    if missing := [name for name in arguments.only if not cases.is_prepared(arguments.cache / name)]:
        command = [arguments.torch_python, "-m", "tests.python.models", "--cache", arguments.cache, "--prepare"]
        subprocess.run([*command, "--only", *missing], check=True, stdout=sys.stderr, cwd=ROOT)


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench families", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print every round's times in place of the table")
    arguments = parse_arguments(parser)
    prepare(arguments)
    results, wrong, refusals = [], [], {}
    versions: dict[str, str] = {}
    for name in arguments.only:
        case = arguments.cache / name
        passed, detail = cases.compare(ORTLITE, case, run_flags(max(arguments.threads), arguments.isa))
        if not passed:
            wrong.append(f"{name} is wrong and was not timed: {detail}")
            print(wrong[-1], file=sys.stderr)
        for threads in arguments.threads if passed else []:
            race = turns.race(
                turns.commands_for(RUNTIMES, case, threads, arguments.isa), arguments.rounds, arguments.seconds
            )
            versions |= race.versions
            for peer, reason in race.refusals.items():
                refusals[name, peer] = f"{RUNTIMES[peer]} refuses {name}: {reason}"
            results.append(result := Result(name, "usual", [], threads, race.rounds))
            print(
                f"{name}, {result.setting}: {report.times(result, list(RUNTIMES))} ms, {result.lead:.2f}",
                file=sys.stderr,
            )
    method = "\n\n".join([describe_method(arguments, versions), *wrong, *refusals.values()])
    if arguments.json:
        print(json.dumps({"method": method, "results": [dataclasses.asdict(result) for result in results]}, indent=1))
    elif results:
        print(method, report.summary(results), sep="\n\n")
    if arguments.publish and not wrong:
        page.publish("families", method, report.summary(results))
        page.publish_headline("families", report.headline(results, turns.processor()))
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
