"""The checks of the library and its two DLLs. Each is given the unpacked zip."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import onnx
from onnx import helper

from tests.python import test_c_api, test_drop_in, test_limits
from tests.python.command import model_of
from tests.python.testing import ROOT
from tests.windows import wine

HERE = Path(__file__).parent
MINGW = "x86_64-w64-mingw32"
ONNXRUNTIME_HEADERS = wine.CACHE / "onnxruntime-header/include/onnxruntime/core/session"
PART_OF_WINDOWS = re.compile(r"(advapi32|kernel32|msvcrt|ntdll|shell32|shlwapi|user32|api-ms-win-crt-.*)\.dll")


@contextmanager
def folder_with(dll: Path) -> Iterator[Path]:
    """Where an application would keep its programs and that one DLL."""
    with tempfile.TemporaryDirectory(suffix=" програма 程序") as folder:
        shutil.copy(dll, folder)
        yield Path(folder)


def compile_with_mingw(output: Path, source: Path, *flags: str | Path) -> Path:
    language = ["gcc-posix", "-std=c99", "-Wall", "-Wextra", "-Werror"] if source.suffix == ".c" else ["g++-posix"]
    shared = ["-shared", "-static"] if output.suffix == ".dll" else []
    subprocess.run([f"{MINGW}-{language[0]}", *language[1:], *shared, "-o", output, source, *flags], check=True)
    return output


def expect_output(pattern: str, program: Path, *arguments: str | Path) -> None:
    result = wine.run(program, *arguments, cwd=program.parent, capture_output=True, errors="replace", timeout=300)
    is_right = result.returncode == 0 and re.fullmatch(pattern, result.stdout)
    assert is_right, f"{program.name} ended with {result.returncode}:\n{result.stdout}{result.stderr}"


def headers_of(binary: Path) -> str:
    return subprocess.check_output([f"{MINGW}-objdump", "-p", binary], text=True)


def exports_of(dll: Path) -> dict[str, int]:
    """With their ordinals."""
    facts, _, names = headers_of(dll).partition("[Ordinal/Name Pointer] Table\n")
    base = int(re.findall(r"Ordinal Base\s+(\d+)", facts)[0])
    return {name: base + int(index) for index, name in re.findall(r"\[ *(\d+)\] (\w+)", names.split("\n\n")[0])}


def contents(package: Path) -> None:
    """The zip needs nothing else, and its DLLs export their C interfaces alone."""
    binaries = {file.name.lower(): file for file in (package / "bin").iterdir()}
    for name, file in binaries.items():
        for needed in re.findall(r"dll name: (\S+)", headers_of(file).lower()):
            assert needed in binaries or PART_OF_WINDOWS.fullmatch(needed), f"{name} needs {needed}"
    declared = re.findall(r"ORTLITE_API [^(]* (\w+)\(", (package / "include/ortlite/ortlite_c.h").read_text())
    assert sorted(exports_of(binaries["ortlite.dll"])) == sorted(declared), "ortlite.dll exports other functions"
    providers = ("CPU", "CUDA", "Tensorrt", "Dnnl", "MIGraphX", "ROCM")
    names = ["OrtGetApiBase", *(f"OrtSessionOptionsAppendExecutionProvider_{name}" for name in providers)]
    exports = exports_of(binaries["onnxruntime.dll"])
    assert exports == {name: number for number, name in enumerate(names, 1)}, f"onnxruntime.dll exports {exports}"
    for notice in ("LICENSE.txt", "licenses/protobuf.txt", "licenses/mingw-w64.txt", "licenses/gcc-runtime.txt"):
        assert (package / notice).is_file(), f"{notice} is missing"


def unit(_package: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    parts = [{"GTEST_TOTAL_SHARDS": str(cores), "GTEST_SHARD_INDEX": str(shard)} for shard in range(cores)]
    parts.append({"GTEST_FILTER": "CpuIntegers.*", "ORTLITE_TEST_NO_DOT_PRODUCT": "1"})

    def run(variables: dict[str, str]) -> None:
        program = wine.BUILD / "bin/ortlite_tests.exe"
        result = wine.run(program, "--gtest_brief=1", env=wine.environment() | variables, capture_output=True)
        report = (result.stdout + result.stderr).decode(errors="replace")
        print(report, end="", flush=True)
        assert result.returncode == 0 and "[  PASSED  ]" in report, f"they ended with {result.returncode}"

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(run, parts))


def c_api(package: Path) -> None:
    """Every function of ortlite.dll, and a plug-in in C."""
    with folder_with(package / "bin/ortlite.dll") as folder:
        test_c_api.write_models(folder)
        sources, headers = ROOT / "tests/embedding", f"-I{package}/include"
        compile_with_mingw(folder / "plain.dll", sources / "plain_plugin.c", headers)
        flags = [headers, f"-I{ROOT}", f"-L{package}/lib", "-lortlite"]
        program = compile_with_mingw(folder / "client.exe", sources / "c_api_test.c", *flags)
        expect_output(r"\d{3} checks passed\n", program, "plain.dll")


def microsoft(package: Path) -> None:
    """The headers and the import library as Microsoft's tools take them, and their small stack."""
    clang = re.findall(r"ORTLITE_CLANG_VERSION:STRING=(.+)", (wine.BUILD / "CMakeCache.txt").read_text())[0]
    with folder_with(package / "bin/ortlite.dll") as folder:
        onnx.save(test_limits.nested(256), folder / "nested.onnx")
        compiler = [f"clang-{clang}", "--target=x86_64-pc-windows-msvc", "-ffreestanding", f"-I{package}/include"]
        source = HERE / "microsoft_client.c"
        subprocess.run([*compiler, "-D__attribute__=unknown", "-c", source, "-o", folder / "client.obj"], check=True)
        linker = [f"lld-link-{clang}", "-entry:Start", "-subsystem:console", "-stack:1048576", "-nodefaultlib"]
        subprocess.run([*linker, "client.obj", package / "lib/ortlite.lib"], cwd=folder, check=True)
        result = wine.run(folder / "client.exe", cwd=folder, timeout=300)
        assert result.returncode == 42, f"it ended with {result.returncode}"


