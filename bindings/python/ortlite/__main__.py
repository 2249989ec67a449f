"""usage: python -m ortlite SCRIPT [ARGUMENT...]
       python -m ortlite COMMAND [ARGUMENT...]     (a console script that a package has installed)
       python -m ortlite -m MODULE [ARGUMENT...]
       python -m ortlite -c CODE [ARGUMENT...]

Runs a Python program with ortlite standing in for onnxruntime. To run a model, use the `ortlite` command.
"""

import builtins
import os
import runpy
import shutil
import sys
import sysconfig
from types import ModuleType

from ortlite import stand_in


def _start(arguments: list[str], folder: str | None = None) -> None:
    """As in Python itself, a program's folder takes the place of the current one on the path."""
    if folder is not None and not sys.flags.safe_path:
        sys.path[0] = folder
    stand_in()
    sys.argv = arguments


def _run_script(script: str, arguments: list[str]) -> None:
    _start([script, *arguments], os.path.dirname(os.path.realpath(script)))
    runpy.run_path(script, run_name="__main__")


def _run_code(code: str, arguments: list[str]) -> None:
    _start(["-c", *arguments], "")
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    exec(compile(code, "<string>", "exec"), vars(module))


def _is_script(path: str) -> bool:
    if os.path.isdir(path):
        return os.path.exists(os.path.join(path, "__main__.py"))
    return os.path.exists(path) and not path.endswith(".onnx")


def _run_command(name: str, arguments: list[str]) -> bool:
    """Whether this Python has such a command."""
    from importlib.metadata import entry_points

    folder = sysconfig.get_path("scripts")
    for entry in entry_points(group="console_scripts", name=name):
        _start([name, *arguments], folder)
        sys.exit(entry.load()())
    # Some packages install a script as a file alone.
    if os.sep in name or (script := shutil.which(name, path=folder)) is None:
        return False
    with open(script, "rb") as file:
        first_line = file.readline(4096)
    if not first_line.startswith(b"#!") or b"python" not in first_line:
        return False
    _run_script(script, arguments)
    return True


def main(arguments: list[str]) -> int:
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__, end="")
            return 0
        case ["-m", module, *rest]:
            _start([module, *rest])
            runpy.run_module(module, run_name="__main__", alter_sys=True)
            return 0
        case ["-c", code, *rest]:
            _run_code(code, rest)
            return 0
        case [script, *rest] if _is_script(script):
            _run_script(script, rest)
            return 0
        case [name, *rest] if not name.startswith("-"):
            if _run_command(name, rest):
                return 0
            print(f"error: there is no Python script or console script {name!r}", file=sys.stderr)
    print(__doc__, end="", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
