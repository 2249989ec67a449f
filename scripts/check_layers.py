"""Check that each folder includes only from the layers below it: `python -m scripts.check_layers`."""

import re
import sys
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parent.parent

# Lowest first. The clients of the library share the top.
CLIENTS = ("tools", "bindings", "bench", "examples", "tests")
LEVELS = {"include": 0, "core": 1, "ops": 2, "backends": 3, "runtime": 4} | dict.fromkeys(CLIENTS, 5)
SOURCE_SUFFIXES = {".h", ".c", ".cc", ".cu", ".cuh"}
# The drop-in library is a thin layer: above core/, it uses only these.
DROP_IN_USES = {"ops/custom.h"} | {
    f"runtime/{name}.h"
    for name in (
        "bound_inputs",
        "concurrent_sessions",
        "lenient_inputs",
        "onnx/foreign_file",
        "output_places",
        "plugin",
    )
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def violation(source: str, header: str) -> str | None:
    """Why `source`, a path from the root, may not include `header`, as the directive spells it."""
    user = PurePosixPath(source).parts
    used = PurePosixPath(f"include/{header}" if header.startswith("ortlite/") else header).parts
    if ".." in used:
        return "name headers from the project's root"
    if used[0] not in LEVELS or len(used) == 1:
        is_standard = re.fullmatch(r"[a-z_]+|std[a-z]+\.h", header)
        return "the public API uses the standard library only" if user[0] == "include" and not is_standard else None
    if LEVELS[used[0]] > LEVELS[user[0]]:
        return f"{user[0]}/ lies below {used[0]}/"
    if user[0] == used[0] == "backends" and len(used) > 2 and used[1] not in (user[1], "reference"):
        return "a backend may use no other but backends/reference"
    if user[:2] == ("bindings", "onnxruntime") and LEVELS[used[0]] > LEVELS["core"]:
        is_allowed = used[:2] == user[:2] or header in DROP_IN_USES
        return None if is_allowed else "the drop-in library uses the public API and core/"
    if user[0] == "examples" and used[0] not in ("include", "examples"):
        return "examples use the public API only"
    return None


def main() -> int:
    sources = sorted(file for top in LEVELS for file in (ROOT / top).rglob("*") if file.suffix in SOURCE_SUFFIXES)
    problems = 0
    for file in sources:
        source = file.relative_to(ROOT).as_posix()
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and (reason := violation(source, match[1])):
                problems += 1
                print(f"{source}:{number}: includes {match[1]}: {reason}")
    print(f"layers: {problems} wrong includes in {len(sources)} files")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
