"""Kinds of attention, and of positions. Most have no kernel for the CPU in onnxruntime, so numpy gives the answers."""

from itertools import pairwise
from typing import Any

import numpy as np

from tests.python.check import Array
from tests.python.contrib.kit import (
    Cases,
    attend,
    floats,
    hiding,
    ints,
    merge_heads,
    node,
    rotate,
    sigmoid,
    softmax,
    split_heads,
    whole,
)

HEADS, SIZE = 4, 8
HIDDEN = HEADS * SIZE


def thirds(projected: Array) -> list[Array]:
    return [split_heads(part, HEADS) for part in np.split(projected, 3, -1)]


def projected_options() -> Cases:
    x, weights, bias = floats(2, 3, 12), floats(12, 3 * HIDDEN, scale=0.3), floats(3 * HIDDEN)
    past, buffer = floats(2, 2, HEADS, 4, SIZE), floats(2, 2, HEADS, 9, SIZE)
    buffer[..., :4, :] = past
    causal = np.tri(3, 7, 4, dtype=bool)
    for pairs in 0, 2, 4:
        query, key, value = thirds(x @ weights + bias)
        angles = np.arange(4, 7)[:, None] / 10000 ** (np.arange(pairs) / max(pairs, 1))
        query, key = (rotate(part, np.cos(angles), np.sin(angles)) for part in (query, key))
        present = np.concatenate([past, np.stack([key, value])], 3)
        result = attend(query, present[0], present[1], hiding(causal))
        options: dict[str, Any] = {"num_heads": HEADS, "unidirectional": 1, "do_rotary": int(pairs > 0)}
        options["rotary_embedding_dim"] = 2 * pairs % SIZE
        yield node("Attention", x, weights, bias, None, past, **options).gives(result, present)
        shared = node(
            "Attention", x, weights, bias, None, buffer, None, ints([4]), past_present_share_buffer=1, **options
        )
        yield shared.gives(result, np.concatenate([present, buffer[..., 7:, :]], 3))
    full = node("Attention", x, weights, bias, None, buffer, None, ints([7]), past_present_share_buffer=1, **options)
    yield full.fails("leaves no room")
    yield node("Attention", x, weights, num_heads=HEADS, do_rotary=1, rotary_embedding_dim=10).fails("rotated in pairs")

    mask = whole(0, 2, 2, 1, 9, 9) | np.eye(9, dtype=np.int32)
    cut = node("Attention", x, weights, bias, mask[:, 0, 4:7, :7], past, num_heads=HEADS, outputs=2)
    yield node("Attention", x, weights, bias, mask, past, num_heads=HEADS).gives(*cut.answer())


def positions() -> Cases:
    places, tables = whole(0, 12, 3, 2, 5, dtype=np.int64), (floats(12, 6), floats(12, 6))
    for layout in 0, 1:
        options: dict[str, Any] = {"mrope_section": [3, 2, 1], "mrope_layout": layout, "interleaved": layout}
        yield node("MRotaryEmbedding", floats(2, 5, 24), places, *tables, num_heads=2, scale=0.7, **options)
        yield node(
            "MRotaryEmbedding", floats(2, 3, 5, 16), places, *tables, num_heads=3, rotary_embedding_dim=12, **options
        )
    yield node("MRotaryEmbedding", floats(2, 5, 24), places, *tables, mrope_section=[1, 1, 1]).fails("add up to the 6")
    yield node("MRotaryEmbedding", floats(2, 5, 24), places - 12, *tables, **options).fails("index")

    table, length = floats(8, 3), ints(30, np.int64)
    stored, ahead = np.ascontiguousarray(table.T).reshape(8, 3), np.arange(30) - np.arange(30)[:, None]
    # The distances at which the buckets start, from exact + log(distance / exact) / log(20 / exact) * exact.
    for both, buckets in (
        (0, np.searchsorted([1, 2, 3, 4, 6, 9, 14], -ahead, "right")),
        (1, np.searchsorted([1, 2, 7], abs(ahead), "right") + 4 * (ahead > 0)),
    ):
        case = node("RelativePositionBias", stored, length, length, max_distance=20, is_bidirectional=both)
        yield case.gives(table[buckets].transpose(2, 0, 1)[None])
    yield node("RelativePositionBias", stored, length, length, max_distance=2).fails("max_distance=2")

    x, bias, scores = floats(2, 5, HIDDEN), floats(HIDDEN), floats(1, HEADS, 5, 5)
    weights, gate_bias, factors = floats(SIZE, 6, scale=0.3), floats(6), floats(1, HEADS, 1, 1)
    x[1, 3:] = 0
    u, r = np.split(
        sigmoid((split_heads(x + bias, HEADS) @ weights + gate_bias).reshape(2, HEADS, 5, 2, 3).sum(-1)), 2, -1
    )
    for query, offsets in (x, None), (x.reshape(10, HIDDEN)[:8], ints(np.arange(10).reshape(2, 5))):
        case = node(
            "GatedRelativePositionBias", query, bias, scores, weights, gate_bias, factors, offsets, num_heads=HEADS
        )
        yield case.gives((u * (r * factors - 1) + 2) * scores)


