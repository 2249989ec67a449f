"""onnx's backend test suite, from the installed package, and ONNX's test-data layout."""

import json
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.python.testing import ROOT, query

# The package holds a few cases as files, and the node cases as the code that makes them.
STORED_CASES = Path(onnx.__file__).parent / "backend/test/data"
NODE_CASES = ROOT / f"build/onnx-{onnx.__version__}-node-cases"
BFLOAT16_RTOL = 2**-6  # What onnx's own runner allows that type.

# Its stored output contradicts onnxruntime's. docs/semantics.md has the reason.
OVERRULED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
# Their stored outputs come from numpy's random generator.
BERNOULLI = {f"test_bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")}
DROPOUT = {f"test_training_dropout{kind}" for kind in ("", "_default", "_default_mask", "_mask")}
# Their floats lie outside the integers' range, and their outputs are whatever the installed ml_dtypes makes of that.
OUT_OF_RANGE = {
    f"test_{operator}_{source}_to_{target}{form}"
    for operator, form in (("cast", ""), ("castlike", ""), ("castlike", "_expanded"))
    for source in ("FLOAT", "FLOAT16")
    for target in ("INT4", "UINT4", "INT2", "UINT2")
}
# They spell LogSoftmax with Log of a sum that rounds to 1, and still expect the digits that only Log1p keeps.
LOG_OF_ONE = {
    f"test_logsoftmax_small_log_probability_{dtype}_axis_{axis}_expanded{version}"
    for dtype in ("float16", "float32", "float64")
    for axis in (0, 1, -1)
    for version in ("", "_ver18")
}
# With each node's results rounded to float16, two elements lie two units in the last place from the stored ones.
ROUNDED_TWICE, ROUNDED_TWICE_RTOL = "test_attention_4d_causal_fp16_expanded", 2**-9
# Their stored zeros hold rounding noise.
FOURIER_OPERATORS, FOURIER_ATOL = {"DFT", "STFT"}, 1e-3


def read_value(file: Path, declared: onnx.TypeProto) -> Any:
    """An array, a list of them, or None."""
    data = file.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


@dataclass
class Case:
    folder: Path
    model: onnx.ModelProto

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def operators(self) -> set[str]:
        return {node.op_type for node in self.model.graph.node}

    @property
    def tolerance(self) -> dict[str, float]:
        file = self.folder / "data.json"
        stated: dict[str, float] = json.loads(file.read_text()) if file.exists() else {}
        return {"rtol": 1e-3, "atol": 1e-7} | stated

    @cached_property
    def inputs(self) -> dict[str, Any]:
        defaults = {tensor.name for tensor in self.model.graph.initializer}
        return self.read("input", [info for info in self.model.graph.input if info.name not in defaults])

    @cached_property
    def outputs(self) -> dict[str, Any]:
        return self.read("output", self.model.graph.output)

    def read(self, stem: str, declared: Iterable[onnx.ValueInfoProto]) -> dict[str, Any]:
        data = self.folder / "test_data_set_0"
        return {info.name: read_value(data / f"{stem}_{n}.pb", info.type) for n, info in enumerate(declared)}


def write_node_cases() -> None:
    """The folder appears whole, since test modules run side by side."""
    NODE_CASES.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=NODE_CASES.parent) as scratch, warnings.catch_warnings(action="ignore"):
        staged = Path(scratch, "cases")
        for case in load_model_tests(kind="node"):
            assert case.model and case.data_sets
            folder = write_case(staged / case.name, case.model, *case.data_sets[0])
            types = {output.type.tensor_type.elem_type for output in case.model.graph.output}
            rtol = max(case.rtol, BFLOAT16_RTOL) if types == {onnx.TensorProto.BFLOAT16} else case.rtol
            (folder / "data.json").write_text(json.dumps({"rtol": rtol, "atol": case.atol}))
        with suppress(OSError):  # Another module was faster.
            staged.rename(NODE_CASES)


@cache
def all_cases() -> list[Case]:
    if not NODE_CASES.exists():
        write_node_cases()
    files = [*sorted(NODE_CASES.glob("*/model.onnx")), *sorted(STORED_CASES.glob("*/*/model.onnx"))]
    return [Case(file.parent, onnx.load(file)) for file in files]


def default_domain_cases() -> list[Case]:
    return [case for case in all_cases() if all(node.domain in ("", "ai.onnx") for node in case.model.graph.node)]


def classical_cases() -> list[Case]:
    return [case for case in all_cases() if any(node.domain == "ai.onnx.ml" for node in case.model.graph.node)]


def message_of(value: Any, declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        return numpy_helper.from_optional(value)
    if isinstance(value, dict):
        return numpy_helper.from_dict({key: np.asarray(cell) for key, cell in value.items()})
    if isinstance(value, list) and value and isinstance(value[0], dict):
        maps = [message_of(entries, onnx.TypeProto()) for entries in value]
        return onnx.SequenceProto(elem_type=onnx.SequenceProto.MAP, map_values=maps)
    if isinstance(value, list):
        return numpy_helper.from_list(value)
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(value)


def write_case(folder: Path, model: onnx.ModelProto, inputs: Iterable[Any], outputs: Iterable[Any]) -> Path:
    """Each value is an array, a TensorProto, a dict, a list of arrays or dicts, or None for an empty optional."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for stem, values, declared in (("input", inputs, model.graph.input), ("output", outputs, model.graph.output)):
        for number, value in enumerate(values):
            kind = declared[number].type if number < len(declared) else onnx.TypeProto()
            (data / f"{stem}_{number}.pb").write_bytes(message_of(value, kind).SerializeToString())
    return folder


def failures(folders: Sequence[Path], flags: Sequence[str] = ()) -> dict[Path, str]:
    """Runs the cases through `ortlite test`, and gives the reason for each that fails."""
    found: dict[Path, str] = {}
    for start in range(0, len(folders), 150):  # On Windows, a command line has at most 32,767 characters.
        batch = folders[start : start + 150]
        results = query("test", *batch, *flags)["cases"]
        found |= {folder: result["error"] for folder, result in zip(batch, results, strict=True) if result["error"]}
    return found


def assert_all_pass(folders: Sequence[Path], flags: Sequence[str]) -> None:
    if found := failures(folders, flags):
        lines = [f"{folder.name}: {reason}" for folder, reason in found.items()]
        raise AssertionError("\n".join([f"{len(found)} of {len(folders)} cases fail:", *lines]))
