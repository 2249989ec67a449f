"""One-node graphs with inputs and a way to their right answer: the backend suite's, and ours where it has none."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.python import suite
from tests.python.cases.kit import count, floats, ints, ones, op
from tests.python.check import Array

NEWEST = onnx.defs.onnx_opset_version()


@dataclass
class Sample:
    node: onnx.NodeProto
    opset: int
    inputs: dict[str, Any]
    # Takes the inputs in order, and gives the output or a tuple of them. Without it, onnx's evaluator answers.
    answer: Callable[..., Any] | None = None
    # The versions at which the node has this meaning.
    versions: range = range(1, NEWEST + 1)

    def evaluate(self, node: onnx.NodeProto, inputs: dict[str, Any]) -> list[Any]:
        """`node` and `inputs` are the sample's own but for element types."""
        if self.answer:
            results = self.answer(*inputs.values())
            return list(results) if isinstance(results, tuple) else [results]
        graph = helper.make_graph([node], "sample", untyped(*inputs), untyped(*filter(None, node.output)))
        return list(ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, inputs))


def untyped(*names: str) -> list[onnx.ValueInfoProto]:
    return [onnx.ValueInfoProto(name=name) for name in names]


def passing(inputs: str, sources: str) -> onnx.GraphProto:
    """A body that returns some of its inputs, or outer values."""
    nodes = [op("Identity", source, f"{source}_out") for source in sources.split(",")]
    outputs = untyped(*(node.output[0] for node in nodes))
    return helper.make_graph(nodes, "body", untyped(*filter(None, inputs.split(","))), outputs)


def ours(node: onnx.NodeProto, answer: Callable[..., Any], first: int = 1, last: int = NEWEST, **inputs: Any) -> Sample:
    return Sample(node, last, inputs, answer, range(first, last + 1))


def containers() -> Iterator[Sample]:
    x, s = count(2, 3), [count(2), count(3) + 2]
    yield ours(op("SequenceEmpty", ""), list)
    yield ours(op("SequenceConstruct", "a,b"), lambda a, b: [a, b], a=s[0], b=s[1])
    yield ours(op("SequenceAt", "s,at"), lambda s, at: s[at], s=s, at=ints(-1))
    yield ours(op("SequenceErase", "s,at"), lambda s, at: s[1:], s=s, at=ints(0))
    yield ours(op("SequenceInsert", "s,x,at"), lambda s, x, at: [x, *s], s=s, x=x, at=ints(0))
    yield ours(op("SequenceLength", "s"), lambda s: ints(2), s=s)
    yield ours(op("ConcatFromSequence", "s", axis=0), np.concatenate, s=s)
    yield ours(op("SequenceMap", "s,x", body=passing("a,b", "a")), lambda s, x: s, s=s, x=x)
    yield ours(op("Optional", "x"), lambda x: x, x=x)
    yield ours(op("OptionalGetElement", "x"), lambda x: x, x=x)
    yield ours(op("OptionalHasElement", "x"), lambda x: np.array(True), x=x)


def control() -> Iterator[Sample]:
    x, yes = count(2, 3), np.array(True)
    branch = passing("", "x")
    yield ours(op("If", "c", then_branch=branch, else_branch=branch), lambda c, x: x, c=yes, x=x)
    yield ours(op("Loop", "n,c,x", body=passing("i,go,v", "go,v")), lambda n, c, x: x, n=ints(2), c=yes, x=x)
    scan: dict[str, Any] = {"body": passing("row", "row"), "num_scan_inputs": 1}
    yield ours(op("Scan", "x", **scan), lambda x: x, first=9, x=x)
    yield ours(op("Scan", "n,x", **scan), lambda n, x: x, last=8, n=ints([2]), x=x[None])


def certain_draws() -> Iterator[Sample]:
    """Random operators whose parameters leave one outcome."""
    x, twos = count(2, 3), np.full((2, 3), 2, np.float32)
    yield ours(op("RandomUniform", "", shape=[2, 3], low=2.0, high=2.0), lambda: twos)
    yield ours(op("RandomNormal", "", shape=[2, 3], mean=2.0, scale=0.0), lambda: twos)
    yield ours(op("RandomUniformLike", "x", low=2.0, high=2.0, dtype=onnx.TensorProto.FLOAT), lambda x: twos, x=x)
    yield ours(op("RandomNormalLike", "x", mean=2.0, scale=0.0, dtype=onnx.TensorProto.FLOAT), lambda x: twos, x=x)
    yield ours(op("Bernoulli", "x"), lambda x: x, x=floats([0, 1, 1]))
    yield ours(op("Multinomial", "x"), lambda x: ints([[1]], np.int32), x=floats([[-1000, 0]]))


