"""Operators with quantized data or weights."""

from itertools import product
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

from tests.python.check import Array
from tests.python.contrib.kit import (
    Cases,
    floats,
    gelu,
    hiding,
    ints,
    merge_heads,
    node,
    number,
    sigmoid,
    softmax,
    split_heads,
    whole,
)


def scales(*shape: int, near: float = 0.01) -> Array:
    return np.asarray(near * (1 + abs(floats(*shape, scale=0.2))), np.float32)


def some_bytes(*shape: int) -> Array:
    return whole(0, 256, *shape, dtype=np.uint8)


def transformer() -> Cases:
    x, bias, past = some_bytes(2, 5, 16), floats(48), floats(2, 2, 2, 3, 8)
    # Seven bits, lest the 16-bit sums of onnxruntime's AVX2 kernels saturate.
    for (dtype, zero), shape in product([(np.int8, 0), (np.uint8, 60)], [(), (48,)]):
        layer = x, (whole(-60, 60, 16, 48) + zero).astype(dtype), bias, scales(), scales(*shape)
        zeros = ints(120, np.uint8), np.full(shape, zero, dtype)
        yield node("QAttention", *layer, ints([5, 3]), *zeros, num_heads=2, mask_filter_value=-3.0)
    mask = ints([[1] * 8, [0, 0] + [1] * 6])
    yield node("QAttention", *layer, mask, *zeros, past, num_heads=2, unidirectional=1, scale=0.2, outputs=2)
    yield node("QAttention", *layer[:4], scales(7), num_heads=2).fails("weight_scale must have the shape [48]")
    yield node("QAttention", *layer, num_heads=3).fails("3 heads")

    ids, segments, mask = ints([[1, 6, 2], [0, 3, 3]]), ints([[0, 1, 1], [0, 0, 1]]), ints([[1, 1, 1], [1, 0, 0]])
    for dtype, segmented in product([np.uint8, np.int8], [True, False]):
        tables = [some_bytes(*shape).view(dtype) for shape in [(7, 8), (5, 8), (2, 8), (8,), (8,)]]
        parts: list[list[Any]] = [tables, [scales() for _ in tables], [whole(0, 99, dtype=dtype) for _ in tables]]
        for part in parts:
            part[2] = part[2] if segmented else None
        inputs = ids, segments if segmented else None, *parts[0], mask if segmented else None, *parts[1], *parts[2]
        yield node("QEmbedLayerNormalization", *inputs, epsilon=0.01, outputs=2)


