"""Write docs/operators.md from the registry: `./dev docs`."""

from typing import Any

from tests.python import schemas
from tests.python.testing import ROOT, query

PAGE = ROOT / "docs/operators.md"

INTRODUCTION = """\
# Operators

`./dev docs` writes this page from `ortlite operators --json`. Do not edit it by hand.

"Versions" are the opsets in which ONNX introduced or changed an operator, and ortlite reads each of them. The counts of
inputs and outputs, and the element types of the first input, are those that ortlite accepts over all versions.
[semantics.md](semantics.md) has the rulings where the specification is unclear.

Training operators and the domain `ai.onnx.ml` are refused by name.
"""

SIGNED = ["int8", "int16", "int32", "int64"]
FAMILIES = {
    "float": ["float16", "bfloat16", "float32", "float64"],
    "signed": SIGNED,
    "unsigned": [f"u{name}" for name in SIGNED],
    "complex": ["complex64", "complex128"],
    "float8": ["float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"],
    "float6": ["float6e2m3", "float6e3m2"],
    "packed": ["int4", "uint4", "int2", "uint2"],
}


def describe_types(names: list[str], everything: set[str]) -> str:
    if set(names) == everything:
        return "all"
    left, words = [schemas.plain_name(name) for name in names], []
    for family, members in FAMILIES.items():
        if set(members) <= set(left):
            words.append(f"*{family}*")
            left = [name for name in left if name not in members]
    return ", ".join(words + left)


def describe_arity(arity: dict[str, int | None]) -> str:
    if arity["max"] is None:
        return f"{arity['min']} or more"
    return str(arity["min"]) if arity["min"] == arity["max"] else f"{arity['min']} to {arity['max']}"


def row(operator: Any, everything: set[str]) -> str:
    history = [] if operator["domain"] else schemas.versions().get(operator["name"], [])
    versions = ", ".join(str(schema.since_version) for schema in history) or str(operator["since"])
    types = describe_types(operator["types"], everything) if operator["inputs"]["max"] != 0 else ""
    cells = [operator["name"], versions, describe_arity(operator["inputs"]), describe_arity(operator["outputs"]), types]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    operators = query("operators")
    everything = {name for operator in operators for name in operator["types"]}
    lines = [INTRODUCTION, "| Family | Element types |", "|---|---|"]
    lines += [f"| *{family}* | {', '.join(members)} |" for family, members in FAMILIES.items()]
    for domain in sorted({operator["domain"] for operator in operators}):
        rows = [row(operator, everything) for operator in operators if operator["domain"] == domain]
        lines += ["", f"## {domain or 'The default domain'}: {len(rows)} operators", ""]
        lines += ["| Operator | Versions | Inputs | Outputs | First input |", "|---|---|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(page())
