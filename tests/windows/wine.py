"""Runs programs for Windows under Wine, in a prefix of the project's own."""

import os
import subprocess
from pathlib import Path
from typing import Any

from tests.python.testing import ROOT

BUILD = ROOT / "build/windows"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ortlite"


def environment() -> dict[str, str]:
    return os.environ | {
        "WINEPREFIX": str(CACHE / "wine"),
        "WINEDEBUG": "-all",
        # It would offer to download .NET and a browser, add to the user's menus, and wait in a debugger after a crash.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        "LC_ALL": "C.UTF-8",  # How Wine spells the names of files on this side.
    }


def start() -> None:
    """Wine's services would otherwise inherit the first program's pipes, and hold them open."""
    (CACHE / "wine").mkdir(parents=True, exist_ok=True)
    quiet: dict[str, Any] = {"env": environment(), "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "-p60"], **quiet)  # It fails if one is running already.
    subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **quiet)


def command(program: Path) -> list[str]:
    return ["wine", str(program)]


def windows_path(path: Path) -> str:
    return "Z:" + str(path.absolute()).replace("/", "\\")


def run(program: Path, *arguments: str | Path, **options: Any) -> subprocess.CompletedProcess[Any]:
    """Arguments that are paths are spelled as on Windows. The options are those of subprocess.run."""
    words = [windows_path(word) if isinstance(word, Path) else word for word in arguments]
    defaults: dict[str, Any] = {"env": environment()}
    return subprocess.run([*command(program), *words], **defaults | options)
