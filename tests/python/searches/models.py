"""Subgraphs with the signatures that onnxruntime's convert_generation and Whisper tools write."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python.check import Array

LAYERS, HEADS, SIZE, FEATURES = 2, 2, 4, 3
HIDDEN = HEADS * SIZE
PAD, END, START = 0, 9, 10
INT = TensorProto.INT32
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
FUSED = {"Attention", "MultiHeadAttention", "DecoderMaskedSelfAttention", "DecoderMaskedMultiHeadAttention"}


@dataclass(frozen=True)
class Form:
    """How a model is written. All forms of a kind compute the same logits."""

    kind: str = "gpt2"  # Or "t5" or "whisper".
    vocabulary: int = 24
    padding: int = 0  # Logits beyond the vocabulary, which would win.
    dtype: type = np.float32
    first_decoder: bool = False
    buffers: bool = False  # past_present_share_buffer
    masked: bool = False  # With DecoderMasked attentions, and for beams cache_indirection.
    reads_prompt: bool = True  # The older encoder, which is also the decoder's first run.
    fused: bool = True  # Else the cross attention is spelled out.
    hidden_states: bool = False
    source_tokens: bool = False
    whole_sequence: bool = False
    cross_scores: bool = False

    @property
    def floats(self) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))


@dataclass
class Subgraph:
    form: Form
    weights: dict[str, Array] = field(default_factory=dict)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    outputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    inner: list[onnx.ValueInfoProto] = field(default_factory=list)

    def input(self, name: str, dtype: int, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name: str, value: str, *shape: int | str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, self.form.floats, shape))

    def many(self, op_type: str, wanted: list[bool], *inputs: str, **attributes: Any) -> list[str]:
        outputs = [f"v{len(self.nodes)}_{index}" if named else "" for index, named in enumerate(wanted)]
        domain = "com.microsoft" if op_type in FUSED else ""
        self.nodes.append(helper.make_node(op_type, inputs, outputs, domain=domain, **attributes))
        return outputs

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.many(op_type, [True], *inputs, **attributes)[0]

    def weight(self, name: str, *shape: int, scale: float = 0.7) -> str:
        """float16 holds its numbers exactly."""
        numbers = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape) * scale
        self.weights[name] = numbers.astype(np.float16).astype(self.form.dtype)
        return name

    def ints(self, *values: int) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def project(self, x: str, name: str) -> str:
        return self.add("MatMul", x, self.weight(name, HIDDEN, HIDDEN))

    def heads(self, x: str) -> str:
        return self.add("Transpose", self.add("Reshape", x, self.ints(0, 0, HEADS, SIZE)), perm=[0, 2, 1, 3])

    def embed(self, tokens: str) -> str:
        return self.add("Gather", self.weight("tokens", self.form.vocabulary, HIDDEN), tokens)

    def join(self, x: str, attended: str) -> str:
        return self.add("Tanh", self.add("Add", x, attended))

    def logits(self, x: str) -> None:
        form = self.form
        head = self.weight("head", HIDDEN, form.vocabulary)
        self.weights[head] = np.pad(self.weights[head], [(0, 0), (0, form.padding)])
        bias: Array = np.pad(np.zeros(form.vocabulary, form.dtype), (0, form.padding), constant_values=50)
        bias[[PAD, END]] = -20, 0.5  # Sequences end at all sorts of lengths, and have no pad token before that.
        self.weights["head_bias"] = bias
        self.output("logits", self.add("Add", self.add("MatMul", x, head), "head_bias"), "rows", "new", len(bias))

    def buffer_inputs(self, beams: bool) -> list[str]:
        names = [self.input("past_sequence_length", INT, 1)] if self.form.buffers else []
        if self.form.masked and beams:
            names.append(self.input("beam_width", INT, 1))
            names.append(self.input("cache_indirection", INT, "batch", "beams", "capacity"))
        return names

    def graph(self) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "subgraph", self.inputs, self.outputs, value_info=self.inner)


def gpt2_decoder(g: Subgraph, first: bool, beams: bool) -> onnx.GraphProto:
    tokens, positions = (g.input(name, INT, "rows", "new") for name in ("input_ids", "position_ids"))
    mask = g.input("attention_mask", INT, "rows", "total")
    pasts = [g.input(f"past_{n}", g.form.floats, 2, "rows", HEADS, "past", SIZE) for n in range(LAYERS)]
    extras = g.buffer_inputs(beams)
    x = g.add("Add", g.embed(tokens), g.add("Gather", g.weight("positions", 32, HIDDEN), positions))
    presents = []
    for n, past in enumerate(pasts):
        inputs = [x, g.weight(f"qkv{n}", HIDDEN, 3 * HIDDEN), g.weight(f"bias{n}", 3 * HIDDEN), mask, past, ""]
        options: dict[str, Any] = {"num_heads": HEADS, "past_present_share_buffer": int(g.form.buffers)}
        if g.form.masked and not first:
            attended, present = g.many("DecoderMaskedSelfAttention", [True] * 2, *inputs, *extras, **options)
        else:
            attended, present = g.many("Attention", [True] * 2, *inputs, *extras[:1], unidirectional=1, **options)
        x = g.join(x, attended)
        presents.append(present)
    g.logits(g.add("Slice", x, g.ints(-1), g.ints(99), g.ints(1)) if first else x)
    for n, present in enumerate(presents):
        g.output(f"present_{n}", present, 2, "rows", HEADS, "total", SIZE)
    return g.graph()


def cache_names(prefix: str, side: str) -> list[str]:
    return [f"{prefix}_{part}_{side}_{n}" for n in range(LAYERS) for part in ("key", "value")]


def spelled_out_attention(g: Subgraph, query: str, key: str, value: str, mask: str) -> str:
    scores = g.add("MatMul", g.heads(query), g.add("Transpose", key, perm=[0, 1, 3, 2]))
    g.weights |= {"scale": np.array(SIZE**-0.5, g.form.dtype), "unmasked": np.array(30, g.form.dtype)}
    scores = g.add("Mul", scores, "scale")
    if mask:
        kept = g.add("Cast", g.add("Unsqueeze", mask, g.ints(1, 2)), to=g.form.floats)
        scores = g.add("Add", scores, g.add("Mul", kept, "unmasked"))
    attended = g.add("Transpose", g.add("MatMul", g.add("Softmax", scores), value), perm=[0, 2, 1, 3])
    return g.add("Reshape", attended, g.ints(0, 0, HIDDEN))


def decoder_layers(g: Subgraph, x: str, mask: str, pasts: list[str], cross: list[str], extras: list[str]) -> list[str]:
    """Adds the logits, and returns the presents, which any cross scores follow. Without pasts it reads a prompt."""
    presents, scores = [], []
    masked = g.form.masked and bool(pasts)
    for n in range(LAYERS):
        query, key, value = (g.project(x, f"self_{part}{n}") for part in "qkv")
        past = pasts[2 * n : 2 * n + 2]
        if masked:
            fused, options = "DecoderMaskedMultiHeadAttention", {"past_present_share_buffer": 1}
            attended, *present = g.many(
                fused, [True] * 3, query, key, value, "", "", *past, *extras, num_heads=HEADS, **options
            )
        else:
            fused, options = "MultiHeadAttention", {}
            inputs = query, key, value, "", "", "", *past, *extras
            attended, *present = g.many(fused, [True] * 3, *inputs, num_heads=HEADS, unidirectional=1)
        x = g.join(x, attended)
        presents += present

        query, (key, value) = g.project(x, f"cross_q{n}"), cross[2 * n : 2 * n + 2]
        if g.form.fused:
            wanted = [True, False, False, True] if g.form.cross_scores and pasts else [True]
            rest = (mask, "", "", "", *extras) if masked else ("", mask)
            attended, *others = g.many(fused, wanted, query, key, value, *rest, num_heads=HEADS, **options)
            scores += others[2:]
        else:
            attended = spelled_out_attention(g, query, key, value, mask)
        x = g.join(x, attended)
    g.logits(x)
    return presents + scores


def encoder(g: Subgraph) -> onnx.GraphProto:
    if g.form.kind == "whisper":
        mask, sound = "", g.input("encoder_input_ids", g.form.floats, "rows", FEATURES, "frames")
        states = g.add("MatMul", g.add("Transpose", sound, perm=[0, 2, 1]), g.weight("sound", FEATURES, HIDDEN))
    else:
        states = g.embed(g.input("encoder_input_ids", INT, "rows", "frames"))
        mask = g.input("encoder_attention_mask", INT, "rows", "frames")
    cross = [g.heads(g.project(states, f"cross_{part}{n}")) for n in range(LAYERS) for part in "kv"]
    if g.form.reads_prompt:
        presents = decoder_layers(g, g.embed(g.input("decoder_input_ids", INT, "rows", "new")), mask, [], cross, [])
        g.output("encoder_hidden_states", states, "rows", "frames", HIDDEN)
        for name, present in zip(cache_names("present", "self"), presents, strict=True):
            g.output(name, present, "rows", HEADS, "total", SIZE)
    for name, present in zip(cache_names("present", "cross"), cross, strict=True):
        g.output(name, present, "rows", HEADS, "frames", SIZE)
    return g.graph()


def decoder(g: Subgraph, beams: bool) -> onnx.GraphProto:
    form = g.form
    x = g.embed(g.input("input_ids", INT, "rows", "total" if form.whole_sequence else 1))
    if form.whole_sequence:
        x = g.add("ReduceMean", x, axes=[1])
    if form.source_tokens:
        source = g.embed(g.input("encoder_input_ids", INT, "rows", "frames"))
        x = g.add("Add", x, g.add("ReduceMean", source, axes=[1]))
    mask = g.input("encoder_attention_mask", INT, "rows", "frames") if form.kind == "t5" else ""
    if form.hidden_states:
        g.input("encoder_hidden_states", form.floats, "rows", "frames", HIDDEN)
    pasts = [g.input(name, form.floats, "rows", HEADS, "past", SIZE) for name in cache_names("past", "self")]
    cross = [g.input(name, form.floats, "rows", HEADS, "frames", SIZE) for name in cache_names("past", "cross")]
    results = decoder_layers(g, x, mask, pasts, cross, g.buffer_inputs(beams))
    for name, present in zip(cache_names("present", "self"), results, strict=False):
        g.output(name, present, "rows", HEADS, "total", SIZE)
    for n, scores in enumerate(results[len(pasts) :]):
        g.inner.append(helper.make_tensor_value_info(scores, form.floats, None))  # No inference gives its type.
        g.output(f"output_cross_qk_{n}", scores, "rows", HEADS, 1, "frames")
    return g.graph()


def subgraphs(form: Form, beams: bool) -> tuple[dict[str, onnx.GraphProto], list[onnx.TensorProto]]:
    """By attribute, and the weights that they capture."""
    writers: dict[str, Callable[[Subgraph], onnx.GraphProto]]
    if form.kind != "gpt2":
        writers = {"encoder": encoder, "decoder": lambda g: decoder(g, beams)}
    else:
        writers = {"decoder": lambda g: gpt2_decoder(g, False, beams)}
        if form.first_decoder:
            writers["init_decoder"] = lambda g: gpt2_decoder(g, True, beams)
    parts = {name: Subgraph(form) for name in writers}
    graphs = {name: write(parts[name]) for name, write in writers.items()}
    # As the tools do, those that all subgraphs have move to the outer graph.
    shared = {k: array for k, array in parts["decoder"].weights.items() if all(k in g.weights for g in parts.values())}
    for name, graph in graphs.items():
        graph.initializer.extend(
            numpy_helper.from_array(a, k) for k, a in parts[name].weights.items() if k not in shared
        )
    return graphs, [numpy_helper.from_array(array, name) for name, array in shared.items()]


def model_of(graph: onnx.GraphProto, weights: list[onnx.TensorProto]) -> onnx.ModelProto:
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=9)
    model.graph.initializer.extend(weights)
    return model
