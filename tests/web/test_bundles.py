"""An application that has installed the package, bundled with esbuild, in Chromium and under Node."""

import contextlib
import itertools
import json
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from tests.web.hosts import Chromium, Handler, Node, stage

MODEL = "/examples/upscale.onnx"


def bundle(folder: str, *command: str) -> Path:
    """With no warning, as of an import that the bundler cannot follow."""
    shutil.rmtree(stage() / folder, ignore_errors=True)
    arguments = [*command, f"--outdir={folder}", "--log-level=warning"]
    run = subprocess.run(arguments, cwd=stage(), capture_output=True, text=True)
    if run.returncode or run.stderr:
        raise AssertionError(run.stderr)
    return stage() / folder


def fetched(suffix: str) -> set[str]:
    paths = {line.split()[1] for line in Handler.requests if line.startswith("GET ")}
    return {path for path in paths if path.endswith(suffix)}


class BundleTest(unittest.TestCase):
    chromium: Chromium

    @classmethod
    def setUpClass(cls) -> None:
        cls.chromium = Chromium(cls.enterClassContext(contextlib.ExitStack()), isolated=True)

    def new_page(self) -> None:
        self.chromium.restart()
        Handler.requests.clear()

    def unbundled(self, **settings: Any) -> Any:
        self.new_page()
        outcome = self.chromium.call("app.js", "upscale", MODEL, {"numThreads": 1, **settings})
        self.assertEqual((outcome["warnings"], outcome["dims"]), ([], [1, 1, 512, 512]))
        return outcome

    def test_in_chromium(self) -> None:
        bundle("out", "sh", "bundle.sh", "--minify")
        expected = self.unbundled()
        for place, threads in itertools.product(["page", "ortlite's worker", "own worker"], [1, 2]):
            with self.subTest(place, threads=threads):
                self.new_page()
                proxy = place == "ortlite's worker"
                call = ["in_worker.js", "call"] if place == "own worker" else []
                call += ["out/app.js", "upscale", MODEL]
                self.assertEqual(self.chromium.call(*call, {"numThreads": threads, "proxy": proxy}), expected)
                scripts = {"/out/app.js": True, "/out/ortlite-worker.js": proxy, "/out/ortlite-helper.js": threads > 1}
                self.assertEqual(fetched(".js") - {"/in_worker.js"}, {name for name in scripts if scripts[name]})
                self.assertEqual([Path(file).parent.name for file in fetched(".wasm")], ["out"])

    def test_under_node(self) -> None:
        bundle("out_node", "sh", "bundle.sh", "--platform=node")
        expected = Node().call("app.js", "upscale", MODEL[1:], {"numThreads": 1})
        for proxy, threads in itertools.product([False, True], [1, 2]):
            with self.subTest(proxy=proxy, threads=threads):
                settings = {"numThreads": threads, "proxy": proxy}
                self.assertEqual(Node().call("out_node/app.js", "upscale", MODEL[1:], settings), expected)

    def test_the_module_as_an_asset(self) -> None:
        expected = self.unbundled(simd="fixed")
        for kind in "esm", "iife":
            with self.subTest(kind):
                options = ["--bundle", f"--format={kind}", "--loader:.wasm=file", "--public-path=/assets"]
                bundle("assets", "esbuild", "app_with_asset.js", *options, "--log-override:empty-import-meta=silent")
                self.new_page()
                program = "await import('/assets/app_with_asset.js'); return upscale(...arguments)"
                self.assertEqual(self.chromium.driver.execute_script(program, MODEL, {"numThreads": 1}), expected)
                [module] = fetched(".wasm")
                self.assertRegex(module, r"^/assets/ortlite-\w{8}\.wasm$")

    def test_what_is_left_out_is_named(self) -> None:
        folder = bundle("bare", "esbuild", "app.js", "--bundle", "--format=esm")
        expected = self.unbundled()
        with self.assertRaisesRegex(Exception, r"bare/ortlite\S*\.wasm.*404"):
            self.chromium.call("bare/app.js", "upscale", MODEL, {})
        for module in (stage() / "node_modules/ortlite/dist").glob("*.wasm"):
            shutil.copy(module, folder)
        outcome = self.chromium.call("bare/app.js", "upscale", MODEL, {"numThreads": 2})
        self.assertEqual(outcome["bits"], expected["bits"])
        self.assertIn("ortlite-helper.js", outcome["warnings"][0])
        with self.assertRaisesRegex(Exception, "ortlite-worker.js"):
            self.chromium.call("bare/app.js", "upscale", MODEL, {"proxy": True})

    def test_a_format_without_import_meta_is_named(self) -> None:
        options = ["--bundle", "--format=cjs", "--platform=node", "--out-extension:.js=.cjs"]
        bundle("plain", "esbuild", "app.js", *options, "--log-override:empty-import-meta=silent")
        named = {"proxy": True, "wasmPaths": "node_modules/ortlite/dist"}
        for file, settings in ("ortlite.wasm", {}), ("ortlite-worker.js", named):
            program = f"require('./plain/app.cjs').upscale('{MODEL[1:]}', {json.dumps(settings)})"
            run = subprocess.run(["node", "--eval", program], cwd=stage(), capture_output=True, text=True)
            self.assertRegex(run.stderr, f"cannot use {file} beside the script: .*--format=esm")
