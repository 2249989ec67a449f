"""Pack the zip for Windows into build/windows, unpack it again, and check it under Wine."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.windows import command_checks, library_checks, wine

CHECKS = library_checks.CHECKS | command_checks.CHECKS


def pack() -> Path:
    version = re.findall(r"CMAKE_PROJECT_VERSION:STATIC=(.+)", (wine.BUILD / "CMakeCache.txt").read_text())[0]
    name = f"ortlite-{version}-windows-x64"
    with tempfile.TemporaryDirectory() as staging:
        install = ["cmake", "--install", str(wine.BUILD), "--component=windows", "--strip"]
        subprocess.run([*install, "--prefix", f"{staging}/{name}"], check=True, stdout=subprocess.DEVNULL)
        return Path(shutil.make_archive(str(wine.BUILD / name), "zip", staging, name))


def passes(name: str, folder: Path) -> bool:
    start, problem = time.monotonic(), ""
    try:
        CHECKS[name](folder)
    except (AssertionError, subprocess.SubprocessError) as error:
        problem = f"FAILED: {error}"
    print(f"{name}: {problem or 'passed'} ({time.monotonic() - start:.0f} s)", flush=True)
    return not problem


def main() -> int:
    parser = argparse.ArgumentParser("./dev windows", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"by default all: {', '.join(CHECKS)}")
    parser.add_argument("--no-checks", action="store_true", help="only make the zip")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.checks if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}, but only {', '.join(CHECKS)}")
    archive = pack()
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB", flush=True)
    if arguments.no_checks:
        return 0
    wine.start()
    with tempfile.TemporaryDirectory() as unpacked:
        shutil.unpack_archive(archive, unpacked)
        results = [passes(name, Path(unpacked) / archive.stem) for name in arguments.checks or CHECKS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
