"""The check of the GEMM kernels' code notices each thing that it is there for."""

import unittest

from scripts import check_gemm

NAME = "_Z4GemmIL10ArithmeticE1ELi128ELi64EEvv"
PTX = f".entry {NAME}() .maxntid 128, 1, 1 cp.async ldmatrix mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
REPORT = f"Compiling entry function '{NAME}' 0 bytes stack frame, 0 bytes spill stores Used 168 registers"


def problems(old: str, new: str) -> str:
    (kernel,) = check_gemm.parse(PTX.replace(old, new), REPORT.replace(old, new))
    return "; ".join(kernel.problems(80))


class CheckGemmTest(unittest.TestCase):
    def test_planted_faults(self) -> None:
        self.assertEqual(problems("168", "255"), "")
        self.assertIn("spills 8 bytes", problems("0 bytes", "8 bytes"))
        self.assertIn("local memory", problems("0 bytes stack", "8 bytes stack"))
        self.assertIn("second block", problems("maxntid 128", "maxntid 256"))
        self.assertIn("mma", problems("mma.sync", "fma"))
        self.assertIn("mma", problems("ArithmeticE1", "ArithmeticE0"))
        self.assertIn("ldmatrix", problems("ldmatrix", "ld"))
        self.assertIn("asynchronous", problems("cp.async", "ld"))
