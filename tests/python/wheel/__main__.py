"""Builds the wheel into build/wheel, and uses it as people will, in fresh environments outside the checkout.

installed  the wheel runs a zoo model from Python and from its command, and needs no library that it does not carry
cards      it holds kernels for every supported GPU, and is not too large
git        the same as `installed` after `pip install` of the committed sources by a git URL
pytorch    beside PyTorch, it takes that library's tensors and passes the tests of sessions and of standing in
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from PIL import Image

from bench.zoo import build
from tests.packages import cards
from tests.python import check
from tests.python.testing import ROOT, ZOO

DROP_IN = "_alias/onnxruntime/capi/libonnxruntime.so"
CHECKS = ["installed", "cards", "git", "pytorch"]

# What the manylinux standard lets a wheel take from the system.
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libmvec|libdl|librt|libpthread|libz|libgcc_s|libstdc\+\+|ld-linux.*)\.so")

RUN_CASE = """
import sys, numpy as np, ortlite
assert ortlite.__file__.startswith(sys.prefix)
session = ortlite.InferenceSession(sys.argv[1] + "/model.onnx")
for output, result in zip(session.get_outputs(), session.run(None, {"x": np.load(sys.argv[1] + "/x.npy")})):
    np.save(output.name, result)
"""


def require(condition: object, problem: str | None) -> None:
    if not condition:
        sys.exit(f"FAILED: {problem}")


def call(*command: str | Path, folder: Path = ROOT, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    require(run.returncode == 0, f"{' '.join(map(str, command))}\n{run.stdout[-4000:]}{run.stderr[-4000:]}")
    return run.stdout


def version(python: Path) -> str:
    return call(python, "-c", "import sys; print(f'cp{sys.version_info.major}{sys.version_info.minor}', end='')")


def build_wheel(python: Path) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        call(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, ORTLITE_SELF_CONTAINED="ON")
        [built] = Path(folder).iterdir()
        (ROOT / "build/wheel").mkdir(parents=True, exist_ok=True)
        wheel = Path(shutil.copy(built, ROOT / "build/wheel"))
    print(f"built {wheel}: {wheel.stat().st_size / 2**20:.1f} MiB", flush=True)
    return wheel


def install(folder: Path, base: Path, *requirements: str | Path, inherit: bool = False) -> Path:
    """Returns the Python of a new environment, which may see the packages of `base`."""
    call(base, "-m", "venv", folder / "env")
    python = folder / "env/bin/python"
    if inherit:
        # --system-site-packages would pass over a base that is itself a virtual environment.
        [packages] = folder.glob("env/lib/*/site-packages")
        (packages / "base.pth").write_text(call(base, "-c", "import site; print(site.getsitepackages()[0])"))
    call(python, "-m", "pip", "install", "--no-compile", *requirements, folder=folder)
    return python


def check_installation(folder: Path, python: Path) -> None:
    command, case = python.with_name("ortlite"), build.build("resnet110_dynamo", ZOO / "usual")
    call(python, "-c", RUN_CASE, case, folder=folder)
    for problem in (check.wrong_output(case, folder, []), check.fault(str(command), case, [])):
        require(not problem, problem)

    # The command loads a module for pictures only when it meets one.
    Image.new("L", (8, 8), 128).save(folder / "grey.png")
    call(command, "run", ROOT / "examples/upscale.onnx", "--input", "grey.png", folder=folder)

    [package] = folder.glob("env/lib/*/site-packages/ortlite")
    call(sys.executable, ROOT / "tests/packages/drop_in_client.py", package / DROP_IN, folder=folder)
    call(python, "-c", "import importlib.util; assert not importlib.util.find_spec('onnxruntime')", folder=folder)
    for binary in (package / "ortlite", *package.glob("*.so"), package / DROP_IN):
        for name, path in re.findall(r"(\S+) => (\S+)", call("ldd", binary)):
            carried = Path(path).resolve().is_relative_to(folder.resolve())
            require(carried or SYSTEM_LIBRARY.match(name), f"{binary.name} needs the system's {name}")


def check_cards(folder: Path, wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    problem = cards.problem_of(wheel, folder / "ortlite/libortlite_cuda.so")
    require(not problem, problem)


def check_beside_pytorch(folder: Path, base: Path, wheel: Path) -> None:
    python = install(folder, base, wheel, inherit=True)
    # With this command, the tests find no build folder, and import the installed package.
    installed = {"ORTLITE": str(python.with_name("ortlite"))}
    call(python, "-m", "tests.python.wheel.torch_tensors", folder=ROOT, **installed)
    modules = [f"tests.python.binding.test_{name}" for name in ("process", "session", "stand_in")]
    call(python, "-m", "unittest", *modules, folder=ROOT, **installed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", choices=CHECKS, default=CHECKS, help="the checks to run; none only builds")
    parser.add_argument("--python", type=Path, default=Path(sys.executable), help="to build the wheel for")
    parser.add_argument("--torch-python", type=Path, help="of an environment that has requirements/models.txt")
    parser.add_argument("--wheel", type=Path, help="check this wheel instead of building one")
    arguments = parser.parse_args()
    python, torch_python = arguments.python, arguments.torch_python
    if "pytorch" in arguments.only and not torch_python:
        parser.error("the check beside PyTorch needs --torch-python")

    wheel = arguments.wheel.absolute() if arguments.wheel else build_wheel(python)
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            if name == "pytorch":
                fits = f"-{version(torch_python)}-" in wheel.name
                check_beside_pytorch(folder, torch_python, wheel if fits else build_wheel(torch_python))
            elif name == "cards":
                check_cards(folder, wheel)
            else:
                check_installation(folder, install(folder, python, f"git+{ROOT.as_uri()}" if name == "git" else wheel))
        print(f"{name}: passed", flush=True)


if __name__ == "__main__":
    main()
