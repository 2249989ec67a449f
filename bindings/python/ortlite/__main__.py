"""usage: python -m ortlite SCRIPT [ARGUMENT...]
       python -m ortlite -m MODULE [ARGUMENT...]

Runs a Python program with ortlite standing in for onnxruntime. To run a model, use the `ortlite` command.
"""

import os
import runpy
import sys

from ortlite import stand_in


def main(arguments: list[str]) -> int:
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__, end="")
        case ["-m", module, *rest]:
            stand_in()
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if os.path.exists(script) and not script.endswith(".onnx"):
            # As Python does for a script: its folder takes the place of the current one.
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            stand_in()
            sys.argv = arguments
            runpy.run_path(script, run_name="__main__")
        case _:
            if arguments and not arguments[0].startswith("-"):
                print(f"error: there is no Python script {arguments[0]!r}", file=sys.stderr)
            print(__doc__, end="", file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
