"""Build the .deb and the tarball into build/packages, and use them outside the checkout: `./dev packages`.

Arguments go to unittest: `-k tarball` picks checks. $ORTLITE_CMAKE_OPTIONS is added to each configuration of ortlite.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from PIL import Image

from tests.packages import cards
from tests.python.command import model_of, untyped
from tests.python.testing import ROOT

HERE = Path(__file__).resolve().parent
PACKAGES = ROOT / "build/packages"
NEIGHBOURS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ortlite/neighbours"
OPTIONS = os.environ.get("ORTLITE_CMAKE_OPTIONS", "").split()
JOBS = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]

MOST_BYTES = 7_000_000
GREY = "64 values, the first is 0.50\n"
SYSTEM_LIBRARY = re.compile(r"(libtbb|libstdc\+\+|libgcc_s|libm|libc|ld-linux.*)\.so\.\d+")
# The name of a template's instance begins with its result type.
OUR_SYMBOL = re.compile(
    r"Ortlite\w+$|((typeinfo|typeinfo name|vtable) for )?ortlite::[\w:~\[\]=]+(\(|$)|ortlite::\w+ ortlite::[\w:]+<"
)


def run(*command: str | Path, cwd: Path | None = None, **variables: str | Path) -> str:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        words = " ".join(map(str, command))
        raise AssertionError(f"{words}: exit {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def commit_a_copy(folder: Path) -> None:
    """Of the working tree, so that no build output and no .venv of the checkout can help."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=check", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run("git", *identity, "commit", "--no-verify", "-m", "Copy", cwd=folder)


def build_packages(source: Path) -> None:
    schema = Path(onnx.__file__).with_name("onnx-ml.proto")
    run("cmake", "--preset", "package", "-B", "build", f"-DORTLITE_ONNX_PROTO={schema}", *OPTIONS, cwd=source)
    run("cmake", "--build", "build", "--parallel", JOBS, cwd=source)
    run("cpack", "-B", "packages", cwd=source / "build")
    shutil.rmtree(PACKAGES, ignore_errors=True)
    shutil.copytree(source / "build/packages", PACKAGES, ignore=shutil.ignore_patterns("_CPack_Packages"))
    for package in sorted(PACKAGES.iterdir()):
        print(f"{package}: {package.stat().st_size / 1e6:.1f} MB", file=sys.stderr)


