"""Build the npm package and the demo into build/web, and then test them, serve the demo, or time them."""

import argparse
import contextlib
import sys
import threading
import unittest
from pathlib import Path

from bench import page, web
from tests.web.hosts import BUILD, serve


def serve_demo(port: int) -> int:
    try:
        with serve(BUILD / "site", port, isolated=True) as address, contextlib.suppress(KeyboardInterrupt):
            print(f"the demo is at {address}; Ctrl-C ends it", flush=True)
            threading.Event().wait()
    except (OSError, OverflowError) as error:
        sys.exit(f"cannot serve on port {port}: {error}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("./dev web", description=__doc__)
    parser.add_argument("action", nargs="?", choices=["test", "build", "serve", "bench"], default="test")
    parser.add_argument("--port", type=int, default=8000, help="for serve")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="tests, or networks to time")
    page.add_publish_option(parser)
    arguments = parser.parse_args()
    if arguments.action == "build":
        print(*BUILD.glob("ortlite-*.tgz"), BUILD / "site", sep="\n")
        return 0
    if arguments.action == "serve":
        return serve_demo(arguments.port)
    if arguments.action == "bench":
        return web.compare(arguments.only, arguments.publish)
    patterns = [f"-k{name}" for name in arguments.only]
    modules = [f"tests.web.{file.stem}" for file in sorted(Path(__file__).parent.glob("test_*.py"))]
    tests = unittest.main(None, argv=["web", *patterns, *modules], exit=False)
    return 0 if tests.result.wasSuccessful() and tests.result.testsRun else 1


if __name__ == "__main__":
    sys.exit(main())