def packed() -> Cases:
    padded, lengths = floats(4, 4, 12), ints([1, 0, 2, 4])
    kept = np.arange(4) < lengths[:, None]
    offsets, starts = ints(np.argsort(~kept.ravel(), kind="stable").reshape(4, 4)), ints([0, 1, 1, 3, 7])
    tokens = padded[kept]
    yield node("RemovePadding", padded, lengths).gives(tokens, offsets, starts, ints([4]))
    yield node("RemovePadding", padded, lengths + 1, outputs=4).fails("holds 5, but the length is 4")
    yield node("RestorePadding", tokens, offsets).gives(padded * kept[..., None])
    yield node("RestorePadding", tokens, offsets - 1).fails("index")

    weights, bias, scores = floats(12, 3 * HIDDEN, scale=0.3), floats(3 * HIDDEN), floats(4, HEADS, 4, 4)
    results = []
    for own, (begin, end) in zip(scores, pairwise(starts), strict=True):
        if length := end - begin:
            query, key, value = thirds(tokens[begin:end] @ weights + bias)
            results.append(attend(query, key, value, own[:, :length, :length], 0.3))
    result, rest = np.concatenate(results), (bias, offsets, starts, scores)
    yield node("PackedAttention", tokens, weights, *rest, num_heads=HEADS, scale=0.3).gives(result)
    yield node("PackedAttention", tokens, weights, bias, offsets, starts[1:], num_heads=HEADS).fails("a batch of 4")
    parts = np.split(tokens @ weights, 3, -1)
    for operands in parts, [np.stack([part.reshape(7, HEADS, SIZE) for part in parts], 2), None, None]:
        yield node("PackedMultiHeadAttention", *operands, *rest, num_heads=HEADS, scale=0.3).gives(result)


