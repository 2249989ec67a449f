"""onnx's backend test suite, from the installed package, and ONNX's test-data layout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from tests.python.testing import query

DATA = Path(onnx.__file__).parent / "backend/test/data"

# Their stored outputs contradict PyTorch and onnxruntime alike. docs/semantics.md has the reasons.
OVERRULED = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
# Their stored outputs come from numpy's random generator.
BERNOULLI = {f"test_bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")}
DROPOUT = {f"test_training_dropout{kind}" for kind in ("", "_default", "_default_mask", "_mask")}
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


@cache
def default_domain_cases() -> list[Case]:
    cases = [Case(file.parent, onnx.load(file)) for file in sorted(DATA.glob("*/*/model.onnx"))]
    return [case for case in cases if all(node.domain in ("", "ai.onnx") for node in case.model.graph.node)]


def write_case(folder: Path, model: onnx.ModelProto, inputs: Iterable[Any], outputs: Iterable[Any]) -> Path:
    """Each value is an array or a list of them."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for stem, values in (("input", inputs), ("output", outputs)):
        for number, value in enumerate(values):
            message = numpy_helper.from_list(value) if isinstance(value, list) else numpy_helper.from_array(value)
            (data / f"{stem}_{number}.pb").write_bytes(message.SerializeToString())
    return folder


def failures(folders: Sequence[Path], flags: Sequence[str] = ()) -> dict[Path, str]:
    """Runs the cases through `ortlite test`, and gives the reason for each that fails."""
    found: dict[Path, str] = {}
    for start in range(0, len(folders), 1000):  # A command line has a limited length.
        batch = folders[start : start + 1000]
        results = query("test", *batch, *flags)["cases"]
        found |= {folder: result["error"] for folder, result in zip(batch, results, strict=True) if result["error"]}
    return found


def assert_all_pass(folders: Sequence[Path], flags: Sequence[str]) -> None:
    if found := failures(folders, flags):
        lines = [f"{folder.name}: {reason}" for folder, reason in found.items()]
        raise AssertionError("\n".join([f"{len(found)} of {len(folders)} cases fail:", *lines]))
