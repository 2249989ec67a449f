"""Custom operators written in Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import index
from typing import Any, NamedTuple

from ortlite._dtypes import Array, as_dtype, to_code, to_dtype
from ortlite._values import to_array

_RawNode = tuple[int, int, dict[str, Any]]
_RawType = tuple[int, tuple[int, ...]]


class TensorType(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]


@dataclass(frozen=True)
class CustomNode:
    """One use of a custom operator in a model."""

    opset: int
    output_count: int
    attributes: dict[str, Any]


@dataclass(frozen=True)
class CustomOperator:
    """An operator that the application supplies. Both functions take the node, and a list of its inputs.

    `infer` returns the dtype and shape of each output. Its inputs are TensorTypes, but arrays at the positions in
    `shape_inputs`. `compute` gets arrays, and returns one for each output. An absent input is None. Either may be
    called from several threads at once.
    """

    domain: str
    name: str
    infer: Callable[[CustomNode, list[Any]], Sequence[tuple[Any, Sequence[int]]]]
    compute: Callable[[CustomNode, list[Any]], Sequence[Any]]
    shape_inputs: Sequence[int] = ()


def _each_output(results: object, function: str) -> Sequence[Any]:
    if not isinstance(results, list | tuple) or isinstance(results, TensorType):
        raise TypeError(f"{function} must return a list with an item for each output, not a {type(results).__name__}")
    return results


class Adaptor:
    """Stands between an operator and the native module, and checks what the operator returns."""

    def __init__(self, operator: CustomOperator) -> None:
        if not isinstance(operator, CustomOperator):
            raise TypeError(f"an operator must be a CustomOperator, not a {type(operator).__name__}")
        self.operator = operator

    def infer(self, node: _RawNode, inputs: list[Any]) -> list[_RawType]:
        given = [TensorType(to_dtype(item[0]), item[1]) if isinstance(item, tuple) else item for item in inputs]
        types = _each_output(self.operator.infer(CustomNode(*node), given), "infer")
        return [(to_code(as_dtype(dtype)), tuple(map(index, shape))) for dtype, shape in types]

    def compute(self, node: _RawNode, inputs: list[Any], wanted: list[_RawType]) -> list[Array]:
        results = _each_output(self.operator.compute(CustomNode(*node), inputs), "compute")
        if len(results) != len(wanted):
            raise ValueError(f"compute returned {len(results)} outputs, but infer described {len(wanted)}")
        arrays = []
        for position, (result, (code, shape)) in enumerate(zip(results, wanted, strict=True)):
            array = to_array(result, code)
            if (to_code(array.dtype), array.shape) != (code, shape):
                raise ValueError(
                    f"compute returned {array.dtype}{list(array.shape)} as output {position}, "
                    f"but infer described {to_dtype(code)}{list(shape)}"
                )
            arrays.append(array)
        return arrays
