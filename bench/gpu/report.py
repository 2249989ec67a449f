"""The rows of a GPU check, as Markdown."""

from collections.abc import Callable
from typing import Any

from bench import cores
from bench.report import aligned

# Always "name" and "problem", which is None if all is well; "skipped" gives a reason for not having tried.
Row = dict[str, Any]

ZOO_METHOD = (
    "Each time is the median of whole runs, with float32 inputs and outputs that are copied from and to the host. The "
    "peer is the network's PyTorch module under a CUDA graph, in the precision's type, with its best algorithms and "
    "layout. A speed over 1 means that ortlite is the faster. bf16 is checked, but not timed."
)
LAYERS_METHOD = (
    "Each time is the median from launch to completion, with the data on the device, and in the same type on both "
    "sides. The peer is cuDNN or cuBLAS through a CUDA graph of PyTorch's, with its best algorithm and layout; the "
    "unpadded peer skips the Pad and takes zeros. A speed over 1 means that ortlite is the faster."
)
HOST_METHOD = (
    "Each time is the median of what a call of Python's `enqueue` takes for examples/upscale.onnx, with the input and "
    "the output on the card, in bursts of 8 calls between two waits."
)
DECODING_METHOD = (
    "A seeded float16 decoder with 4-bit weights, from Python, with its cache bound on the card and its logits copied "
    "to the host. The time is the median for a token. The share is of the nominal speed of the card's memory. The "
    "error is the root mean square against the CPU, in standard deviations of the logits."
)
BF16X3_METHOD = (
    "Errors are against float64, in standard deviations of the output; the typical one is their root mean square."
)


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def ratio(row: Row, key: str, scale: float = 1) -> str:
    """Over ortlite's milliseconds."""
    return number(scale * row[key] / row["ms"] if row.get(key) and row.get("ms") else None, 2)


def dearest(row: Row) -> str:
    return ", ".join(f"{kernel['kernel']} {kernel['share']:.0%}" for kernel in row.get("kernels", [])[:4])


def verdict(row: Row) -> str:
    return "FAILED" if row["problem"] else f"skipped: {row['skipped']}" if "skipped" in row else "passed"


def both_ways(key: str, form: str) -> Callable[[Row], str]:
    return lambda row: " / ".join(f"{row[way][key]:{form}}" if way in row else "-" for way in ("fma", "bf16x3"))


Columns = dict[str, Callable[[Row], str]]
SUMMARY: Columns = {"Summary": lambda row: row.get("summary", "")}
TIME: Columns = {
    "Precision": lambda row: row["precision"],
    "ms": lambda row: number(row.get("ms")),
    "Peer, ms": lambda row: number(row.get("peer_ms")),
    "Speed": lambda row: ratio(row, "peer_ms"),
}
SECTIONS: dict[str, tuple[str, str, Columns]] = {
    "tests": ("Differential tests", "", SUMMARY),
    "pytorch": ("PyTorch's tensors in and out", "", {}),
    "host": ("Host time of a run", HOST_METHOD, {"µs": lambda row: number(row.get("microseconds"), 1)}),
    "decoding": (
        "Decoding at 4 bits",
        DECODING_METHOD,
        {
            "ms": lambda row: number(row.get("ms")),
            "Weights read, GB/s": lambda row: ratio(row, "weight_bytes", 1e-6),
            "Share": lambda row: number(row.get("memory_share"), 2),
            "Error": lambda row: number(row.get("logit_error"), 4),
        },
    ),
    "huge": ("Huge tensors", "", SUMMARY),
    "sanitizer": ("compute-sanitizer", "", SUMMARY),
    "bf16x3": (
        "Float32 by FMA / on tensor cores",
        BF16X3_METHOD,
        {
            "ms": both_ways("ms", ".3f"),
            "Typical error": both_ways("typical", ".1e"),
            "Largest error": both_ways("largest", ".1e"),
        },
    ),
    "layers": (
        "Layers",
        LAYERS_METHOD,
        {
            **TIME,
            "TFLOP/s": lambda row: ratio(row, "flops", 1e-9),
            "Unpadded peer, ms": lambda row: number(row.get("peer_unpadded_ms")),
            "Speed over it": lambda row: ratio(row, "peer_unpadded_ms"),
        },
    ),
    "zoo": (
        "Networks",
        ZOO_METHOD,
        {**TIME, "First run, ms": lambda row: number(row.get("first_run_ms"), 0), "Dearest kernels": dearest},
    ),
    "cases": ("Field cases", "", SUMMARY),
    "cores": ("The CPU's cores", cores.METHOD, {"Gain / speed": lambda row: cores.cell(row) if "gain" in row else "-"}),
    "targets": (
        "Targets",
        "Each speed is a geometric mean over the peer's.",
        {
            "Precision": lambda row: row["precision"],
            "Speed": lambda row: number(row["speed"], 2),
            "Target": lambda row: number(row["target"], 2),
        },
    ),
}


def section(part: str, rows: list[Row], seconds: float | None = None) -> str:
    title, method, columns = SECTIONS[part]
    columns = {"Name": lambda row: row["name"], "Result": verdict, **columns}
    table = aligned([list(columns), *([cell(row) for cell in columns.values()] for row in rows)])
    peers = sorted({row["peer"] for row in rows if "peer" in row})
    problems = [f"{row['name']} {row.get('precision', '')}: {row['problem']}" for row in rows if row["problem"]]
    paragraphs = [f"## {title}" + ("" if seconds is None else f" ({seconds:.0f} s)"), method, *peers, table]
    return "\n\n".join(filter(None, paragraphs + (["\n".join(["```", *problems, "```"])] if problems else [])))