def drop_in(package: Path) -> None:
    """Each entry of onnxruntime.dll that takes a path."""
    assert ONNXRUNTIME_HEADERS.exists(), "onnxruntime's header is missing; ./dev fetches it with micromamba"
    with folder_with(package / "bin/onnxruntime.dll") as folder:
        models = folder / "模型 😀"
        models.mkdir()
        test_drop_in.write_models(models)
        (models / "external/model.onnx").rename(models / "external/βάρη.onnx")
        headers = ["-isystem", str(ONNXRUNTIME_HEADERS)]
        compile_with_mingw(models / "pair.dll", ROOT / "tests/dropin/operator_library.cc", *headers)
        flags = [*headers, f"-L{package}/lib", "-lonnxruntime"]
        expect_output("done\n", compile_with_mingw(folder / "client.exe", HERE / "drop_in_client.c", *flags))
        assert (models / "копия.onnx").read_bytes() == (models / "affine.onnx").read_bytes(), "the copy differs"
        assert not list(models.glob("*.tmp")), "a draft is left"
        (profile,) = models.glob("профиль_*.json")
        assert json.loads(profile.read_text())[-1]["name"] == "model_run", "the profile lacks the run"


def unloading(package: Path) -> None:
    """A DLL runs and ends a session under the loader's lock: as it is freed, and as the process exits."""
    with folder_with(package / "bin/ortlite.dll") as folder:
        nodes = [
            helper.make_node("RandomUniform", [], ["ones"], shape=[512, 512], low=1.0, high=1.0),
            helper.make_node("MatMul", ["ones", "ones"], ["y"]),
        ]
        onnx.save(model_of(nodes), folder / "product.onnx")
        flags = [f"-I{package}/include", f"-L{package}/lib", "-l:ortlite.lib"]
        compile_with_mingw(folder / "holder.dll", HERE / "session_holder.c", *flags)
        host = compile_with_mingw(folder / "host.exe", HERE / "holder_host.c")
        expect_output("released\nending\n", host, "free")
        expect_output("ending\nreleased\n", host, "keep")


CHECKS: dict[str, Callable[[Path], None]] = {
    "contents": contents,
    "c-api": c_api,
    "microsoft": microsoft,
    "drop-in": drop_in,
    "unloading": unloading,
    "unit": unit,
}