def sparse() -> Cases:
    """onnxruntime's SparseAttention needs one buffer for the past and the present."""
    layouts = np.array([[[1, 0, 0], [0, 1, 0], [1, 0, 1]], [[1, 0, 0], [1, 1, 0], [0, 1, 1]]], bool)
    lists = ints([[0, 1, 2, 4], [0, 1, 3, 5]]), ints([[0, 1, 0, 2, -1], [0, 0, 1, 1, 2]])
    tables, past = (floats(12, 4), floats(12, 4)), floats(2, 2, 2, 12, SIZE)
    options: dict[str, Any] = {"num_heads": HEADS, "kv_num_heads": 2, "sparse_block_size": 4, "do_rotary": 1}
    for fresh, totals in (10, [10, 10]), (1, [11, 6]):
        operands = floats(2, fresh, HIDDEN), floats(2, fresh, 2 * SIZE), floats(2, fresh, 2 * SIZE)
        present, results = np.zeros_like(past), []
        for sequence, total in enumerate(totals):
            own = np.arange(total - fresh, total)
            query, key, value = (split_heads(x[sequence], x.shape[-1] // SIZE) for x in operands)
            query, key = (rotate(x, tables[0][own], tables[1][own]) for x in (query, key))
            cache = np.concatenate([past[:, sequence, :, : total - fresh], np.stack([key, value])], 2)
            present[:, sequence, :, :total] = cache
            seen = np.tile(layouts, (2, 1, 1))[:, own // 4][..., np.arange(total) // 4] & (
                np.arange(total) <= own[:, None]
            )
            results.append(attend(query, cache[0], cache[1], hiding(seen)))
        rest = *past, *lists, ints(max(totals)), ints(totals), *tables
        yield node("SparseAttention", *operands, *rest, **options).gives(np.stack(results), *present)
        yield node("SparseAttention", np.concatenate(operands, -1), None, None, *rest, **options).gives(
            np.stack(results)
        )
    damaged = *past, lists[0], lists[1] + 1, ints(11), ints(totals), *tables
    yield node("SparseAttention", *operands, *damaged, **options).fails("block_col_indices holds 3")


def longformer() -> Cases:
    x, weights, biases = floats(2, 8, HIDDEN), floats(2, HIDDEN, 3 * HIDDEN, scale=0.2), floats(2, 3 * HIDDEN)
    mask, chosen = np.zeros((2, 8), np.float32), np.zeros((2, 8), np.int32)
    mask[1, 6:], chosen[:, 0], chosen[0, 5] = -10000, 1, 1
    seen = (abs(np.arange(8) - np.arange(8)[:, None]) <= 2) | (chosen[:, None, None] == 1)
    results = []
    for which, window in enumerate([hiding(seen), np.zeros(1)]):
        query, key, value = thirds(x @ weights[which] + biases[which])
        results.append(attend(query, key, value, mask[:, None, None] + window))
    result = np.where(chosen[..., None], results[1], results[0]) * (mask[..., None] == 0)
    stacked = np.ascontiguousarray(weights.reshape(2, HIDDEN, 3, HIDDEN).swapaxes(1, 2))
    regrouped = np.concatenate([biases[0], biases[1, HIDDEN:]]), biases[1, :HIDDEN]
    for matrices, vectors in (weights, biases), (stacked, regrouped):
        inputs = x, matrices[0], vectors[0], mask, matrices[1], vectors[1], chosen
        yield node("LongformerAttention", *inputs, num_heads=HEADS, window=2).gives(result)


def paged() -> Cases:
    starts, pasts, pages = ints([0, 3, 3, 4]), ints([2, 0, 6]), ints([[4, 1], [-1, -1], [0, 3]])
    operands = floats(4, HIDDEN), floats(4, 2 * SIZE), floats(4, 2 * SIZE)
    caches, tables, sinks, norm = floats(2, 5, 4, 2, SIZE), (floats(8, 2), floats(8, 2)), floats(HEADS), floats(SIZE)
    own, slots = np.array([2, 3, 4, 6]), ints([18, 19, 4, 14])
    held = [np.array([16, 17, 18, 19, 4]), np.array([0, 1, 2, 3, 12, 13, 14])]
    for plain in True, False:
        query, key, value = (split_heads(x, x.shape[-1] // SIZE) for x in operands)
        if not plain:
            query, key = (x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * norm for x in (query, key))
            query, key = (rotate(x, tables[0][own], tables[1][own]) for x in (query, key))
        present = caches.reshape(2, 20, 2, SIZE).copy()
        present[:, slots] = np.stack([key, value]).swapaxes(1, 2)
        results = []
        for tokens, rows in zip([slice(0, 3), slice(3, 4)], held, strict=True):
            keys, values = np.repeat(present[:, rows].swapaxes(1, 2), 2, 1)
            behind = own[tokens, None] - np.arange(len(rows))
            scores = query[:, tokens] @ keys.swapaxes(-1, -2) / np.sqrt(SIZE)
            scores = (scores if plain else 2 * np.tanh(scores / 2)) + hiding((behind >= 0) & (plain | (behind < 3)))
            sink = np.broadcast_to(-np.inf if plain else sinks[:, None, None], (*scores.shape[:2], 1))
            results.append(merge_heads(softmax(np.concatenate([scores, sink], -1))[..., :-1] @ values))
        more = () if plain else (*tables, slots, sinks, norm, norm)
        options: dict[str, Any] = {} if plain else {"do_rotary": 1, "softcap": 2.0, "local_window_size": 3}
        given = operands if plain else (np.concatenate(operands, -1), None, None)
        case = node(
            "PagedAttention", *given, *caches, starts, pasts, pages, *more, num_heads=HEADS, kv_num_heads=2, **options
        )
        yield case.gives(np.concatenate(results), *present.reshape(caches.shape))
    for paging, error in ((starts, pasts, pages + 1), "holds 5"), ((starts, pasts + 2, pages), "do not fit 2 pages"):
        yield node("PagedAttention", *operands, *caches, *paging, num_heads=HEADS, kv_num_heads=2).fails(error)


GROUPS = [projected_options, positions, packed, sparse, longformer, paged]
