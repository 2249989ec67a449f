"""Starts the `ortlite` program that the wheel carries. It lies outside the package, whose import would load numpy."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "ortlite", "ortlite")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["ortlite", *sys.argv[1:]])