def four_bits() -> Cases:
    # The blocks of the last two run across rows.
    for kind, (rows, columns, depth, block) in product(
        [0, 1], [(1, 70, 128, 64), (13, 37, 96, 16), (3, 5, 24, 16), (3, 5, 7, 16)]
    ):
        weights = some_bytes((columns * depth + 1) // 2), scales(-(-columns * depth // block), near=0.3)
        sizes: dict[str, Any] = {"N": columns, "K": depth, "block_size": block, "quant_type": kind}
        yield node("MatMulBnb4", floats(2, rows, depth), *weights, **sizes).within(1e-5)
        [matrix] = node("MatMulBnb4", np.eye(depth, dtype=np.float32), *weights, **sizes).answer()
        x = floats(rows, columns)
        yield node("MatMulBnb4", x, *weights, transB=0, **sizes).gives(x @ matrix.T)
    x = floats(3, 7).astype(np.float16)
    half = node("MatMulBnb4", x, weights[0], weights[1].astype(np.float16), **sizes)
    yield half.gives(x @ matrix, dtype=np.float16).within(3e-3)
    yield node("MatMulBnb4", floats(3, 7), weights[0][1:], weights[1], **sizes).fails("need 18 elements")
    yield node("MatMulBnb4", floats(3, 7), *weights, **sizes | {"quant_type": 2}).fails("quant_type")

    # onnxruntime runs MatMulFpQ4 only on AVX-512.
    x = floats(3, 150)
    for kind, block in (0, 32), (1, 32), (2, 64), (4, 128):
        shape = (5, -(-150 // block), 1)
        factors, codes = scales(*shape), whole(0, 16, *shape[:2], block // 32, 2, 16, dtype=np.uint8)
        zeros = whole(0, 16, *shape, dtype=np.uint8) if kind == 1 else np.full(shape, 8, np.uint8)
        pairs = (codes[..., 0, :] | codes[..., 1, :] << 4).reshape(*shape[:2], -1)
        blob = np.concatenate([factors.view(np.uint8), zeros[..., : int(kind == 1)], pairs], -1).ravel()
        matrix = ((codes.reshape(*shape[:2], block) - zeros.astype(float)) * factors).reshape(5, -1)[:, :150]
        yield node("MatMulFpQ4", x, blob, ints([150, 5], np.int64), blk_quant_type=kind).gives(x @ matrix.T)
    yield node("MatMulFpQ4", x, blob, ints([150, 5], np.int64)).fails("takes 525")


def published() -> Cases:
    """In the forms that published models have them."""
    table = some_bytes(6, 16), ints([[3, 0, 5]], np.int64), floats(6, 2)
    yield node("GatherBlockQuantized", *table, bits=4, block_size=16, gather_axis=0, quantize_axis=1)
    layer = some_bytes(2, 5, 8), whole(-60, 60, 8, 24, dtype=np.int8), floats(24), number(0.01), number(0.01)
    yield node("QAttention", *layer, None, ints(128, np.uint8), ints(0, np.int8), num_heads=2)
    yield node("MatMulBnb4", floats(3, 32), some_bytes(64), abs(floats(8)), K=32, N=4, block_size=16, quant_type=1)


def fused_layers() -> Cases:
    x, skip, norm = floats(2, 3, 64), floats(2, 3, 64), floats(64)
    layers = [(some_bytes(n, 2, 16), scales(n, 2, near=0.03), floats(n)) for n in (12, 4, 4)]
    total = x + skip
    normalized = total / np.sqrt((total * total).mean(-1, keepdims=True) + np.float32(0.1)) * norm

    def projected(data: Array) -> list[Array]:
        return [
            node("MatMulNBits", data, codes, factors, None, None, bias, K=64, N=len(bias), block_size=32).answer()[0]
            for codes, factors, bias in layers
        ]

    sizes: dict[str, Any] = {"K": 64, "block_size": 32, "epsilon": 0.1}
    case = node("MatMulNBitsQkv", x, skip, norm, *layers[0], *layers[1], *layers[2], Nq=12, Nkv=4, **sizes)
    yield case.gives(*projected(normalized), total)
    for first, data in ((x, skip, norm), normalized), ((x, None, None), x):
        _, gate, up = projected(data)
        case = node("MatMulNBitsMlp", *first, *layers[1], *layers[2], N=4, activation="silu", **sizes)
        yield case.gives(gate * sigmoid(gate) * up)
    yield node("MatMulNBitsMlp", *first, *layers[0], *layers[2], N=4, activation="silu", **sizes).fails("N=4")

    yield node("SwiGLU", x, skip).gives(x * sigmoid(x) * skip)
    gate, up = np.minimum(x, 1), skip.clip(-1, 1)
    case = node("SwiGLU", np.concatenate([x, skip], -1), limit=1.0, activation_alpha=1.7, activation_beta=1.0)
    yield case.gives(gate * sigmoid(1.7 * gate) * (up + 1))
    yield node("SwiGLU", floats(3)).fails("two halves")


def small_floats() -> Cases:
    float8, float4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
    x, bias = floats(2, 3, 48).astype(np.float16), floats(20).astype(np.float16)
    codes, factors = whole(0, 16, 20, 48, dtype=np.uint8), scales(20, 3, near=2).astype(float8)
    matrix = codes.view(float4).astype(float) * np.repeat(factors.astype(float), 16, 1) * 0.05
    inputs = x, codes[:, ::2] | codes[:, 1::2] << 4, factors.view(np.uint8), number(0.05)
    name = "MatMulBlockQuantizedFp4Weight"
    yield node(name, *inputs, number(3), bias).gives(x @ matrix.T + bias, dtype=np.float16).within(2e-3)
    yield node(name, *inputs, block_size=32).fails("weight_scale must have the shape [20,2]")

    codes, factors = floats(20, 48, scale=9).astype(float8), scales(20, 2)
    matrix = codes.astype(float) * np.repeat(factors, 32, 1)[:, :48]
    for scale, data in (None, x), (number(0.25), (x * 4).astype(float8).astype(float) / 4):
        case = node("MatMulBlockQuantizedFp8Weight", x, codes, factors, scale, bias, block_size=32)
        yield case.gives(data @ matrix.T + bias, dtype=np.float16).within(2e-3)


def packed_tables() -> Cases:
    indices = ints([[2, 0], [-1, 3]], np.int64)
    row_bytes = {0: 1024, 1: 512, 2: 144, 6: 176, 8: 272, 13: 176, 14: 210, 16: 66, 17: 74, 18: 98, 20: 144}
    for kind, size in (row_bytes | {22: 82, 23: 136, 30: 512, 42: 72}).items():
        # Without this bit, each float among the bytes is below 2.
        table = some_bytes(3, size) & 0xBF
        yield node("GatherPacked", table, indices, packed_type=kind, K=256, output_dtype=TensorProto.FLOAT)
    yield node("GatherPacked", table, indices, packed_type=3, K=256).fails("packed_type=3")
    yield node("GatherPacked", table, indices, packed_type=2, K=256).fails("data must have the shape [3,144]")


def ordered() -> Cases:
    """Scales that are powers of two keep the sums exact, so that they round as those of numpy do."""

    def codes(*shape: int) -> Array:
        return whole(-100, 100, *shape, dtype=np.int8)

    def quantized(x: Array, scale: Array) -> Array:
        return np.asarray(np.rint(x / scale).clip(-128, 127), np.int8)

    def rounded(x: Array, scale: Array) -> Array:
        return np.asarray(quantized(x, scale) * scale)

    def by_columns(weights: Array) -> Array:
        return np.ascontiguousarray(weights.T).reshape(weights.shape)

    x, step, fine, coarse = codes(2, 5, 16), number(2**-5), number(2**-7), number(2**-2)
    data = x * step
    yield node("QOrderedGelu", x, step, step, order_X=1, order_Y=1).gives(quantized(gelu(data), step))
    gamma, beta = floats(16), floats(16)
    normalized = (data - data.mean(-1, keepdims=True)) / np.sqrt(data.var(-1, keepdims=True) + 1e-5) * gamma + beta
    yield node("QOrderedLayerNormalization", x, step, gamma, beta, step).gives(quantized(normalized, step))

    weights, residual = codes(16, 24), codes(2, 5, 24)
    factors, bias = (2.0 ** whole(-9, -6, 24)).astype(np.float32), rounded(floats(24), step)
    inputs = x, step, by_columns(weights), factors, coarse, bias, residual, step
    product_sum = data @ (weights * factors) + bias + residual * step
    yield node("QOrderedMatMul", *inputs, order_A=1, order_B=0, order_Y=1).gives(quantized(product_sum, coarse))
    yield node("QOrderedMatMul", *inputs, order_A=2, order_B=3, order_Y=2).fails("order_A is 2")

    matrices, biases = [codes(16, 16) for _ in range(3)], [rounded(floats(16), step) for _ in range(3)]
    tiny, mask = number(2**-9), ints([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    query, key, value = (
        split_heads(rounded(data @ (matrix * tiny) + bias, step), 4)
        for matrix, bias in zip(matrices, biases, strict=True)
    )
    scores = rounded(query @ key.swapaxes(-1, -2), coarse) / 2 + hiding(mask[:, None, None])
    result = quantized(merge_heads(rounded(softmax(scores), fine) @ value), step)
    layer = x, *[step] * 4, *map(by_columns, matrices), *[tiny] * 3, *biases, coarse, fine, step, mask
    yield node("QOrderedAttention", *layer, num_heads=4, order_input=1, order_weight=0, order_output=1).gives(result)


GROUPS = [transformer, four_bits, published, fused_layers, small_floats, packed_tables, ordered]
