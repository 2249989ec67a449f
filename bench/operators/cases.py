"""How a case is written down, and the model of one node that it stands for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

IMAGE, TOKENS, PHOTO, MATRIX = (1, 64, 112, 112), (8, 128, 768), (1, 3, 720, 1280), (1000, 1000)


@dataclass(frozen=True)
class Seeded:
    """Normal floats or integers from 1 to 99, unless a range or `make` says otherwise."""

    shape: tuple[int, ...]
    dtype: DTypeLike = "float32"
    low: float | None = None
    high: float = 100
    make: Callable[[np.random.Generator], ArrayLike] | None = None

    def array(self, rng: np.random.Generator) -> Array:
        kind = np.dtype(self.dtype).kind
        values: ArrayLike
        if self.make:
            values = self.make(rng)
        elif kind == "b":
            values = rng.random(self.shape) < 0.5
        elif kind in "iu":
            values = rng.integers(1 if self.low is None else int(self.low), int(self.high), self.shape)
        elif self.low is None:
            values = rng.standard_normal(self.shape)
        else:
            values = rng.uniform(self.low, self.high, self.shape)
        return np.asarray(values).astype(self.dtype).reshape(self.shape)


class Fed(Seeded):
    """A graph input. Operands of any other kind are constants."""


class Weights(Seeded):
    """A seeded constant."""


Operand = Seeded | Array | np.generic | None


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    operands: tuple[Operand, ...]
    outputs: int
    opset: int
    attributes: dict[str, Any]

    @property
    def is_random(self) -> bool:
        return self.op.startswith(("Random", "Multinomial"))

    def build(self) -> tuple[bytes, dict[str, Array]]:
        """The model and its inputs, which do not depend on the cases that were built before."""
        rng = np.random.default_rng(0)
        names = ["" if operand is None else f"i{index}" for index, operand in enumerate(self.operands)]
        feed, constants = {}, []
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Fed):
                feed[name] = operand.array(rng)
            elif operand is not None:
                array = operand.array(rng) if isinstance(operand, Seeded) else np.asarray(operand)
                constants.append(numpy_helper.from_array(array, name))
        results = [f"o{index}" for index in range(self.outputs)]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        node = helper.make_node(self.op, names, results, **self.attributes)
        graph = helper.make_graph([node], self.op, inputs, outputs, constants)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])
        return model.SerializeToString(), feed


def case(op: str, note: str, *operands: Operand, outputs: int = 1, opset: int = 21, **attributes: Any) -> Case:
    """Its name is the operator, the first operand's type and the note."""
    dtype = np.dtype(operands[0].dtype).name if isinstance(operands[0], Seeded) else ""
    return Case(" ".join(filter(None, [op, dtype, note])), op, operands, outputs, opset, attributes)
