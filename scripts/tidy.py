"""Run clang-tidy in parallel, and remember the files that were clean: `python -m scripts.tidy [FILE...]`."""

import argparse
import hashlib
import json
import os
import platform
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The commands are g++'s, and warnings are the compilers' own business.
EXTRA_FLAGS = ["-w", "-Wno-unknown-warning-option"]
GCC_ONLY_PREFIXES = ("-fsched", "-freorder", "-fno-reorder", "-falign", "--param")

# conda-forge's clang would take headers of its own, and not those that the build uses.
LINUX_FLAGS = ["--no-default-config", "--sysroot=/", "--gcc-toolchain=/usr", f"--target={platform.machine()}-linux-gnu"]
MINGW_FLAGS = ["--no-default-config", "--sysroot=/usr"]


def compile_flags(build: Path) -> dict[Path, list[str]]:
    """For each source that is not generated."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix == ".cc" and not source.is_relative_to(build):
            words = [word for word in shlex.split(entry["command"]) if not word.startswith(GCC_ONLY_PREFIXES)]
            system = MINGW_FLAGS if "--target=x86_64-w64-mingw32" in words else LINUX_FLAGS
            flags[source] = words[1 : words.index("-o")] + EXTRA_FLAGS + system
    return flags


class Tidy:
    def __init__(self, clang: str, cache: Path) -> None:
        self.compiler, self.tool, self.cache = f"clang++-{clang}", f"clang-tidy-{clang}", cache
        version = subprocess.check_output([self.compiler, "--version"])
        self.setup = version + (ROOT / ".clang-tidy").read_bytes()
        cache.mkdir(parents=True, exist_ok=True)

    def fingerprint(self, source: Path, flags: list[str]) -> str:
        # Unlike plain -E, this keeps the macros and the comments, which checks and NOLINT read.
        text = subprocess.run([self.compiler, *flags, "-E", "-frewrite-includes", source], capture_output=True).stdout
        everything = self.setup + shlex.join([str(source), *flags]).encode() + text
        return hashlib.sha256(everything.replace(bytes(ROOT), b"")).hexdigest()

    def is_clean(self, source: Path, flags: list[str]) -> bool:
        mark = self.cache / self.fingerprint(source, flags)
        if mark.exists():
            return True
        run = subprocess.run([self.tool, "--quiet", source, "--", *flags], capture_output=True, text=True)
        if run.returncode:
            print(run.stdout or run.stderr, end="", flush=True)
            return False
        mark.touch()
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default, all that the build compiles")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--clang", default="22", help="its version")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/ortlite/tidy")
    arguments = parser.parse_args()
    flags = compile_flags(arguments.build.resolve())
    sources = [file.resolve() for file in arguments.files] or list(flags)
    if unknown := [str(source) for source in sources if source not in flags]:
        parser.error(f"the build does not compile {', '.join(unknown)}")
    tidy = Tidy(arguments.clang, arguments.cache)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(lambda source: tidy.is_clean(source, flags[source]), sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
