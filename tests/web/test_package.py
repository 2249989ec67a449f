"""The npm package, under Node and in Chromium."""

import contextlib
import subprocess
import unittest

from bench.zoo.networks import NETWORKS, TOYS
from tests.python import check
from tests.python.cases import field
from tests.web import models
from tests.web.cases import faults, zoo_case
from tests.web.hosts import BUILD, MODULES, Chromium, Handler, Node, stage, tests_in

MOST_WASM_BYTES = 4_000_000


class PackageTest(unittest.TestCase):
    maxDiff = None
    chromium: Chromium

    @classmethod
    def setUpClass(cls) -> None:
        models.write(stage() / "models")
        cls.chromium = Chromium(cls.enterClassContext(contextlib.ExitStack()))

    def call_each(self, script: str, *values: object) -> None:
        names = tests_in(script)
        self.assertTrue(names)
        for name in names:
            self.chromium.driver.refresh()
            for host in Node(), self.chromium:
                with self.subTest(name, host=type(host).__name__):
                    host.call(script, name, *values)

    def test_sessions(self) -> None:
        self.call_each("sessions.js", {"worker": False})
        self.assertNotIn("GET /secret.data HTTP/1.1", Handler.requests)

    def test_sessions_in_workers(self) -> None:
        self.call_each("sessions.js", {"worker": True})

    def test_runtime(self) -> None:
        self.call_each("runtime.js")

    def test_manual(self) -> None:
        self.call_each("manual.js")

    def test_field_cases_under_node(self) -> None:
        field.write(stage() / "field")
        cases = check.find_cases(stage() / "field")
        self.assertGreaterEqual(len(cases), 81)
        for optimize in True, False:
            self.assertEqual(faults(Node(), cases, optimize=optimize), {})

    def test_zoo_in_chromium(self) -> None:
        for name in [*TOYS, *NETWORKS, "melgan_dynamo"]:
            with self.subTest(name):
                self.assertEqual(faults(self.chromium, [zoo_case(name)]), {})

    def test_two_files_in_a_worker(self) -> None:
        case = zoo_case("melgan_dynamo")
        self.assertTrue(list(case.glob("*.data")))
        self.assertEqual(faults(self.chromium, [case], worker=True), {})

    def run_unit_tests(self, program: str, pattern: str = "*", *node_options: str) -> None:
        # WebAssembly leaves the sign of a NaN open, and V8's two compilers choose differently. So only one may run.
        command = [
            "node",
            "--no-liftoff",
            *node_options,
            f"{BUILD}/bin/{program}.cjs",
            "--gtest_brief=1",
            f"--gtest_filter={pattern}",
        ]
        run = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout[-8000:] + run.stderr[-2000:])
        self.assertNotIn("] 0 tests", run.stdout)

    def test_operators_and_kernels(self) -> None:
        self.run_unit_tests("ortlite_tests")

    def test_kernels_with_relaxed_simd(self) -> None:
        self.run_unit_tests("ortlite_relaxed_tests", "Cpu*")

    def test_integer_kernels_where_dot_products_saturate(self) -> None:
        """As V8's do on x86 without VNNI."""
        self.run_unit_tests(
            "ortlite_relaxed_tests", "CpuIntegers*:CpuNBits*", "--no-enable-avx-vnni", "--no-enable-fma3"
        )

    def test_types(self) -> None:
        for resolution in ["--module", "nodenext"], ["--module", "es2022", "--moduleResolution", "bundler"]:
            command = ["tsc", "--noEmit", "--strict", "--target", "es2022", *resolution, "types.ts"]
            run = subprocess.run(command, cwd=stage(), capture_output=True, text=True)
            self.assertEqual(run.returncode, 0, run.stdout)

    def test_size(self) -> None:
        for file in MODULES.values():
            self.assertLessEqual((stage() / "node_modules/ortlite/dist" / file).stat().st_size, MOST_WASM_BYTES, file)
