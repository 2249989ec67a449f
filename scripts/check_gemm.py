"""Check what nvcc makes of the GEMM kernels: `python -m scripts.check_gemm [ARCHITECTURE...]`.

None may spill, two blocks of each must fit in a multiprocessor's registers, and each must multiply with the
instruction that its precision stands for. Shared memory is sized at launch, so the emulated tests check that.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = "backends/cuda/kernels/gemm.cu"

REGISTERS = 65536  # Of a multiprocessor. A thread gets them in eights.
FIRST_WITH_TENSOR_CORES = 80

# In the order of the enumeration Arithmetic.
TENSOR_INSTRUCTIONS = {
    "fp32": None,
    "tf32": "m16n8k8.row.col.f32.tf32.tf32.f32",
    "fp16": "m16n8k16.row.col.f32.f16.f16.f32",
}


@dataclass
class Kernel:
    precision: str
    tile: str
    code: str
    report: str

    def number(self, pattern: str) -> int:
        match = re.search(pattern, self.report) or re.search(pattern, self.code)
        if not match:
            sys.exit(f"neither ptxas's report nor the PTX has {pattern}")
        return int(match[1])

    @property
    def registers(self) -> int:
        return self.number(r"Used (\d+) registers")

    @property
    def blocks(self) -> int:
        return REGISTERS // (self.number(r"\.maxntid (\d+)") * -(-self.registers // 8) * 8)

    def problems(self, architecture: int) -> list[str]:
        found = []
        if spilled := self.number(r"(\d+) bytes spill stores"):
            found.append(f"spills {spilled} bytes")
        elif stack := self.number(r"(\d+) bytes stack frame"):
            found.append(f"keeps {stack} bytes in local memory")
        if self.blocks < 2:
            found.append("leaves no registers for a second block")
        modern = architecture >= FIRST_WITH_TENSOR_CORES
        meant = TENSOR_INSTRUCTIONS[self.precision] if modern else None
        used = set(re.findall(r"mma\.sync\.aligned\.(\S+)", self.code))
        if used != ({meant} if meant else set()):
            found.append(f"has the mma instructions {sorted(used)}, not {meant}")
        if meant and "ldmatrix" not in self.code:
            found.append("has no ldmatrix")
        if modern and "cp.async" not in self.code:
            found.append("has no asynchronous copy")
        return found


def parse(ptx: str, report: str) -> list[Kernel]:
    _, *pieces = re.split(r"Compiling entry function '(\w+)'", report)
    reports = dict(zip(pieces[::2], pieces[1::2], strict=True))
    _, *pieces = re.split(r"\.entry (\w+)", ptx)
    kernels = []
    for name, code in zip(pieces[::2], pieces[1::2], strict=True):
        # Mangled, the template's first argument is `10ArithmeticE1E`, and each size `Li128E`.
        if match := re.search(r"Gemm\w*?ArithmeticE(\d)E", name):
            tile = "x".join(re.findall(r"Li(\d+)E", name))
            kernels.append(Kernel(list(TENSOR_INSTRUCTIONS)[int(match[1])], tile, code, reports[name]))
    return kernels


def compile_for(architecture: int, build: Path) -> list[Kernel]:
    """With the build's own flags."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = [entry["command"] for entry in entries if entry["file"].endswith(SOURCE) and "-x cu" in entry["command"]]
    if not commands:
        sys.exit(f"{build} does not compile {SOURCE} with nvcc")
    words = [word for word in shlex.split(commands[0]) if not word.startswith(("--generate-code", "-arch"))]
    with tempfile.TemporaryDirectory() as folder:
        command = [*words[: words.index("-c")], f"-arch=sm_{architecture}", "-cubin", "-Xptxas=-v", str(ROOT / SOURCE)]
        command += ["--keep", "--keep-dir", folder, "-o", f"{folder}/out.cubin"]
        run = subprocess.run(command, cwd=build, capture_output=True, text=True)
        if run.returncode:
            sys.exit(run.stdout + run.stderr)
        return parse(next(Path(folder).glob("*.ptx")).read_text(), run.stdout + run.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", type=int, default=[80], help="as 80 for sm_80")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    failed = False
    for architecture in arguments.architectures:
        kernels = compile_for(architecture, arguments.build)
        if missing := set(TENSOR_INSTRUCTIONS) - {kernel.precision for kernel in kernels}:
            sys.exit(f"found no kernel for {', '.join(sorted(missing))}")
        for kernel in kernels:
            problems = kernel.problems(architecture)
            failed |= bool(problems)
            usage = f"{kernel.registers} registers, {kernel.blocks} blocks"
            print(f"sm_{architecture} {kernel.precision} {kernel.tile}: {usage}: {'; '.join(problems) or 'ok'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
