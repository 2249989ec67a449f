"""Builds the wheel into build/wheel, and uses it as people will, in fresh environments outside the checkout.

policy     auditwheel accepts it, and none of its files asks more of the system than manylinux_2_28 allows
installed  with only numpy beside it, it runs a zoo model from Python and from its command, on three Pythons
old        the same on glibc 2.28 and the C++ runtime of g++ 8, by that glibc's own loader
tests      it passes the package's tests on Python 3.12, the first whose nanobind backend has the stable ABI
cards      it holds kernels for every supported GPU, and is not too large
git        the same as `installed` after `pip install` of the committed sources by a git URL, with the system's compiler
pytorch    beside PyTorch, it takes that library's tensors and passes the tests of sessions and of standing in
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from PIL import Image

from bench.zoo import build
from tests.packages import cards
from tests.python import check
from tests.python.testing import ROOT, ZOO
from tests.python.wheel import binaries
from tests.python.wheel.environments import call, install, require

DROP_IN = "_alias/onnxruntime/capi/libonnxruntime.so"
CHECKS = ["policy", "installed", "old", "tests", "cards", "git", "pytorch"]
TAG = "cp311-abi3-manylinux_2_28_x86_64"

# What `./dev wheel` installs.
TOOLCHAIN = Path(os.environ.get("ORTLITE_MANYLINUX", ""))
OLD_RUNTIMES = [TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64", TOOLCHAIN / "envs/runtime/lib"]
PYTHONS = {name: TOOLCHAIN / f"envs/python-{name}/bin/python" for name in ("3.11", "3.12", "newest")}
BUILDER = PYTHONS["3.11"]


def build_wheel() -> Path:
    # Without pip's isolation the headers stay where they are, so a second build compiles only what has changed.
    variables = {"ORTLITE_MANYLINUX": str(TOOLCHAIN), "PATH": f"{BUILDER.parent}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder]
        call(BUILDER, *command, ROOT, folder=ROOT, **variables)
        [built] = Path(folder).iterdir()
        (ROOT / "build/wheel").mkdir(parents=True, exist_ok=True)
        wheel = Path(shutil.copy(built, ROOT / "build/wheel"))
    print(f"built {wheel}: {wheel.stat().st_size / 2**20:.1f} MiB", flush=True)
    return wheel


def unpack(folder: Path, wheel: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def check_policy(folder: Path, wheel: Path) -> None:
    require(wheel.name.endswith(f"-{TAG}.whl"), f"{wheel.name} is not tagged {TAG}")
    verdict = json.loads(call(BUILDER, "-m", "auditwheel", "show", "--json", wheel))["overall_tag"]
    glibc = re.fullmatch(r"manylinux_2_(\d+)_x86_64", verdict)
    require(glibc and int(glibc[1]) <= 28, f"auditwheel finds it fit only for {verdict}")

    files = list(binaries.binaries(unpack(folder, wheel)))
    names = {file.name for file in files}
    # CMake leaves a module out if it misses one of its libraries.
    missing = {"ortlite", "_native.abi3.so", "ortlite_codecs.so", "ortlite_media.so", "libonnxruntime.so"} - names
    require(not missing, f"the wheel lacks {missing}")
    problems = [f"{file.name} {problem}" for file in files for problem in binaries.problems_of(file, names)]
    require(not problems, "\n".join(problems))


def install_with_numpy(folder: Path, base: Path, package: str | Path) -> Path:
    return install(folder, base, "--no-deps", "numpy", package)


def check_main_job(folder: Path, python: Path, command: Path, *runtimes: Path) -> None:
    case = build.build("resnet110_dynamo", ZOO / "usual")
    call(python, "-I", Path(__file__).with_name("main_job.py"), case, *runtimes, folder=folder)
    for problem in (check.wrong_output(case, folder, []), check.fault(str(command), case, [])):
        require(not problem, problem)

    # The command loads a module for pictures only when it meets one.
    Image.new("L", (8, 8), 128).save(folder / "grey.png")
    call(command, "run", ROOT / "examples/upscale.onnx", "--input", "grey.png", folder=folder)


def check_installation(folder: Path, base: Path, source: str | Path) -> None:
    python = install_with_numpy(folder, base, source)
    check_main_job(folder, python, python.with_name("ortlite"))
    [package] = folder.glob("env/lib/*/site-packages/ortlite")
    call(sys.executable, ROOT / "tests/packages/drop_in_client.py", package / DROP_IN, folder=folder)
    for binary in binaries.binaries(package):
        for name, path in re.findall(r"(\S+) => (\S+)", call("ldd", binary)):
            carried = Path(path).resolve().is_relative_to(folder.resolve())
            require(carried or binaries.SYSTEM_LIBRARY.match(name), f"{binary.name} needs the system's {name}")


def on_old_glibc(script: Path, program: Path, package: Path) -> Path:
    """Writes a script that starts it there. The command would seek its modules beside the loader, hence `package`."""
    glibc, runtime = OLD_RUNTIMES
    # Python's own run path leads to a newer C++ runtime.
    preload = f"LD_PRELOAD={runtime}/libgcc_s.so.1:{runtime}/libstdc++.so.6"
    loader = [str(glibc / "ld-linux-x86-64.so.2"), "--library-path", f"{glibc}:{runtime}:{package}"]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(["env", preload, *loader, str(program)])} "$@"\n')
    script.chmod(0o755)
    return script


def check_on_old_glibc(folder: Path, base: Path, wheel: Path) -> None:
    python = install_with_numpy(folder, base, wheel)
    [package] = folder.glob("env/lib/*/site-packages/ortlite")
    command = on_old_glibc(folder / "command", package / "ortlite", package)
    check_main_job(folder, on_old_glibc(folder / "python", python, package), command, *OLD_RUNTIMES)


def run_tests(python: Path, *names: str) -> None:
    # With this command, the tests find no build folder, and import the installed package.
    modules = [f"tests.python.binding.test_{name}" for name in names]
    call(python, "-m", "unittest", *modules, ORTLITE=str(python.with_name("ortlite")))


def check_beside_pytorch(folder: Path, base: Path, wheel: Path) -> None:
    python = install(folder, base, wheel, inherit=True)
    call(python, "-m", "tests.python.wheel.torch_tensors", ORTLITE=str(python.with_name("ortlite")))
    run_tests(python, "process", "session", "stand_in")


def run_check(name: str, folder: Path, wheel: Path, torch_python: Path) -> None:
    match name:
        case "policy":
            check_policy(folder, wheel)
        case "installed":
            for version, base in PYTHONS.items():
                check_installation(folder / version, base, wheel)
        case "old":
            for version in ("3.11", "newest"):
                check_on_old_glibc(folder / version, PYTHONS[version], wheel)
        case "tests":
            python = install(folder, PYTHONS["3.12"], wheel, "-r", ROOT / "requirements/test.txt")
            # The system's compiler has built it, as a user's would.
            shutil.copy(ROOT / "build/bin/libreflection_pad.so", python.parent)
            run_tests(python, "maps", "operators", "options", "process", "session")
        case "cards":
            problem = cards.problem_of(wheel, unpack(folder, wheel) / "ortlite/libortlite_cuda.so")
            require(not problem, problem)
        case "git":
            check_installation(folder, Path(sys.executable), f"git+{ROOT.as_uri()}")
        case "pytorch":
            check_beside_pytorch(folder, torch_python, wheel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", choices=CHECKS, default=CHECKS, help="the checks to run; none only builds")
    parser.add_argument("--torch-python", type=Path, help="of an environment that has requirements/models.txt")
    parser.add_argument("--wheel", type=Path, help="check this wheel instead of building one")
    arguments = parser.parse_args()
    if not BUILDER.exists():
        parser.error("run this through ./dev wheel, which installs the toolchain")
    if "pytorch" in arguments.only and not arguments.torch_python:
        parser.error("the check beside PyTorch needs --torch-python")

    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    call(BUILDER, "-m", "pip", "install", *requirements)
    wheel = arguments.wheel.absolute() if arguments.wheel else build_wheel()
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            run_check(name, Path(folder), wheel, arguments.torch_python)
        print(f"{name}: passed", flush=True)


if __name__ == "__main__":
    main()
