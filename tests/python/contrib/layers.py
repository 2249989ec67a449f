"""Gates, routers and layers with a state."""

from itertools import product
from typing import Any

import numpy as np

from tests.python.check import Array
from tests.python.contrib.kit import Cases, floats, ints, node, number, sigmoid, whole

RULES = {"linear": (0, 0), "gated": (1, 0), "delta": (0, 1), "gated_delta": (1, 1)}  # Whether it has a decay, a beta.


def gates() -> Cases:
    x, y, gate, weights = floats(2, 3, 8), floats(2, 3, 8), floats(2, 3, 4), floats(4, 1)
    yield node("GatedAdd", x, y, gate[..., :1])
    yield node("GatedAdd", x, y, gate, weights).gives(x + y * sigmoid(gate @ weights))
    yield node("GatedAdd", x, y, gate).fails("gate must have the shape [2,3,1]")
    for activation in "silu", "sigmoid":
        yield node("GatedRMSNorm", x, floats(4), y, activation=activation, epsilon=0.1)
    yield node("GatedRMSNorm", *(a.astype(np.float16) for a in (x * 200, floats(4), y))).within(2e-3)
    yield node("GatedRMSNorm", x, floats(3), y).fails("does not divide")
    yield node("LinearAttentionGate", x * 9, floats(8), floats(8), y, outputs=2)
    yield node("LinearAttentionGate", x.astype(np.float16), floats(8), floats(8)).within(2e-3)
    yield node("LinearAttentionGate", x, floats(8), floats(8), outputs=2).fails("needs the input b")
    yield node("ScaledSiLU", x, alpha=0.3)
    yield node("ScaledSiLU", x, number(1.7), alpha=0.3)
    engram = floats(2, 3, 4, 8), floats(2, 3, 4, 8), x, floats(4, 8), floats(4, 8)
    yield node("EngramGate", *engram)
    yield node("EngramGate", *engram, floats(4, 8), epsilon=0.1, outputs=2)


def streams() -> Cases:
    apart = floats(2, 3, 4, 8)
    for x, count in (apart, 0), (apart.reshape(2, 3, 32), 4):
        for scale in None, floats(8), floats(32), floats(4, 8):
            yield node("BranchwiseRMSNorm", x, scale, num_branches=count, epsilon=0.1)
        for mix in floats(2, 3, 4), floats(2, 3, 4, 1), floats(*x.shape):
            yield node("HyperConnectionPreMix", x, mix, num_branches=count, reduction_scale=0.25)
        for mix, matrix in (floats(2, 3, 4), None), (floats(2, 3, 4, 8), floats(2, 3, 4, 4)):
            yield node("HyperConnectionPostMix", x, floats(2, 3, 8), mix, matrix, num_branches=count)
    yield node("HyperConnectionPreMix", apart, floats(2, 3, 5)).fails("does not fit the streams")
    yield node("BranchwiseRMSNorm", apart, num_branches=3).fails("num_branches=3")


def routers() -> Cases:
    logits, bias = floats(2, 5, 12), floats(12, scale=0.2)
    yield node("MoEGroupRouter", logits, bias, top_k=3)
    yield node("MoEGroupRouter", logits, bias, top_k=3, n_group=4, topk_group=2, router_sentinel=-50.0)
    yield node("MoEGroupRouter", logits, bias, top_k=2, n_group=6, group_topk=5)
    yield node("MoEGroupRouter", logits[0], bias, top_k=2, outputs=[False, True, True])
    yield node("MoEGroupRouter", floats(3, 256), bias, floats(12, 256, scale=0.1), top_k=2, outputs=[False, True, True])
    yield node("MoEGroupRouter", logits, bias, top_k=2, n_group=5).fails("12 experts do not fit")


def unit(x: Array) -> Array:
    return np.asarray(x / np.linalg.norm(x, axis=-1, keepdims=True))


