"""Operators on pictures, matrices and words."""

from itertools import product
from typing import Any

import numpy as np

from tests.python.check import Array
from tests.python.contrib.kit import Cases, floats, gelu, ints, node, number, sigmoid, softmax, standard, whole


def retired() -> Cases:
    x = floats(2, 3, 5, 6, scale=3)
    yield standard("Affine", x, alpha=0.3, beta=-2.0)
    yield standard("Affine", x)
    yield standard("Scale", x, scale=0.7)
    yield standard("ScaledTanh", x, alpha=1.7, beta=0.6)
    yield standard("ParametricSoftplus", x * 20, alpha=0.4, beta=1.5)
    yield standard("ImageScaler", x, scale=0.5, bias=[1.0, 2.0, 3.0])
    yield standard("ImageScaler", x, bias=[1.0, 2.0]).fails("2 values for 3 channels")
    yield standard("Crop", x, border=[1, 2, 3, 0])
    yield standard("Crop", x, border=[2, 1, 0, 0], scale=[2, 3])
    yield standard("Crop", x, border=[1, 2, 3]).fails("four widths")
    yield standard("Crop", x, border=[2, 1, 0, 0], scale=[5, 3]).fails("do not fit the picture")
    yield standard("DynamicSlice", x, ints([1, -4]), ints([99, -1]), ints([3, 2]))
    yield standard("DynamicSlice", x, ints([1, 0], np.int64), ints([2, -1], np.int64))
    yield standard("MemcpyToHost", x).gives(x)
    yield standard("MemcpyFromHost", x).gives(x)


