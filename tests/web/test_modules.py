"""Which module a host takes, and its threads."""

import contextlib
import shutil
import unittest
from typing import Any

from bench.zoo.networks import TOYS
from tests.python import check
from tests.python.cases import field
from tests.web import models
from tests.web.cases import judge, outcomes, zoo_case
from tests.web.hosts import MODULES, Chromium, Handler, Node, stage, tests_in

WHOLE = "node_modules/ortlite/dist"


class ModulesTest(unittest.TestCase):
    maxDiff = None
    isolated: Chromium
    ordinary: Chromium

    @classmethod
    def setUpClass(cls) -> None:
        models.write(stage() / "models")
        cleanup = cls.enterClassContext(contextlib.ExitStack())
        cls.isolated = Chromium(cleanup, isolated=True)
        cls.ordinary = Chromium(cleanup)

    def run_anew(self, host: Node | Chromium, wasm: dict[str, Any], folder: str = WHOLE, **options: Any) -> list[str]:
        """Gives the warnings."""
        host.restart()
        Handler.requests.clear()
        return list(host.call("modules.js", "warningsOfARun", folder, wasm, options))

    def fetched(self, ending: str) -> list[str]:
        names = (request.split()[1].rpartition("/")[2] for request in Handler.requests if request)
        return [name for name in names if name.endswith(ending)]

    def copy_without(self, file: str) -> str:
        folder = f"without-{file}"
        shutil.copytree(stage() / WHOLE, stage() / folder, ignore=shutil.ignore_patterns(file), dirs_exist_ok=True)
        return folder

    def test_threads(self) -> None:
        for name in tests_in("threads.js"):
            for host in Node(), self.isolated:
                with self.subTest(name, host=type(host).__name__):
                    host.restart()
                    host.call("threads.js", name)

    def test_each_module_is_right_with_the_same_bits_on_any_threads(self) -> None:
        field.write(stage() / "field")
        zoo = [zoo_case(name) for name in [*TOYS, "mobilenet_v2"]]
        for simd in MODULES:
            for host, cases in (Node(), check.find_cases(stage() / "field")), (self.isolated, zoo):
                with self.subTest(simd, host=type(host).__name__):
                    host.restart()
                    one, three = (outcomes(host, cases, {"simd": simd, "numThreads": count}) for count in (1, 3))
                    self.assertEqual([case.name for case in cases if judge(case, one[case])], [])
                    self.assertEqual([case.name for case in cases if one[case] != three[case]], [])

    def test_a_page_fetches_one_module(self) -> None:
        for host in self.isolated, self.ordinary:
            for worker in False, True:
                self.assertEqual(self.run_anew(host, {}, worker=worker), [])
                self.assertEqual(self.fetched(".wasm"), [MODULES["relaxed"]])
        for simd, file in MODULES.items():
            self.run_anew(self.isolated, {"simd": simd, "numThreads": 2})
            self.assertEqual(self.fetched(".wasm"), [file])

    def test_an_engine_without_relaxed_simd(self) -> None:
        self.ordinary.restart()
        Handler.requests.clear()
        self.ordinary.call("modules.js", "forgetRelaxedSimd")
        self.assertEqual(self.ordinary.call("modules.js", "warningsOfARun", WHOLE, {}, {}), [])
        self.assertEqual(self.fetched(".wasm"), [MODULES["fixed"]])

    def test_only_an_isolated_page_has_threads(self) -> None:
        for worker in False, True:
            self.assertEqual(self.run_anew(self.isolated, {"numThreads": 2}, worker=worker), [])
            self.assertTrue(self.fetched("ortlite-helper.js"))
            [warning] = self.run_anew(self.ordinary, {"numThreads": 2}, worker=worker)
            self.assertIn("not cross-origin isolated", warning)
            self.assertFalse(self.fetched("ortlite-helper.js"))

    def test_a_site_that_lacks_a_file(self) -> None:
        for file, words in ("ortlite-helper.js", "fewer threads"), (MODULES["relaxed"], "without relaxed SIMD"):
            for host in Node(), self.isolated:
                with self.subTest(file, host=type(host).__name__):
                    [warning] = self.run_anew(host, {"numThreads": 2}, self.copy_without(file))
                    self.assertIn(words, warning)
                    self.run_anew(host, {"numThreads": 2}, self.copy_without(file), worker=True)
