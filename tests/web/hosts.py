"""Node and headless Chromium, each of which calls functions of this folder's scripts, with the packed tarball."""

import contextlib
import functools
import json
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

from selenium import webdriver

from tests.python.testing import ROOT, ZOO

BUILD = ROOT / "build/web"
STAGE = BUILD / "stage"
SECONDS = 600
MODULES = {"fixed": "ortlite.wasm", "relaxed": "ortlite-relaxed.wasm"}  # By env.wasm.simd.

PAGE = """<!doctype html><link rel="icon" href="data:,">
<script type="importmap">{"imports": {"ortlite": "/node_modules/ortlite/dist/index.js"}}</script>"""
CALL = "async (script, name, values) => (await (await import(`./${script}`))[name](...values)) ?? null"


@functools.cache
def stage() -> Path:
    """A project that has installed the package."""
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("scripts"), STAGE)
    (STAGE / "package.json").write_text('{"type": "module"}')
    (STAGE / "index.html").write_text(PAGE)
    [tarball] = BUILD.glob("ortlite-*.tgz")
    subprocess.run(["npm", "install", "--offline", "--no-audit", "--silent", tarball], cwd=STAGE, check=True)
    shutil.copytree(BUILD / "site", STAGE / "site")
    (STAGE / "zoo").symlink_to(ZOO)
    (STAGE / "examples").symlink_to(ROOT / "examples")
    return STAGE


def tests_in(script: str) -> list[str]:
    return re.findall(r"^export async function (\w+)", (Path(__file__).parent / "scripts" / script).read_text(), re.M)


class Handler(SimpleHTTPRequestHandler):
    requests: ClassVar[list[str]] = []

    def log_message(self, format: str, *args: Any) -> None:
        self.requests.append(getattr(self, "requestline", ""))


class IsolatingHandler(Handler):
    """Its pages may have threads."""

    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


@contextlib.contextmanager
def serve(folder: Path, port: int = 0, isolated: bool = False) -> Iterator[str]:
    """Gives the address, which only this machine can reach."""
    handler = functools.partial(IsolatingHandler if isolated else Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class Node:
    def restart(self) -> None:
        """Each call has a process of its own anyway."""

    def call(self, script: str, name: str, *values: Any) -> Any:
        program = f"console.log(JSON.stringify(await ({CALL})(...{json.dumps([script, name, values])})))"
        command = ["node", "--input-type=module"]
        run = subprocess.run(command, input=program, cwd=stage(), capture_output=True, text=True, timeout=SECONDS)
        if run.returncode:
            raise AssertionError(run.stderr)
        return json.loads(run.stdout.splitlines()[-1])


class Chromium:
    def __init__(self, cleanup: contextlib.ExitStack, isolated: bool = False) -> None:
        self.address = cleanup.enter_context(serve(stage(), isolated=isolated))
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or "chromium"
        # Its sandbox does not start for root or in a container, and it opens only our own pages.
        for flag in ["headless", "no-sandbox", "disable-gpu", "no-proxy-server", "window-size=1100,1100"]:
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        # Given the driver's path, Selenium downloads nothing.
        service = webdriver.ChromeService(shutil.which("chromedriver") or "chromedriver")
        self.driver = cleanup.enter_context(webdriver.Chrome(options, service))
        self.driver.set_script_timeout(SECONDS)
        self.driver.get(self.address)

    def restart(self) -> None:
        """The page must then fetch everything again."""
        self.driver.execute_cdp_cmd("Network.clearBrowserCache", {})
        self.driver.refresh()

    def call(self, script: str, name: str, *values: Any) -> Any:
        return self.driver.execute_script(f"return ({CALL})(...arguments)", script, name, values)