def early_forms() -> Cases:
    x = floats(2, 3, 5, 6)
    for mode, padding in product(["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"]):
        grid = np.tanh(floats(2, 3, 4, 2)) * np.float32(1 if mode == "bicubic" else 1.3)
        yield node("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(padding == "border"))
    yield node("Trilu", x)
    yield node("Trilu", x, ints(-1, np.int64), upper=0)
    yield node("GatherND", x, ints([[1, 2], [0, 1]]))
    yield node("GatherND", x, ints([[2, 0]], np.int64)).fails("2")
    for mode in "constant", "reflect", "edge":
        yield node("Pad", x, ints([[0, 0, 1, 2, 0, 0, 2, 0]], np.int64), floats(1), mode=mode)
    yield node("Range", ints(2), ints(7))
    yield node("Range", number(3), number(-1), number(-0.5))
    yield node("ExpandDims", x, ints(-2))
    yield node("ExpandDims", x, ints(6)).fails("6")
    yield node("SampleOp", x)
    yield node("Unique", whole(0, 5, 12, dtype=np.float32), outputs=3)
    a, b = whole(-9000, 9000, 2, 3, 7, dtype=np.int16), whole(-9000, 9000, 7, 4, dtype=np.int16)
    yield node("MatMulInteger16", a, b)
    a, b = a.astype(np.uint16), b.astype(np.uint16)
    yield node("MatMulInteger16", a, b).gives(a.astype(np.uint32) @ b.astype(np.uint32))
    pads = ints([1, 0, 2, 1], np.int64)
    yield node("ConvTransposeWithDynamicPads", x, floats(3, 2, 3, 3), pads, floats(2), strides=[2, 2])
    yield node("TransposeMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.3)
    for name in "ScaledTanh", "ParametricSoftplus":
        yield node("FusedGemm", floats(3, 4), floats(4, 5), activation=name, activation_alpha=1.5, activation_beta=0.7)
    yield node("FusedGemm", floats(4), floats(4, 5), activation="Relu").fails("A must have rank 2")


def last(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def channels_last() -> Cases:
    x, weights, bias, residual = floats(2, 4, 7, 6), floats(6, 2, 3, 2), floats(6), floats(2, 6, 4, 5)
    window: dict[str, Any] = {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    [y] = standard("Conv", x, weights, bias, **window).answer()
    yield node("NhwcConv", last(x), last(weights), bias, **window).gives(last(y))
    yield node("NhwcConv", floats(3, 4), floats(3, 4)).fails("spatial axis")
    fused = node("NhwcFusedConv", last(x), weights, bias, last(residual), activation="Relu", **window)
    yield fused.gives(last(np.maximum(y + residual, 0)))
    for dtype in np.uint8, np.int8:
        codes = whole(0, 256, 2, 9, 8, 5).astype(dtype)
        yield node("NhwcMaxPool", codes, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1)
        yield node("NhwcMaxPool", codes[:, 0], kernel_shape=[2], dilations=[2])


def diffusion() -> Cases:
    x, gamma, beta, bias = floats(2, 12, 3, 5, scale=3) + 1, floats(12), floats(12), floats(12)

    def normalized(x: Array, silu: int) -> Array:
        groups = x.reshape(2, 4, -1)
        standardized = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + 0.01)
        y = standardized.reshape(x.shape) * gamma[:, None, None] + beta[:, None, None]
        return np.asarray(y * sigmoid(y) if silu else y)

    options: dict[str, Any] = {"groups": 4, "epsilon": 0.01}
    yield node("GroupNorm", last(x), gamma, beta, activation=1, **options).gives(last(normalized(x, 1)))
    yield node("GroupNorm", x, gamma, beta, activation=0, channels_last=0, **options).gives(normalized(x, 0))
    half = node("GroupNorm", last(x).astype(np.float16), gamma, beta, activation=1, **options)
    yield half.gives(last(normalized(x, 1)), dtype=np.float16).within(5e-3)
    yield node("GroupNorm", last(x), gamma, beta, activation=0, groups=5).fails("does not divide 12 channels")
    for skip in floats(2, 12, 3, 5), floats(2, 12, 1, 1):
        total = x + skip + bias[:, None, None]
        case = node("SkipGroupNorm", last(x), gamma, beta, last(skip), bias, activation=1, **options)
        yield case.gives(last(normalized(total, 1)), last(total))
    case = node("SkipGroupNorm", last(x), gamma, beta, skip.reshape(2, 12), activation=0, **options)
    yield case.gives(last(normalized(x + skip, 0)))
    yield node("SkipGroupNorm", last(x), gamma, beta, floats(2, 3, 1, 12), activation=0, **options).fails(
        "does not fit"
    )

    rows, skip, weights = floats(2, 5, 12), floats(2, 5, 12), floats(12, 12)
    yield node("BiasAdd", rows, bias, skip).gives(rows + bias + skip)
    yield node("BiasAdd", rows, bias[:5], skip).fails("the bias must have the shape [12]")
    yield node("BiasSplitGelu", rows, bias).gives((rows + bias)[..., :6] * gelu((rows + bias)[..., 6:]))
    yield node("BiasSplitGelu", rows[..., :5], bias[:5]).fails("cannot be halved")
    yield node("GemmFastGelu", rows, weights, bias).gives(*node("FastGelu", rows @ weights, bias).answer())
    for inner, mask in (1, floats(2, 1, 12)), (0, floats(1, 5, 12)):
        yield node("BiasSoftmax", rows, mask, axis=2, is_inner_broadcast=inner).gives(softmax(rows + mask))
    yield node("BiasSoftmax", rows, floats(7), axis=2, is_inner_broadcast=0).fails("does not fit")


def matrices() -> Cases:
    for dtype in np.float32, np.float64:
        # Its large elements lie off the diagonal, so that rows must be swapped.
        yield node("Inverse", (floats(2, 3, 6, 6) + 6 * np.roll(np.eye(6), 2, 0)).astype(dtype))
        for metric in "euclidean", "sqeuclidean":
            yield node("CDist", floats(5, 7).astype(dtype), floats(37, 7).astype(dtype), metric=metric)
    yield node("Inverse", (floats(3, 3) + 4 * np.eye(3)).astype(np.float16)).within(2e-3)
    yield node("Inverse", floats(2, 3)).fails("square")
    yield node("CDist", floats(5, 7), floats(3, 6)).fails("B must have the shape [3,7]")
    yield node("CDist", floats(5, 7), floats(3, 7), metric="cosine").fails("cosine")


def regions() -> Cases:
    x = floats(2, 3, 6, 7)
    boxes = np.array([[0, 0, 1, 1], [0.1, 0.25, 0.8, 0.65], [0.93, 0.7, 0.2, 0.1], [-0.3, 0.4, 0.7, 1.4]], np.float32)
    for mode, size in product(["bilinear", "nearest"], [[4, 5], [1, 3]]):
        yield node("CropAndResize", x, boxes, ints([0, 1, 1, 0]), ints(size), mode=mode, extrapolation_value=7.0)
    yield node("CropAndResize", x, boxes, ints([0, 1, 2, 0]), ints([2, 2])).fails("batch_indices holds 2")
    yield node("CropAndResize", x, boxes, ints([0, 1, 1, 0]), ints([0, 2])).fails("crop_size")

    for mask in whole(0, 5, 1, 1, 6, 7), whole(0, 5, 2, 2, 6, 7):
        yield node("MaxpoolWithMask", x, mask, kernel_shape=[2, 3], strides=[1, 2], pads=[0, 1, 1, 1])
    yield node("MaxpoolWithMask", x[:, :, 0], ints([[[0, 1, 1, 1, 0, 1, 1]]]), kernel_shape=[3])
    yield node("MaxpoolWithMask", x, mask[:, :, 1:], kernel_shape=[2, 2]).fails("does not fit")

    words = ints([[1, 2, 3, 4, 5], [4, 0, 0, 0, 0], [0, 0, 0, 0, 0], [2, 5, 1, 3, 0]])
    layer = floats(6, 1, 3, 4, scale=0.3), floats(6), floats(6, 4)
    # onnxruntime leaves the result of an empty word unwritten.
    [embedded] = node("WordConvEmbedding", words, *layer).answer()
    embedded[2] = 0
    yield node("WordConvEmbedding", words, *layer, embedding_size=6, conv_window_size=3).gives(embedded)
    yield node("WordConvEmbedding", words, *layer, conv_window_size=2).fails("W must have the shape [6,1,2,4]")


GROUPS = [retired, early_forms, channels_last, diffusion, matrices, regions]
