"""Write a small case folder: model.onnx, INPUT.npy, and expected/OUTPUT.npy or a file `refused`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from tests.python.check import Array

MAX, MIN = 2**63 - 1, -(2**63)

# Changes a model before it is saved in the folder.
Edit = Callable[[onnx.ModelProto, Path], None]


def floats(values: ArrayLike, *shape: int) -> Array:
    array = np.array(values, np.float32)
    return array.reshape(shape) if shape else array


def ints(values: ArrayLike, dtype: DTypeLike = np.int64) -> Array:
    return np.array(values, dtype)


def count(*shape: int) -> Array:
    return np.arange(1, np.prod(shape, dtype=int) + 1, dtype=np.float32).reshape(shape)


def ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def op(kind: str, inputs: str, output: str = "y", /, **attributes: Any) -> onnx.NodeProto:
    """`inputs` is comma-separated, so that "x,pads,,axes" leaves the third one empty."""
    return helper.make_node(kind, inputs.split(",") if inputs else [], output.split(","), **attributes)


def info(name: str, array: Array, shape: Sequence[int | None] | None = None) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape if shape is None else shape)


class Cases:
    """Calling it writes one case under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def __call__(
        self,
        name: str,
        opset: int,
        nodes: onnx.NodeProto | list[onnx.NodeProto],
        inputs: Array | dict[str, Array],
        expected: Array | dict[str, Array] | str,
        edit: Edit | None = None,
        /,
        **constants: Array,
    ) -> None:
        """`expected` is the array y, a dict of outputs, or a word that the refusal must contain."""
        inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
        folder = self.root / name
        (folder / "expected").mkdir(parents=True, exist_ok=True)
        if isinstance(expected, str):
            (folder / "refused").write_text(expected)
            outputs = [helper.make_tensor_value_info("y", helper.np_dtype_to_tensor_dtype(inputs["x"].dtype), None)]
        else:
            expected = expected if isinstance(expected, dict) else {"y": expected}
            outputs = [info(key, value, [None] * value.ndim) for key, value in expected.items()]
            for key, value in expected.items():
                np.save(folder / "expected" / f"{key}.npy", value)
        for key, value in inputs.items():
            np.save(folder / f"{key}.npy", value)
        graph = helper.make_graph(
            nodes if isinstance(nodes, list) else [nodes],
            name,
            [info(*item) for item in inputs.items()],
            outputs,
            [numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
        if edit:
            edit(model, folder)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