def windowed(states: list[Array], size: int) -> Array:
    return np.stack(([np.zeros_like(states[0])] * size + states)[-size:])


def linear_attention() -> Cases:
    for (rule, (decays, corrects)), (query_heads, key_heads, heads) in zip(
        RULES.items(), [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 2, 6)], strict=True
    ):
        tokens = (
            floats(2, 5, query_heads * 4),
            unit(floats(2, 5, key_heads, 4)).reshape(2, 5, -1),
            floats(2, 5, heads * 3),
        )
        rates = -abs(floats(2, 5, heads)) if decays else None, sigmoid(floats(2, 5, heads)) if corrects else None
        state = floats(2, heads, 4, 3)
        options: dict[str, Any] = {"q_num_heads": query_heads, "kv_num_heads": heads, "update_rule": rule, "outputs": 2}
        yield node("LinearAttention", *tokens, state, *rates, **options)
    halves = [x if x is None else x.astype(np.float16) for x in (*tokens, state, *rates)]
    whole_answer = node("LinearAttention", *tokens, state, *rates, **options).answer()
    yield node("LinearAttention", *halves, **options).gives(*whole_answer, dtype=np.float16).within(5e-3)
    # onnxruntime's kernels for the CPU have no window, so it runs each beginning of the tokens.
    steps = [
        node(
            "LinearAttention",
            *(x if x is None or x is state else x[:, :n] for x in (*tokens, state, *rates)),
            **options,
        ).answer()
        for n in range(1, 6)
    ]
    for size in 2, 7:
        case = node("LinearAttention", *tokens, windowed([state], size), *rates, state_window=size, **options)
        yield case.gives(steps[-1][0], windowed([step[1] for step in steps], size))
    yield node("LinearAttention", *tokens, q_num_heads=4, kv_num_heads=6).fails("multiple of the other")


def causal_convolutions() -> Cases:
    name, x, layer = "CausalConvWithState", floats(2, 6, 5), (floats(6, 1, 3), floats(6))
    yield node(name, x, layer[0], outputs=2)
    yield node(name, x, *layer, floats(2, 6, 4), activation="silu", dilation=2, ndim=1, outputs=2)
    yield node(name, floats(2, 5, 2, 3), *layer, floats(2, 2, 2, 3), channels_last=1, outputs=2)
    yield node(name, x, *layer, ndim=2, outputs=2).fails("ndim=2")
    state = floats(2, 6, 2)
    steps = [node(name, x[..., :n], *layer, state, outputs=2).answer() for n in range(1, 6)]
    for size in 2, 7:
        case = node(name, x, *layer, windowed([state], size), state_window=size)
        yield case.gives(steps[-1][0], windowed([step[1] for step in steps], size))

    name, x, starts = "VarlenCausalConvWithState", floats(9, 6), ints([0, 1, 6, 9])
    yield node(name, x, layer[0], starts, None, floats(3, 6, 4), dilation=2, outputs=2)
    ragged = layer[1], floats(3, 6, 2), ints([2, 9, 1])
    yield node(name, x, layer[0], starts, *ragged, activation="silu", state_update_capacity=3, outputs=3)
    yield node(name, x, layer[0], ints([0, 6, 1, 9]), *ragged[:2], outputs=2).fails("must ascend from 0 to the 9")