class PackagesTest(unittest.TestCase):
    source: Path
    prefix: Path  # The unpacked tarball.

    @classmethod
    def setUpClass(cls) -> None:
        work = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.source = work / "source"
        commit_a_copy(cls.source)
        build_packages(cls.source)
        shutil.rmtree(cls.source / "build")
        (tarball,) = PACKAGES.glob("*.tar.gz")
        run("tar", "xf", tarball, cwd=work)
        cls.prefix = work / tarball.name.removesuffix(".tar.gz")

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        shutil.copy(HERE / "application.cc", self.folder)
        image = helper.make_node("ImageDecoder", ["x"], ["y"])
        regex = helper.make_node("RegexFullMatch", ["x"], ["y"], pattern="a.c")
        for name, node in ("image", image), ("regex", regex):
            onnx.save(model_of([node], untyped("x")), self.folder / f"{name}.onnx")

    def here(self, *command: str | Path, **variables: str | Path) -> str:
        return run(*command, cwd=self.folder, **variables)

    def build_project(self, name: str, *options: str) -> None:
        shutil.copy(HERE / name / "CMakeLists.txt", self.folder)
        self.here("cmake", "-B", "build", "-G", "Unix Makefiles", *options)
        self.here("cmake", "--build", "build", "--parallel", JOBS)

    def assert_applications_work(self, has_cuda_module: bool) -> None:
        for program in "build/application", "build/static_application":
            lines = self.here(program, "build/libreflection_pad.so").splitlines()
            report = dict(line.split(": ", 1) for line in lines)
            self.assertEqual([report[name] for name in ("cpu", "regex", "image", "plugin")], ["0.5", "1", "65", "120"])
            self.assertRegex(report["damaged"], "^Error: .*PNG")
            # Without a card, the module itself throws.
            self.assertRegex(report["cuda"], r"^(0\.5$|Error: )")
            self.assertEqual("cannot load" not in report["cuda"], has_cuda_module, report["cuda"])

    def test_tarball_exports_only_our_symbols(self) -> None:
        declared = set(re.findall(r"(Ortlite\w+)\(", re.sub(r"(?s)/\*.*?\*/", "", self.header("ortlite_c.h"))))
        for library, table in ("libortlite.so", "--dynamic"), ("libortlite.a", "--extern-only"):
            text = run("nm", table, "--defined-only", "--demangle", self.prefix / "lib" / library)
            symbols = set(re.findall(r"(?m)^[0-9a-f]+ \w (.*)$", text))
            self.assertEqual([symbol for symbol in symbols if not OUR_SYMBOL.match(symbol)], [], library)
            self.assertEqual({symbol for symbol in symbols if symbol.startswith("Ortlite")}, declared, library)
            wanted = run("nm", table, "--undefined-only", "--demangle", self.prefix / "lib" / library)
            self.assertNotRegex(wanted, "google::|fmt::|hwy::|ortlite::")

    def header(self, name: str) -> str:
        return (self.prefix / "include/ortlite" / name).read_text()

    def test_tarball_needs_few_libraries(self) -> None:
        for file in "lib/libortlite.so", "lib/ortlite/libonnxruntime.so", "bin/ortlite":
            needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", self.prefix / file))
            self.assertIn("libc.so.6", needed)
            self.assertEqual([name for name in needed if not SYSTEM_LIBRARY.fullmatch(name)], [], file)

    def test_tarball_has_a_small_library(self) -> None:
        size = (self.prefix / "lib/libortlite.so").stat().st_size
        print(f"the stripped library has {size} bytes", file=sys.stderr)
        self.assertLessEqual(size, MOST_BYTES)

    def test_both_packages_serve_all_cards(self) -> None:
        (deb,), (tarball,) = PACKAGES.glob("*.deb"), PACKAGES.glob("*.tar.gz")
        self.here("dpkg-deb", "--extract", deb, "deb")
        self.assertIsNone(cards.problem_of(deb, self.folder / "deb/usr/lib/libortlite_cuda.so"))
        self.assertIsNone(cards.problem_of(tarball, self.prefix / "lib/libortlite_cuda.so"))

    def test_tarball_with_find_package(self) -> None:
        self.build_project("installed", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.assert_applications_work((self.prefix / "lib/libortlite_cuda.so").exists())

    def test_tarball_with_find_package_in_c(self) -> None:
        self.build_project("in_c", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.assertEqual([self.here("build/with_ortlite"), self.here("build/with_static")], [GREY, GREY])

    def test_tarball_with_pkg_config(self) -> None:
        lib, path = self.prefix / "lib", f"{self.prefix}/bin:{os.environ['PATH']}"
        output = self.here(
            "bash", HERE / "by_hand.sh", PKG_CONFIG_PATH=lib / "pkgconfig", LD_LIBRARY_PATH=lib, PATH=path
        )
        self.assertTrue(output.endswith(2 * GREY), output)

    def test_tarball_command_finds_its_modules(self) -> None:
        self.assert_command_works(self.prefix)

    def test_tarball_drop_in_finds_its_modules(self) -> None:
        self.assert_drop_in_works(self.prefix)

    def assert_drop_in_works(self, prefix: Path) -> None:
        """Only for a program that is pointed to it."""
        self.here(
            sys.executable, HERE / "drop_in_client.py", "libonnxruntime.so.1", LD_LIBRARY_PATH=prefix / "lib/ortlite"
        )
        self.assertNotIn("ortlite/libonnxruntime", run("/sbin/ldconfig", "--print-cache"))

    def assert_command_works(self, prefix: Path) -> None:
        command = prefix / "bin/ortlite"
        self.here(command, "run", "examples/upscale.onnx", "--input", "examples/noisy.npy", "--output-dir", "out")
        self.assertEqual(np.load(self.folder / "out/upscaled.npy").shape, (1, 1, 128, 128))
        np.save(self.folder / "image.npy", np.frombuffer(b"P5 1 1 255 A", np.uint8))
        self.here(command, "run", "image.onnx", "--input", "image.npy", "--output-dir", "out")
        self.assertEqual(np.load(self.folder / "out/y.npy").tolist(), [[[65, 65, 65]]])
        Image.new("L", (4, 4)).save(self.folder / "picture.png")
        self.here(command, "run", "examples/upscale.onnx", "--input", "picture.png")
        self.assertIn(".TH", (prefix / "share/man/man1/ortlite.1").read_text())
        self.assertIn("complete", (prefix / "share/bash-completion/completions/ortlite").read_text())

    def test_tarball_beside_protobuf_and_onnxruntime(self) -> None:
        if not (NEIGHBOURS / "lib/libonnxruntime.so").exists():
            self.assertTrue(shutil.which("micromamba"), "this check installs its two libraries with micromamba")
            wanted = ["onnxruntime-cpp=*=*cpu", "libprotobuf>=5"]
            print(f"installing with micromamba into {NEIGHBOURS}: {', '.join(wanted)}", file=sys.stderr)
            run("micromamba", "create", "-q", "-y", "-p", NEIGHBOURS, "-c", "conda-forge", *wanted)

        def flags(kind: str, package: str) -> list[str]:
            folders = f"{self.prefix}/lib/pkgconfig:{NEIGHBOURS}/lib/pkgconfig"
            return run("pkg-config", kind, package, PKG_CONFIG_PATH=folders).split()

        headers = next((NEIGHBOURS / "include").rglob("onnxruntime_cxx_api.h")).parent
        compiling = ["-std=c++20", f"-I{headers}", *flags("--cflags", "protobuf"), *flags("--cflags", "ortlite")]
        self.here("c++", *compiling, "-c", HERE / "neighbours.cc")
        theirs = [*flags("--libs", "protobuf"), "-lonnxruntime", f"-Wl,-rpath,{NEIGHBOURS}/lib:{self.prefix}/lib"]
        for package in "ortlite", "ortlite-static":
            # Whichever comes first would win a clash.
            for libraries in flags("--libs", package) + theirs, theirs + flags("--libs", package):
                self.here("c++", "neighbours.o", *libraries, "-o", "neighbours")
                self.assertRegex(self.here("./neighbours"), r"^144 values agree; protobuf ([5-9]|\d\d) gives 7\n$")

    def test_fetch_content(self) -> None:
        absent = ["GTest", "benchmark", "Boost", "CLI11", "nlohmann_json", "CUDAToolkit", "Python"]
        hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in absent]
        self.build_project("fetched", f"-DORTLITE_URL={self.source.as_uri()}", *hidden, *OPTIONS)
        self.assert_applications_work(has_cuda_module=False)
        self.here("cmake", "--install", "build", "--prefix", "prefix")
        self.assertFalse((self.folder / "prefix").exists())

    def test_deb(self) -> None:
        status = subprocess.run(["dpkg-query", "--status", "ortlite"], capture_output=True)
        self.assertNotEqual(status.returncode, 0, "ortlite is installed already, and this check would remove it")
        self.addCleanup(run, *AS_ROOT, "dpkg", "--purge", "ortlite")
        run(*AS_ROOT, "dpkg", "--install", *PACKAGES.glob("*.deb"))
        self.assert_command_works(Path("/usr"))
        self.assert_drop_in_works(Path("/usr"))
        self.assertTrue(self.here("bash", HERE / "by_hand.sh").endswith(2 * GREY))
        # No run path may help a program that is itself installed.
        self.build_project("installed", "-DCMAKE_SKIP_RPATH=ON")
        self.assert_applications_work(Path("/usr/lib/libortlite_cuda.so").exists())


if __name__ == "__main__":
    unittest.main(verbosity=2)