def images() -> Iterator[Sample]:
    x = count(1, 1, 2, 2)

    def doubled(x: Array, *_: Array) -> Array:
        return x.repeat(2, 2).repeat(2, 3)

    yield ours(op("Upsample", "x", height_scale=2.0, width_scale=2.0), doubled, last=6, x=x)
    yield ours(op("Resize", "x,s"), doubled, last=10, x=x, s=floats([1, 1, 2, 2]))
    yield ours(op("Resize", "x,r,s"), doubled, first=11, x=x, r=floats([]), s=floats([1, 1, 2, 2]))
    yield ours(op("GlobalLpPool", "x"), lambda x: np.sqrt((x * x).sum((2, 3), keepdims=True)), x=x)
    yield ours(op("MaxRoiPool", "x,r", pooled_shape=[2, 2]), lambda x, r: x, x=x, r=floats([[0, 0, 0, 1, 1]]))
    # The one sample falls midway between the four pixels.
    box: dict[str, Any] = {"r": floats([[0, 0, 1, 1]]), "n": ints([0])}
    yield ours(op("RoiAlign", "x,r,n"), lambda x, r, n: x.mean(keepdims=True), last=10, x=x, **box)
    # Integers, bools and strings have one clear answer only where no pixels are mixed.
    corners = floats([[[[0.9, 0.9], [-0.9, -0.9]]]])
    nearest = op("GridSample", "x,grid", mode="nearest")
    yield ours(nearest, lambda x, grid: x[..., [[1, 0]], [[1, 0]]], x=x, grid=corners)
    yield Sample(op("DepthToSpace", "x", blocksize=2), NEWEST, {"x": count(1, 8, 1, 2)})


def norms() -> Iterator[Sample]:
    def standard(x: Array) -> Array:
        return np.asarray((x - x.mean()) / np.sqrt(x.var() + 1e-5))

    def grouped(x: Array, scale: Array, bias: Array) -> Array:
        return np.asarray(standard(x) * scale[:, None] + bias[:, None])

    group_norm = op("GroupNormalization", "x,s,b", num_groups=1)
    yield ours(group_norm, grouped, last=18, x=count(1, 2, 3), s=floats([2]), b=floats([1]))
    yield ours(group_norm, grouped, first=21, x=count(1, 2, 3), s=floats([2, 3]), b=floats([1, 5]))
    yield ours(op("MeanVarianceNormalization", "x"), standard, x=count(2, 1, 2, 2))
    layer_norm = op("LayerNormalization", "x,s", "y,mean")
    yield ours(layer_norm, lambda x, s: (standard(x) * s, floats([[3]])), x=floats([[1, 5]]), s=floats([2, 3]))
    # Before version 13 these flatten the axes from `axis` on, which changes nothing for the last one.
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        yield Sample(op(name, "x", axis=1), NEWEST, {"x": count(2, 3)})


def conversions() -> Iterator[Sample]:
    # Every type holds a 1.
    yield ours(op("Cast", "x", to=onnx.TensorProto.FLOAT), lambda x: ones(3), x=ones(3))
    yield ours(op("CastLike", "x,like"), lambda x, like: like.repeat(3), x=ones(3), like=ones(1))
    yield Sample(op("Constant", "", value=numpy_helper.from_array(count(2, 3))), NEWEST, {})
    for code in (onnx.TensorProto.COMPLEX128, onnx.TensorProto.UINT4, onnx.TensorProto.UINT2):
        yield Sample(op("BitCast", "x", to=code), NEWEST, {"x": ints([1, 0, 1], helper.tensor_dtype_to_np_dtype(code))})
    one, zero = floats(1), ints(0, np.uint8)
    q = ints([[1, 2], [0, 1]], np.uint8)
    dequantize = op("DequantizeLinear", "q,s", output_dtype=onnx.TensorProto.FLOAT)
    yield ours(dequantize, lambda q, s: q.astype(np.float32) * s.astype(np.float32), first=23, q=q, s=floats(0.5))
    yield Sample(op("QuantizeLinear", "x,s,z"), NEWEST, {"x": floats([0, 2, 5, 1000]), "s": floats(2), "z": zero})
    product = op("QLinearMatMul", "a,s,az,b,s,bz,s,yz")
    unit: dict[str, Any] = {"s": one, "az": zero, "bz": zero, "yz": zero}
    yield ours(product, lambda a, b, *_: a.astype(np.float32) @ b.astype(np.float32), first=21, a=q, b=q, **unit)
    conv = {"a": q[None, None], "b": q[None, None], "bias": ints([7], np.int32), **unit}
    yield Sample(op("QLinearConv", "a,s,az,b,s,bz,s,yz,bias"), NEWEST, conv)


