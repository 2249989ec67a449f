"""Builds and describes ONNX models."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx
from onnx import helper, numpy_helper

from tests.python.check import Array
from tests.python.command import model_of


def type_of(array: Array) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
    initializers: Mapping[str, Array] | None = None,
) -> onnx.ModelProto:
    """Every axis of an input is dynamic."""
    infos = [helper.make_tensor_value_info(name, type_of(array), [None] * array.ndim) for name, array in inputs.items()]
    tensors = [numpy_helper.from_array(array, name) for name, array in (initializers or {}).items()]
    return model_of(nodes, infos, outputs, tensors)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH]


def graphs_within(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph itself, and its subgraphs at any depth."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs_within(inner)


def reads(node: onnx.NodeProto) -> list[str]:
    """The names that a node reads, those that its subgraphs capture included."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {info.name for info in graph.input} | {name for inner in graph.node for name in inner.output}
        names += [name for inner in graph.node for name in reads(inner) if name not in own]
    return list(dict.fromkeys(names))


def describe(model: onnx.ModelProto, feeds: Sequence[Mapping[str, Array]]) -> str:
    """A line for the inputs, one for each node, with small constants in place, and one for the outputs."""
    labels = {"": '""'}
    for tensor in model.graph.initializer:
        is_small = math.prod(tensor.dims) <= 10
        values = " ".join(map(str, numpy_helper.to_array(tensor).flat)) if is_small else ""
        labels[tensor.name] = f"({values})" if is_small else f"{tensor.name}{list(tensor.dims)}"
    inputs = []
    for info in model.graph.input:
        arrays = [feed[info.name] for feed in feeds if info.name in feed]
        inputs.append(f"{info.name}: {arrays[0].dtype}{''.join(str(list(array.shape)) for array in arrays)}")
    lines = [", ".join(inputs)]
    for node in model.graph.node:
        operands = [labels.get(name, name) for name in node.input]
        lines.append(" ".join([*node.output, "=", node.op_type, *operands, *_attributes(node)]))
    lines.append("return " + ", ".join(info.name for info in model.graph.output))
    return "\n".join(f"    {line}" for line in lines)


def _attributes(node: onnx.NodeProto) -> Iterable[str]:
    for attribute in node.attribute:
        value = [inner.op_type for inner in attribute.g.node] or helper.get_attribute_value(attribute)
        yield f"{attribute.name}={value.decode() if isinstance(value, bytes) else value}"
