"""A graph that onnxruntime evaluates node by node as it grows, so that it is always valid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from tests.python import oracle
from tests.python.check import Array
from tests.python.random_graphs.dice import Dice, UnfitError, require
from tests.python.random_graphs.models import make_model, reads

DType = np.dtype[Any]

RUNS = 3  # Each has its own input shapes.
F32: DType = np.dtype("float32")
I64: DType = np.dtype("int64")
INTEGERS: list[DType] = [np.dtype(name) for name in ("int32", "int64", "uint8", "int8")]

# These make no rounding error of their own.
EXACT = {
    "Abs", "Cast", "Ceil", "Clip", "Compress", "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Expand",
    "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "GlobalMaxPool", "Identity", "Max", "MaxPool",
    "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Round", "Sign", "Slice", "SpaceToDepth",
    "Split", "Squeeze", "Tile", "TopK", "Transpose", "Trilu", "Unsqueeze", "Where",
}  # fmt: skip

# The runtimes differ on what these make of NaN, huge values or no values; docs/semantics.md has ortlite's rulings.
MODERATE_ONLY = {
    "Cast", "GlobalMaxPool", "GridSample", "InstanceNormalization", "LayerNormalization", "LogSoftmax", "MaxPool",
    "ReduceMax", "ReduceMean", "ReduceMin", "Resize", "ScatterElements",
}  # fmt: skip


class Graph(Dice):
    """A graph under construction, with the value that onnxruntime gives each tensor in each run."""

    def __init__(self, seed: int, motifs: list["Motif"]) -> None:
        super().__init__(seed)
        self.motifs = motifs
        self.nodes: list[onnx.NodeProto] = []
        self.sessions: dict[str, Any] = {}  # onnxruntime's for each node, by its first output.
        self.pool: list[str] = []  # The tensors that a motif may read.
        self.values: dict[str, list[Array]] = {}
        self.fed: dict[str, list[bool]] = {}
        self.initializers: dict[str, Array] = {}
        self.whole_numbers = self.chance(0.3)  # Ties and exact zeros.
        self.special = self.chance(0.08)  # NaN and infinities.
        self.large = self.chance(0.05)  # Enough for the kernels that work past the caches.
        self.most_elements = 3_000_000 if self.large else 400_000

    def channels(self) -> int:
        if self.large:
            return self.pick(16, 48, 64, 100, 128, 200)
        return self.pick(1, 2, 3, 4, 5, 8, 16, 16, 17, 24, 32, 32, 64, 70)

    def dtype(self, x: str) -> DType:
        return self.values[x][0].dtype

    def rank(self, x: str) -> int:
        return self.values[x][0].ndim

    def shapes(self, x: str) -> list[tuple[int, ...]]:
        return [value.shape for value in self.values[x]]

    def fixed(self, x: str) -> list[int]:
        """The shape, with 0 where it changes between runs."""
        return [sizes[0] if len(set(sizes)) == 1 else 0 for sizes in zip(*self.shapes(x), strict=True)]

    def size(self, x: str, axis: int) -> int:
        require(-self.rank(x) <= axis < self.rank(x) and self.fixed(x)[axis])
        return self.fixed(x)[axis]

    def least(self, x: str, axis: int) -> int:
        return min(shape[axis] for shape in self.shapes(x))

    def axis(self, x: str) -> int:
        require(self.rank(x) > 0)
        return self.integer(-self.rank(x), self.rank(x) - 1)

    def axes(self, x: str) -> list[int]:
        require(self.rank(x) > 0)
        chosen = self.rng.permutation(self.rank(x))[: self.integer(1, self.rank(x))]
        return [int(axis) - self.pick(0, self.rank(x)) for axis in chosen]

    def random(self, shape: Sequence[int], dtype: DType = F32, scale: float = 1.0) -> Array:
        require(np.prod(shape, dtype=float) <= self.most_elements)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.6)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            low, high = (limits.min, limits.max) if dtype.itemsize == 1 else (-9, 9)
            return np.asarray(self.rng.integers(low, high + 1, shape), dtype)
        if self.whole_numbers:
            return np.asarray(self.rng.integers(-3, 4, shape) * 2.0 ** np.round(np.log2(scale / 2)), dtype)
        return np.asarray(self.rng.standard_normal(shape) * scale, dtype)

    def feed(self, arrays: list[Array]) -> str:
        name = self.name("x")
        self.values[name], self.fed[name] = arrays, [True] * RUNS
        return name

    def input(self, shapes: Sequence[Sequence[int]], dtype: DType = F32) -> str:
        arrays = [self.random(shape, dtype) for shape in shapes]
        for array in arrays:
            if self.special and dtype.kind == "f" and array.size:
                array.flat[self.rng.integers(array.size)] = self.pick(np.nan, np.inf, -np.inf)
        return self.feed(arrays)

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None, may_feed: bool = True) -> str:
        array = np.asarray(value, dtype)
        if may_feed and self.chance(0.04):
            return self.feed([array] * RUNS)
        name = self.name("c")
        self.values[name], self.initializers[name] = [array] * RUNS, array
        return name

    def ints(self, values: ArrayLike) -> str:
        return self.constant(values, I64)

    def scalar(self, x: str, value: float) -> str:
        return self.constant(np.full([1] * self.pick(0, 0, 0, 1, self.rank(x)), value), self.dtype(x))

    def weights(self, shape: Sequence[int], dtype: DType = F32, scale: float = 1.0) -> str:
        """A constant, an input, a default that the second run overrides, or a transposed constant."""
        kind = self.rng.random()
        if kind < 0.07:
            return self.feed([self.random(shape, dtype, scale) for _ in range(RUNS)])
        if kind < 0.14 and len(shape) > 1:
            order = [int(axis) for axis in self.rng.permutation(len(shape))]
            stored = self.constant(self.random([shape[axis] for axis in np.argsort(order)], dtype, scale))
            return self.add("Transpose", stored, perm=order)
        like = [n for n, a in self.initializers.items() if a.shape == tuple(shape) and a.dtype == dtype]
        if like and shape and kind > 0.7:
            return self.pick(*like)
        name = self.constant(self.random(shape, dtype, scale), may_feed=False)
        if kind < 0.21:
            self.values[name][1] = self.random(shape, dtype, scale)
            self.fed[name] = [run == 1 for run in range(RUNS)]
        return name

    def broadcast_weights(self, x: str, dtype: DType | None = None) -> str:
        fixed = self.fixed(x)
        if fixed and self.chance(0.6):
            only = self.pick(1, 1, len(fixed) - 1, self.axis(x) % len(fixed))
            shape = [size if axis == only and size else 1 for axis, size in enumerate(fixed)]
        else:
            shape = [size if size and self.chance(0.5) else 1 for size in fixed]
        while shape and shape[0] == 1 and self.chance(0.6):
            shape.pop(0)
        return self.weights([1] * self.chance(0.03) + shape, dtype or self.dtype(x))

    def partner(self, x: str) -> str:
        """Something that broadcasts against x."""
        kind = self.rng.random()
        like = [v for v in self.pool if self.shapes(v) == self.shapes(x) and self.dtype(v) == self.dtype(x)]
        if kind < 0.35 and like:
            return self.pick(*like)
        if kind < 0.5:
            kept = [self.chance(0.8) for _ in range(self.rank(x))]
            return self.input(
                [[n if k else 1 for n, k in zip(s, kept, strict=True)] for s in self.shapes(x)], self.dtype(x)
            )
        if kind < 0.65:
            return self.scalar(
                x, self.pick(1, 2, 3, 0) if self.dtype(x).kind != "f" else self.pick(0, 1, -1, 0.5, -2, 6)
            )
        return self.broadcast_weights(x)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(op, 1, *inputs, **attributes)[0]

    def add_many(self, op: str, outputs: int, *inputs: str, **attributes: Any) -> list[str]:
        if op in MODERATE_ONLY:
            data = [inputs[0], inputs[2]] if op == "ScatterElements" else inputs[:1]
            require(all(value.size and (np.abs(value) < 1e18).all() for name in data for value in self.values[name]))
        if op in ("Conv", "ConvTranspose", "MatMul", "Gemm"):  # Whether such sums overflow depends on their order.
            require(not any((np.isfinite(a) & (np.abs(a) > 1e30)).any() for name in inputs for a in self.values[name]))
        names = [self.name("t") for _ in range(outputs)]
        node = helper.make_node(op, list(inputs), names, **{k: v for k, v in attributes.items() if v is not None})
        feeds = [{name: self.values[name][run] for name in reads(node)} for run in range(RUNS)]
        try:
            session = oracle.session(make_model([node], feeds[0], names).SerializeToString(), threads=1)
            results = [session.run(None, feed) for feed in feeds]
        except Exception as error:
            raise UnfitError from error
        for index, name in enumerate(names):
            self.values[name] = [result[index] for result in results]
            require(all(a.size <= self.most_elements and a.ndim == self.rank(name) for a in self.values[name]))
        self.nodes.append(node)
        self.sessions[names[0]] = session
        self.pool += names
        return names

    def either_order(self, op: str, a: str, b: str) -> str:
        return self.add(op, *((a, b) if self.chance(0.6) else (b, a)))

    def reshape_like(self, x: str, like: str) -> str:
        return self.add("Reshape", x, self.add("Shape", like), allowzero=1)


@dataclass(frozen=True)
class Motif:
    """A few nodes that match a pattern of the optimizer, or nearly do. `build` adds them behind a tensor."""

    build: Callable[[Graph, str], str]
    weight: float
    kinds: str  # Of numpy's types that the tensor may have.
    ranks: Sequence[int]
    nests: bool  # Whether it may stand in a subgraph.
