"""What pip builds with: scikit-build-core, and then auditwheel, so that every wheel carries the libraries it needs.

They get names of their own there, and so cannot be mistaken for another package's copy of oneTBB or protobuf.

A wheel is for the machine and the Python that build it, unless $ORTLITE_MANYLINUX names the toolchain that
`./dev wheel` installs. Then it is for any Linux with glibc 2.28, and for every supported Python.
"""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from auditwheel.wheeltools import InWheel
from scikit_build_core import build

build_sdist = build.build_sdist
get_requires_for_build_sdist = build.get_requires_for_build_sdist
get_requires_for_build_wheel = build.get_requires_for_build_wheel
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel

MANYLINUX = os.environ.get("ORTLITE_MANYLINUX")
POLICY = "manylinux_2_28_x86_64"

COMPILED_IN = [
    "libcli11-dev",
    "libeigen3-dev",
    "libfast-float-dev",
    "libfmt-dev",
    "libhwy-dev",
    "libprotobuf-dev",
    "libutfcpp-dev",
    "nlohmann-json3-dev",
]
# Carried, but missing from auditwheel's list, since dpkg knows their files by another path.
UNLISTED = ["libbz2-1.0", "liblzma5"]


def own_architectures() -> str:
    """Those of this machine's cards."""
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = re.findall(r"^(\d+)\.(\d)$", subprocess.run(query, capture_output=True, text=True).stdout, re.MULTILINE)
    return ";".join(sorted({major + minor for major, minor in found}))


def cuda_settings() -> dict[str, str]:
    """Each architecture takes minutes to compile, so only a wheel that is for others has all."""
    if "CUDAARCHS" not in os.environ and (MANYLINUX or os.environ.get("ORTLITE_SELF_CONTAINED") == "ON"):
        return {"cmake.define.ORTLITE_CUDA": "ON"}
    if architectures := os.environ["CUDAARCHS"] if "CUDAARCHS" in os.environ else own_architectures():
        return {"cmake.define.ORTLITE_CUDA": "ON", "cmake.define.CMAKE_CUDA_ARCHITECTURES": architectures}
    return {"cmake.define.ORTLITE_CUDA": "OFF"}


def add_conda_notices(prefix: Path, libraries: Path, licenses: Path) -> None:
    """Of the packages that the carried `libraries` come from. auditwheel has put a hash into their names."""
    carried = {"lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", file.name) for file in libraries.iterdir()}
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if not carried.intersection(package["files"]):
            continue
        notices = Path(package["extracted_package_dir"], "info/licenses")
        if not notices.exists():
            raise FileNotFoundError(f"micromamba's cache no longer has {notices}. Delete {prefix} to install it again")
        shutil.copytree(notices, licenses / f"{package['name']}-{package['version']}")


def add_notices(unpacked: Path) -> None:
    """Of the code that is compiled in or carried, where the system keeps them as Debian does."""
    [metadata] = unpacked.glob("*.dist-info")
    if MANYLINUX:
        add_conda_notices(Path(MANYLINUX), unpacked / "ortlite.libs", metadata / "licenses")
        carried = {"libtbb-dev", "libstdc++6"}  # The later parts of the latter are linked in.
    else:
        bills = [json.loads(file.read_text()) for file in metadata.glob("sboms/*.json")]
        carried = {*UNLISTED, *(part["name"] for bill in bills for part in bill["components"])} - {"ortlite"}
    for package in {*COMPILED_IN, *carried}:
        if (notice := Path("/usr/share/doc", package, "copyright")).exists():
            shutil.copy(notice, metadata / "licenses" / package)
    nanobind = importlib.metadata.distribution("nanobind")
    (metadata / "licenses/nanobind").write_text(nanobind.read_text("licenses/LICENSE") or "")
    codebooks = importlib.metadata.distribution("onnx").locate_file("onnx/reference/ops/GGML_LICENSE")
    (metadata / "licenses/ggml").write_text(codebooks.read_text())


def manylinux_settings() -> dict[str, str]:
    # The folder stays for the next build, but not its choice of cards.
    Path("build/manylinux/CMakeCache.txt").unlink(missing_ok=True)
    return {
        "build-dir": "build/manylinux",
        "cmake.define.CMAKE_TOOLCHAIN_FILE": str(Path("packaging/manylinux/toolchain.cmake").absolute()),
        "cmake.define.ORTLITE_SELF_CONTAINED": "ON",
        "wheel.py-api": "cp311",
    }


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # With CMake's own choice of compiler, and as deep in the source tree as build/ is, ccache finds the same commands.
    if shutil.which("c++"):
        os.environ.setdefault("CXX", "c++")
    with tempfile.TemporaryDirectory(prefix=".wheel-", dir=".") as folder:
        settings = (manylinux_settings() if MANYLINUX else {"build-dir": folder}) | cuda_settings()
        # What pip has prepared names the builder's own Python in its tag.
        prepared = None if MANYLINUX else metadata_directory
        bare = Path(folder, build.build_wheel(folder, settings | (config_settings or {}), prepared))
        repaired = Path(folder, "repaired")
        policy = ["--plat", POLICY, "--only-plat", "--ldpaths", f"{MANYLINUX}/lib", "--strip"] if MANYLINUX else []
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", *policy, "--wheel-dir", repaired, bare], check=True
        )
        [wheel] = repaired.iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        with InWheel(wheel.absolute(), Path(wheel_directory, wheel.name).absolute()) as unpacked:
            add_notices(unpacked)
        return wheel.name