def others() -> Iterator[Sample]:
    x = count(2, 2)
    yield ours(op("Tile", "x,n,axis"), lambda x, *_: np.tile(x, (1, 2)), last=5, x=x, n=floats(2), axis=floats(1))
    scatter = op("Scatter", "x,at,new")
    yield ours(scatter, lambda x, at, new: np.concatenate([x[:1], new]), x=x, at=ints([[1, 1]]), new=floats([[7, 0]]))
    one_hot: dict[str, Any] = {"at": ints([1, 0]), "depth": ints(2), "values": floats([0, 5])}
    yield ours(op("OneHot", "at,depth,values"), lambda at, depth, values: values[[[0, 1], [1, 0]]], **one_hot)
    yield ours(op("Dropout", "x", "y,mask"), lambda x: (x, np.ones((2, 2), bool)), first=10, last=10, x=x)
    # Far from where an integer result would depend on the working precision.
    yield ours(op("Erf", "x"), np.vectorize(math.erf), x=floats([0, 1, 2, 10]))
    yield ours(op("ReduceLogSum", "x"), lambda x: np.log(x.sum(keepdims=True)), x=x)
    yield ours(op("ReduceLogSumExp", "x"), lambda x: np.log(np.exp(x).sum(keepdims=True)), x=x)
    yield ours(op("Trilu", "x"), lambda x: np.where(np.tri(2).T, x, "" if x.dtype == object else x.dtype.type(0)), x=x)
    pool: dict[str, Any] = {"ngram_counts": [0], "ngram_indexes": [0, 1], "mode": "TF", "max_skip_count": 0}
    pool |= {"min_gram_length": 1, "max_gram_length": 1}
    words = op("TfIdfVectorizer", "x", pool_strings=["a", "b"], **pool)
    yield ours(words, lambda x: floats([1, 2]), x=np.array(["b", "a", "c", "b"], object))
    yield Sample(op("DFT", "x,length", axis=1), 19, {"x": count(1, 4, 1), "length": ints(4)}, versions=range(20))
    yield Sample(op("DFT", "x,length,axis"), NEWEST, {"x": count(1, 4, 1), "length": ints(4), "axis": ints(1)})
    # Version 29 has other coefficients.
    yield Sample(op("HammingWindow", "n"), 17, {"n": ints(10)}, versions=range(29))
    for name, gates in (("RNN", 1), ("GRU", 3)):
        weights = count(1, 2 * gates, 2) / 20
        inputs = {"x": count(3, 1, 2) / 5, "w": weights, "r": -weights, "lengths": ints([3], np.int32)}
        yield Sample(op(name, "x,w,r,,lengths", "y,h", hidden_size=2), NEWEST, inputs)


def from_suite() -> Iterator[Sample]:
    for case in suite.default_domain_cases():
        graph = case.model.graph
        if len(graph.node) == 1 and case.name not in suite.OVERRULED | suite.BERNOULLI | suite.DROPOUT:
            inputs = case.inputs | {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
            (opset,) = (entry.version for entry in case.model.opset_import if entry.domain in ("", "ai.onnx"))
            if all(value is not None for value in inputs.values()):
                yield Sample(graph.node[0], opset, inputs)


def samples() -> dict[str, list[Sample]]:
    """By operator, in the order to try them."""
    found: dict[str, list[Sample]] = {}
    for source in (containers, control, certain_draws, images, norms, conversions, others, from_suite):
        for sample in source():
            found.setdefault(sample.node.op_type, []).append(sample)
    return found
