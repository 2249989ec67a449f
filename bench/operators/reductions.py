"""Reductions, scans, selections and norms."""

from collections.abc import Iterator

import numpy as np

from bench.operators.cases import IMAGE, MATRIX, TOKENS, Case, Fed, Weights, case, ints


def cases() -> Iterator[Case]:
    for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
        for note, axes in (("last", [-1]), ("channels", [1])):
            yield case("Reduce" + op, note, Fed(TOKENS if note == "last" else IMAGE, low=0.9, high=1.1), ints(*axes))
    yield case("ReduceMean", "axes 0, 2, 3", Fed((8, 64, 56, 56)), ints(0, 2, 3))
    yield case("ReduceMean", "pixels of 3 channels, last", Fed((1, 720, 1280, 3)), ints(1, 2))
    yield case("ReduceMax", "first of [n, 2]", Fed((400_000, 2)), ints(0))
    yield case("ReduceSum", "all", Fed(TOKENS))
    for dtype in ("float16", "float64", "int32", "int64"):
        for op in ("ReduceSum", "ReduceMax"):
            yield case(op, "last", Fed(TOKENS, dtype), ints(-1))
    yield case("ReduceMax", "channels", Fed(IMAGE, "uint8"), ints(1))
    for dtype in ("float32", "float16", "int32", "uint8"):
        yield case("ArgMax", "of a vocabulary", Fed((16, 50257), dtype), axis=-1)
        yield case("ArgMax", "of 21 channels", Fed((1, 21, 256, 256), dtype), axis=1)
    for dtype in ("float32", "int64"):
        for axis in (1, 2):
            yield case("CumSum", f"axis {axis}", Fed(TOKENS, dtype), np.int64(axis))
    for k in (1, 50, 50257):
        yield case("TopK", f"{k} of 50257", Fed((4, 50257)), ints(k), outputs=2)
    yield case("TopK", "1000 of 200000", Fed((1, 200_000)), ints(1000), outputs=2)
    yield case(
        "TopK", "50 of 200000, rising", Fed((1, 200_000), make=lambda _: np.arange(200_000)), ints(50), outputs=2
    )
    yield case("TopK", "16 of 1000", Fed(MATRIX), ints(16), outputs=2)
    yield case("TopK", "3 of 64 channels", Fed(IMAGE), ints(3), outputs=2, axis=1)
    yield case("TopK", "50 of 50257", Fed((4, 50257), "int64", high=10**9), ints(50), outputs=2)
    for dtype in ("float32", "float16", "float64"):
        yield case("Softmax", "last", Fed(TOKENS, dtype))
        yield case("LayerNormalization", "", Fed(TOKENS, dtype), Weights((768,), dtype), Weights((768,), dtype))
    yield case(
        "LayerNormalization", "with mean and deviation", Fed(TOKENS), Weights((768,)), Weights((768,)), outputs=3
    )
    yield case("Softmax", "of 21 channels", Fed((1, 21, 256, 256)), axis=1)
    yield case("Softmax", "of 2", Fed((400_000, 2)))
    yield case("LogSoftmax", "of a vocabulary", Fed((16, 50257)))
    yield case("Hardmax", "", Fed(TOKENS))
    yield case("RMSNormalization", "", Fed(TOKENS), Weights((768,)), opset=23)
    yield case("BatchNormalization", "", Fed(IMAGE), *[Weights((64,), low=0.5, high=1)] * 4)
    yield case("InstanceNormalization", "", Fed(IMAGE), *[Weights((64,))] * 2)
    yield case("GroupNormalization", "", Fed(IMAGE), *[Weights((64,))] * 2, num_groups=8)
    yield case("LpNormalization", "", Fed(TOKENS))
    yield case("LpNormalization", "p=1", Fed(TOKENS), p=1)
    yield case("MeanVarianceNormalization", "", Fed(IMAGE))
    yield case("LRN", "", Fed((1, 96, 55, 55)), size=5)
    yield case("SoftmaxCrossEntropyLoss", "", Fed((64, 10000)), Fed((64,), "int64"))