def delta_nets() -> Cases:
    name, state = "GatedDeltaNet", floats(2, 4, 5, 19)
    query, key, value = floats(2, 3, 2, 19), unit(floats(2, 3, 2, 19)), floats(2, 3, 4, 5)
    for rule, (decays, corrects) in RULES.items():
        rates = -abs(floats(2, 3, 4)) if decays else None, sigmoid(floats(2, 3, 4)) if corrects else None
        yield node(name, query, key, value, None, *rates, state if decays else None, update_rule=rule, outputs=2)
    flat = [x.reshape(6, *x.shape[2:]) for x in (query, key * 3, value)]
    options: dict[str, Any] = {"qk_l2_norm": 1, "beta_activation": "sigmoid", "scale": 0.4, "outputs": 3}
    for gate, (shape, bias) in product(["softplus", "kda"], [((4,), (4,)), ((4, 19), (4,)), ((4, 19), (76,))]):
        rest = floats(6, *shape), floats(6, 4), state, floats(4, scale=0.3), floats(*bias)
        captures = ints([1, 5]), ints([int(gate == "kda" or len(shape) == 1)])
        yield node(
            name, *flat, ints([0, 2, 6]), *rest, *captures, gate_activation=gate, state_update_capacity=3, **options
        )
    packed = np.concatenate([x.reshape(6, -1) for x in flat], -1)
    yield node(name, packed, None, None, None, *rest, gate_activation="qwen", **options)
    yield node(name, packed.astype(np.float16), None, None, None, *rest, gate_activation="qwen", **options).within(3e-3)
    yield node(name, packed[:, 1:], None, None, None, *rest, gate_activation="qwen").fails("does not fit initial_state")
    yield node(name, *flat, ints([0, 2, 7]), *rest[:3]).fails("must ascend from 0 to the 6")


def hashes() -> Cases:
    for dtype, resets in product(["int32", "int64"], [0, 1]):
        most = np.iinfo(dtype).max
        tables = whole(most // 2, most, 3, dtype=dtype), ints([101, 103, 107, 109], dtype)
        ids, past, segments = whole(0, 6, 2, 7, dtype=dtype), whole(0, 6, 2, 2, dtype=dtype), whole(0, 4, 2, 7) // 3
        offsets, end = ints([0, 101, 204, 311], dtype), ints(2, dtype)
        options: dict[str, Any] = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 9, "reset_on_eos": resets}
        for rest in (), (past, offsets, end), (None, None, end, segments), (past, None, None, segments):
            yield node("NGramHashMapping", ids, *tables, *rest, outputs=2, **options)
            flat = [x.ravel() if x is segments else x for x in rest]
            yield node("VarlenNGramHashMapping", ids.ravel(), *tables, ints([0, 1, 14]), *flat, outputs=2, **options)
        ragged = ints([0, 1, 14]), past, offsets, end, segments.ravel(), whole(0, 2, 2, 2), ints([3, 2])
        yield node(
            "VarlenNGramHashMapping", ids.ravel(), *tables, *ragged, state_update_capacity=3, outputs=4, **options
        )
    yield node("NGramHashMapping", ids, tables[0], tables[1] - 101, **options).fails("must be positive")
    yield node("NGramHashMapping", ids, tables[0][:2], tables[1], **options).fails("2 multipliers")


def attention_lstm() -> Cases:
    for direction, count, width in ("forward", 1, 0), ("reverse", 1, 4), ("bidirectional", 2, 4):

        def own(*shape: int, count: int = count) -> Array:
            return floats(count, *shape, scale=0.5)

        lstm = (
            floats(5, 3, 2),
            own(12, 2 + (width or 6)),
            own(12, 3),
            own(24),
            ints([5, 2, 4]),
            own(3, 3),
            own(3, 3),
            own(9),
        )
        memory = own(3, 7), own(6, 7), own(7), floats(3, 4, 6)
        options: dict[str, Any] = {"hidden_size": 3, "direction": direction, "outputs": 3}
        yield node("AttnLSTM", *lstm, *memory, ints([4, 1, 3]), own(9, width) if width else None, **options)
    yield node("AttnLSTM", *lstm, *memory, ints([4, 4, 4]), own(9, 4), clip=0.6, input_forget=1, **options)
    yield node("AttnLSTM", *lstm, *memory, ints([4, 5, 3]), own(9, 4), **options).fails("memory_seq_lens holds 5")
    yield node("AttnLSTM", *lstm, *memory, **options).fails("W must have the shape [2,12,8]")


GROUPS = [gates, streams, routers, linear_attention, causal_convolutions, delta_nets, hashes, attention_lstm]
