"""A part of a graph as a model with its inputs."""

from collections.abc import Collection, Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.python.check import Array
from tests.python.random_graphs.models import graphs_within, make_model, reads, type_of
from tests.python.random_graphs.peer.graph import F32, RUNS, Graph
from tests.python.random_graphs.subject import Feed

FULL_RUN = 1  # The run that feeds every input, those with a default too.


class Case:
    """The nodes that lead to `outputs`. The tensors in `cuts` are fed instead of computed."""

    def __init__(self, g: Graph, outputs: list[str], cuts: Collection[str] = ()) -> None:
        self.g, self.outputs, self.cuts = g, outputs, set(cuts)
        self.nodes: list[onnx.NodeProto] = []
        needed = set(outputs)
        for node in reversed(g.nodes):
            if needed & set(node.output) - self.cuts:
                self.nodes.insert(0, node)
                needed |= set(reads(node))
        leaves = sorted(needed - {name for node in self.nodes for name in node.output})
        fed = {name: g.fed.get(name, [name not in g.initializers] * RUNS) for name in leaves}
        self.leaves = [{name: g.values[name][run] for name in leaves} for run in range(RUNS)]
        self.feeds = [{name: g.values[name][run] for name in leaves if fed[name][run]} for run in range(RUNS)]
        self.initializers = {name: g.initializers[name] for name in leaves if name in g.initializers}
        self.model = make_model(self.nodes, self.feeds[FULL_RUN], outputs, self.initializers)
        for info in self.model.graph.output:
            info.type.tensor_type.elem_type = type_of(g.values[info.name][0])

    def smaller(self) -> Iterator["Case"]:
        for node in self.nodes:
            if [node.output[0]] != self.outputs:
                yield Case(self.g, [node.output[0]], self.cuts)
        if len(self.outputs) > 1:
            for dropped in self.outputs:
                yield Case(self.g, [name for name in self.outputs if name != dropped], self.cuts)
        for node in reversed(self.nodes):
            if not set(node.output) & set(self.outputs):
                yield Case(self.g, self.outputs, self.cuts | set(node.output))

    def in_float16(self) -> tuple[onnx.ModelProto, Feed] | None:
        """The model and the inputs of FULL_RUN, unless an operator is defined for float32 alone."""
        feed = _narrowed(self.feeds[FULL_RUN])
        model = make_model(self.nodes, feed, self.outputs, _narrowed(self.initializers))
        for graph in graphs_within(model.graph):
            for info in (*graph.input, *graph.output):
                if info.type.tensor_type.elem_type == TensorProto.FLOAT:
                    info.type.tensor_type.elem_type = TensorProto.FLOAT16
            for place, node in reversed(list(enumerate(graph.node))):
                if node.op_type == "DynamicQuantizeLinear":
                    return None
                if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
                    node.attribute[0].i = TensorProto.FLOAT16
                if node.op_type == "Resize":  # Its scales are float32, whatever its data is.
                    widen = helper.make_node(
                        "Cast", [node.input[2]], [f"{node.output[0]}_scales"], to=TensorProto.FLOAT
                    )
                    node.input[2] = widen.output[0]
                    graph.node.insert(place, widen)
        return model, feed


def _narrowed(arrays: dict[str, Array]) -> dict[str, Array]:
    return {name: array.astype(np.float16) if array.dtype == F32 else array for name, array in arrays.items()}
