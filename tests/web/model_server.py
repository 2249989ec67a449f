"""A server of models whose headers, releases and faults the tests decide. It serves the stage too."""

import contextlib
import dataclasses
import functools
import gzip
import hashlib
import threading
from collections.abc import Callable, Iterator
from http.server import ThreadingHTTPServer
from typing import Any

import numpy as np

from tests.web import models
from tests.web.hosts import Handler, stage

PART_BYTES = 300_000


def release(number: int, parts: int = 1) -> dict[str, bytes]:
    """A model that outputs the number once for its graph and once for each data file, which shows any mixture."""
    names = [f"part{index}" for index in range(parts)]
    weights = "".join(f", float[1] {name} = {{0}}" for name in names)
    model = models.parse(
        f"release{number} () => (float[{parts + 1}] y) <float[1] own = {{{number}}}{weights}> "
        f"{{ y = Concat<axis = 0>({', '.join(['own', *names])}) }}"
    )
    for tensor in model.graph.initializer[1:]:
        models.move_out(tensor, f"{tensor.name}.data")
        tensor.external_data.add(key="length", value="4")
    data = np.full(PART_BYTES // 4, number, np.float32).tobytes()
    return {"model.onnx": model.SerializeToString()} | {f"{name}.data": data for name in names}


@dataclasses.dataclass
class Site:
    """What is served under /hosted/."""

    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    has_etag: bool = True
    has_length: bool = True
    compresses: bool = False
    allows_head: bool = True
    unreachable: set[str] = dataclasses.field(default_factory=set)
    cut: set[str] = dataclasses.field(default_factory=set)
    stalled: set[str] = dataclasses.field(default_factory=set)
    hung_up: threading.Event = dataclasses.field(default_factory=threading.Event)
    before: Callable[[str], object] = lambda name: None
    methods: list[str] = dataclasses.field(default_factory=list)
    sent: list[str] = dataclasses.field(default_factory=list)


class ModelServer(ThreadingHTTPServer):
    site = Site()
    request_queue_size = 64

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def handle_error(self, *_: Any) -> None:
        """Clients hang up on purpose."""


class ModelHandler(Handler):
    server: ModelServer
    protocol_version = "HTTP/1.1"  # Chromium ignores the ETags of 1.0.

    def do_GET(self) -> None:  # noqa: N802
        if self.path.startswith("/hosted/"):
            self.answer(self.server.site)
        else:
            super().do_GET()

    def do_HEAD(self) -> None:  # noqa: N802
        self.answer(self.server.site)

    def do_OPTIONS(self) -> None:  # noqa: N802
        self.server.site.methods.append(self.command)
        self.send_error(403)

    def answer(self, site: Site) -> None:
        name = self.path.partition("?")[0].rpartition("/")[2]
        self.close_connection = True
        site.methods.append(self.command)
        site.before(name)
        if name in site.unreachable:
            return
        if name not in site.files or (self.command == "HEAD" and not site.allows_head):
            self.send_error(403 if name in site.files else 404)  # Without CORS headers, as is usual.
            return
        content = site.files[name]
        etag = f'"{hashlib.sha256(content).hexdigest()}"'
        body = gzip.compress(content) if site.compresses else content
        headers = {"Access-Control-Allow-Origin": "*", "Connection": "close", **site.headers}
        headers |= {"ETag": etag} if site.has_etag else {}
        headers |= {"Content-Encoding": "gzip"} if site.compresses else {}
        headers |= {"Content-Length": str(len(body))} if site.has_length else {}
        is_known = self.headers["If-None-Match"] == etag
        self.send_response(304 if is_known else 200)
        for header, value in headers.items():
            self.send_header(header, value)
        self.end_headers()
        if is_known or self.command == "HEAD":
            return
        site.sent.append(name)
        self.wfile.write(body[:2] if name in site.cut else body[: len(body) // 2] if name in site.stalled else body)
        if name in site.stalled:
            with contextlib.suppress(OSError):
                self.connection.recv(1)
            site.hung_up.set()


@contextlib.contextmanager
def serve_models() -> Iterator[ModelServer]:
    with ModelServer(("127.0.0.1", 0), functools.partial(ModelHandler, directory=stage())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
