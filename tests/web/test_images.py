"""Between images and tensors: on a page, in a worker and under Node."""

import base64
import contextlib
import io
import subprocess
import unittest
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from tests.web.hosts import Chromium, Node, serve, stage, tests_in

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"><rect width="1" height="1" fill="red"/></svg>'


class ImageTest(unittest.TestCase):
    hosts: dict[str, Callable[..., Any]]

    @classmethod
    def setUpClass(cls) -> None:
        folder = stage() / "images"
        folder.mkdir(exist_ok=True)
        Image.fromarray((10 * np.arange(6).reshape(2, 3, 1) + np.arange(3)).astype(np.uint8)).save(folder / "ramp.png")
        (folder / "red.svg").write_text(SVG)
        command = [
            "esbuild",
            "images.js",
            "--bundle",
            "--format=esm",
            "--outfile=images.bundle.js",
            "--log-level=error",
        ]
        subprocess.run(command, cwd=stage(), check=True)
        chromium = Chromium(cls.enterClassContext(contextlib.ExitStack()))
        cls.hosts = {
            "page": partial(chromium.call, "images.js"),
            "worker": partial(chromium.call, "in_worker.js", "call", "images.bundle.js"),
            "Node": partial(Node().call, "images.js"),
        }

    def test_each(self) -> None:
        names = tests_in("images.js")
        self.assertTrue(names)
        for name in names:
            for host, call in self.hosts.items():
                with self.subTest(name, host=host):
                    call(name)

    def test_another_decoder_reads_the_png(self) -> None:
        # With their filter bytes, the rows of the second fill two blocks of the zlib stream exactly.
        for shape in (1, 1, 3), (510, 64, 3), (130, 131, 3):
            pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            for host, call in self.hosts.items():
                with self.subTest(host, shape=shape):
                    kind, content = call("addressOf", pixels.ravel().tolist(), shape).split(",")
                    self.assertEqual(kind, "data:image/png;base64")
                    Image.open(io.BytesIO(base64.b64decode(content))).verify()
                    decoded = Image.open(io.BytesIO(base64.b64decode(content))).convert("RGB")
                    np.testing.assert_array_equal(np.asarray(decoded), pixels)

    def test_an_image_from_another_origin(self) -> None:
        with serve(stage()) as address:
            self.hosts["page"]("refusesForeign", f"{address}images/ramp.png")
