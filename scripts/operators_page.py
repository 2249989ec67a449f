"""Write docs/operators.md from ortlite's registry and onnxruntime's: `./dev docs`."""

from itertools import groupby
from typing import Any

from tests.python import missing_operators, oracle, schemas
from tests.python.testing import ROOT, query

PAGE = ROOT / "docs/operators.md"

INTRODUCTION = """\
# Operators

`./dev docs` writes this page from `ortlite operators --json` and onnxruntime's registry. Do not edit it by hand.

"Versions" are the opsets in which ONNX introduced or changed an operator, and ortlite reads each of them. The counts of
inputs and outputs, and the element types of the first input, are those that ortlite accepts over all versions.
[semantics.md](semantics.md) has the rulings where the specification is unclear.

Training operators are refused by name. The [last section](#what-onnxruntime-has-and-ortlite-lacks) lists what else is.
"""

LACKING = """
## What onnxruntime has and ortlite lacks

onnxruntime {} knows {} operators, and ortlite runs {} of them. Of the {} that its CPU provider runs, ortlite runs {};
the rest of those are **bold** here. A model with a listed operator is refused by that name, and
[semantics.md](semantics.md#refused-options-of-commicrosoft-operators) has the options that are refused.

A file in the `.ort` format is refused too. Use the `.onnx` file that it was made from.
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
    history = schemas.versions(operator["domain"]).get(operator["name"], [])
    versions = ", ".join(str(schema.since_version) for schema in history) or str(operator["since"])
    types = describe_types(operator["types"], everything) if operator["inputs"]["max"] != 0 else ""
    cells = [operator["name"], versions, describe_arity(operator["inputs"]), describe_arity(operator["outputs"]), types]
    return f"| {' | '.join(cells)} |"


def lacking(implemented: set[missing_operators.Operator]) -> list[str]:
    theirs, on_cpu = missing_operators.onnxruntime_operators(), missing_operators.with_cpu_kernels()
    counts = (len(each) for group in (theirs, on_cpu) for each in (group, group & implemented))
    lines = [LACKING.format(oracle.VERSION, *counts), "| Domain | Operators | Reason |", "|---|---|---|"]
    rows = sorted((domain, reason, name) for (domain, name), reason in missing_operators.explained().items())
    for (domain, reason), group in groupby(rows, lambda row: row[:2]):
        names = ", ".join(f"**{name}**" if (domain, name) in on_cpu else name for _, _, name in group)
        lines.append(f"| {domain or 'Default'} | {names} | {reason} |")
    return lines


def page() -> str:
    operators = query("operators")
    everything = {name for operator in operators for name in operator["types"]}
    lines = [INTRODUCTION, "| Family | Element types |", "|---|---|"]
    lines += [f"| *{family}* | {', '.join(members)} |" for family, members in FAMILIES.items()]
    for domain in sorted({operator["domain"] for operator in operators}):
        rows = [row(operator, everything) for operator in operators if operator["domain"] == domain]
        lines += ["", f"## {domain or 'The default domain'}: {len(rows)} operators", ""]
        lines += ["| Operator | Versions | Inputs | Outputs | First input |", "|---|---|---|---|---|", *rows]
    lines += lacking({(operator["domain"], operator["name"]) for operator in operators})
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(page())
