"""BeamSearch, WhisperBeamSearch, GreedySearch and Sampling, on tiny seeded subgraphs."""

import tempfile
import unittest
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.python import check, oracle
from tests.python.check import Array
from tests.python.command import CommandTest
from tests.python.searches import models, operators
from tests.python.searches.cases import (
    ALLOWED_FIRST,
    GPT2,
    GREEDY,
    IN_BUFFERS,
    PROMPTS,
    SAMPLING,
    SCORED,
    SOUNDS,
    T5,
    TIMED,
    WHISPER,
    WHISPER_PROMPTS,
    WORDS,
    Search,
    cases,
)
from tests.python.searches.operators import Single
from tests.python.testing import CUDASIM, MODES, ON_DEVICE, ORTLITE, add_test

EMULATED = (
    "greedy_plain",
    "sampling_masked",
    "gpt2_min_length",
    "gpt2_masked",
    "t5_newer_encoder_masked",
    "t5_spelled_out",
    "whisper_masked",
    "whisper_float16",
)


def disagreement(
    subject: Search | Single, expected: Callable[[], dict[str, Array]], emulated: bool = False
) -> str | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "expected").mkdir()
        onnx.save(subject.model(), folder / "model.onnx")
        for key, array in subject.feeds().items():
            np.save(folder / key, array)
        results = expected()
        for key, array in results.items():
            np.save(folder / "expected" / key, array)
        halves = any(array.dtype == np.float16 for array in results.values())
        # The tolerance is a share of an output's deviation, which among scores is that of the lowest float.
        (folder / "tolerance").write_text("1e-42" if "scores" in results else "2e-2" if halves else "1e-4")
        if emulated:
            return check.fault(CUDASIM, folder, ON_DEVICE)
        faults = {mode: check.fault(ORTLITE, folder, flags) for mode, flags in MODES.items()}
        return "; ".join(f"{mode}: {fault}" for mode, fault in faults.items() if fault)


class AgreesWithOnnxruntime(unittest.TestCase):
    pass


@unittest.skipUnless(Path(CUDASIM).exists(), "the emulator is not built")
class AgreesOnEmulatedCuda(unittest.TestCase):
    pass


for label, case in cases().items():
    add_test(AgreesWithOnnxruntime, label, disagreement, case.search, case.expected)
    if label in EMULATED:
        add_test(AgreesOnEmulatedCuda, label, disagreement, case.search, case.expected, True)
for label, single in operators.singles().items():
    add_test(AgreesWithOnnxruntime, label, disagreement, single, single.by_onnxruntime)


class MaskedAttentionTest(unittest.TestCase):
    """The forms that onnxruntime has only on CUDA, against its DecoderMaskedMultiHeadAttention."""

    def setUp(self) -> None:
        self.data = operators.floats(operators.ROWS, 1, 8)
        self.weights, self.bias = operators.floats(8, 3 * operators.HIDDEN) / 3, operators.floats(3 * operators.HIDDEN)
        self.past = operators.floats(2, operators.ROWS, operators.HEADS, operators.CAPACITY, operators.SIZE)
        self.rest = [operators.MASK, None, *self.past, *operators.BUFFER_INPUTS, self.bias]
        arrays = [*np.split(self.data @ self.weights, 3, axis=2), *self.rest]
        self.apart = Single("DecoderMaskedMultiHeadAttention", arrays, operators.IN_BUFFERS, operators.THREE_FLOATS)

    def test_packed_query(self) -> None:
        packed = replace(self.apart, arrays=[self.data @ self.weights, None, None, *self.rest])
        self.assertFalse(disagreement(packed, self.apart.by_onnxruntime))

    def test_self_attention(self) -> None:
        arrays = [self.data, self.weights, self.bias, operators.MASK, self.past, None, *operators.BUFFER_INPUTS]
        single = Single("DecoderMaskedSelfAttention", arrays, operators.IN_BUFFERS, operators.THREE_FLOATS[:2])
        output, *presents = self.apart.by_onnxruntime().values()
        self.assertFalse(disagreement(single, lambda: {"y0": output, "y1": np.stack(presents)}))


class SearchTest(CommandTest):
    def results(self, search: Search, *flags: str) -> dict[str, Array]:
        self.run_model(search.model(), "--output-dir=out", *flags, status=0, **search.feeds())
        return {name: self.saved(name) for name in search.outputs}

    def assert_close(self, got: dict[str, Array], expected: dict[str, Array]) -> None:
        for name, array in expected.items():
            self.assertIsNone(check.mismatch(got[name], array, 1e-4), name)


def run_subgraph(search: Search, attribute: str, feeds: dict[str, Array]) -> dict[str, Array]:
    """On onnxruntime, with caches that grow."""
    graphs, weights = models.subgraphs(search.but(buffers=False, masked=False).form, beams=False)
    return oracle.run(models.model_of(graphs[attribute], weights).SerializeToString(), feeds, threads=1)


class BeyondOnnxruntimesCpuTest(SearchTest):
    """What it has only on CUDA, or not at all, is held to its results for something that must come to the same."""

    def encoded(self, search: Search, entries: slice) -> dict[str, Array]:
        inputs = search.inputs()
        feeds = {"encoder_input_ids": inputs["input_ids"], "decoder_input_ids": inputs["decoder_input_ids"]}
        return run_subgraph(search, "encoder", {name: array[entries] for name, array in feeds.items()})

    def test_extra_decoding_ids_continue_the_prompt(self) -> None:
        search = WHISPER.but(decoder_input_ids=WHISPER_PROMPTS, prefix_vocab_mask=ALLOWED_FIRST)
        extra = np.array([[4, 6], [7, -1], [-1, 5], [2, 2]])
        got = self.results(search.but(extra_decoding_ids=extra))
        for entry, count in enumerate([2, 1, 0, 2]):
            prompt = [[*WHISPER_PROMPTS[entry], *extra[entry, :count]]]
            expected = search.entry(entry).but(decoder_input_ids=prompt).by_onnxruntime()
            self.assert_close({name: array[entry : entry + 1] for name, array in got.items()}, expected)

    def test_no_speech_probabilities_precede_all_rules(self) -> None:
        search = TIMED.but("sequences", "non_speech_probs", no_speech_token_id=15, temperature=0.5)
        weights = np.exp(self.encoded(search, slice(None))["logits"][:, -1])
        self.assert_close(self.results(search), {"non_speech_probs": weights[:, 15] / weights.sum(1)})

    def test_cross_scores_are_those_of_each_returned_sequence(self) -> None:
        search = WHISPER.but(
            "sequences",
            "cross_qk",
            decoder_input_ids=WHISPER_PROMPTS,
            min_length=7,
            cross_scores=True,
            decoder_output_cross_qk=1,
        )
        got = self.results(search)
        expected = np.zeros_like(got["cross_qk"])
        self.assertEqual(expected.shape[:3] + expected.shape[4:], (4, 2, models.LAYERS * models.HEADS, SOUNDS.shape[2]))
        self.assertGreater(expected.shape[3], 3)
        for entry, rank in np.ndindex(expected.shape[:2]):
            results = self.encoded(search, slice(entry, entry + 1))
            # No run reads a token in the last place.
            for step, token in enumerate(np.trim_zeros(got["sequences"][entry, rank, 3:-1], "b")):
                pasts = {name.replace("present", "past"): a for name, a in results.items() if "present" in name}
                results |= run_subgraph(search, "decoder", {"input_ids": np.array([[token]], np.int32)} | pasts)
                layers = [results[f"output_cross_qk_{n}"][0, :, 0] for n in range(models.LAYERS)]
                expected[entry, rank, :, step] = np.concatenate(layers)
        self.assert_close(got, {"cross_qk": expected})
        chosen = search.but(buffers=True, masked=True, cross_qk_layer_head=[[1, 0], [0, 1]])
        self.assert_close(self.results(chosen), {"sequences": got["sequences"], "cross_qk": expected[:, :, [2, 1]]})

    def test_both_encoders_take_decoder_input_ids(self) -> None:
        search = T5.but(decoder_input_ids=WHISPER_PROMPTS)
        older = self.results(search)
        self.assert_same(older["sequences"][:, 0, :3], WHISPER_PROMPTS.astype(np.int32))
        self.assert_close(self.results(search.but(reads_prompt=False)), older)

    def test_greedy_search_with_an_encoder_is_one_beam(self) -> None:
        greedy = GREEDY.but(kind="t5", model_type=1, decoder_start_token_id=models.START, min_length=4)
        expected = T5.but(num_beams=1, num_return_sequences=1, min_length=4).by_onnxruntime()["sequences"][:, 0]
        self.assert_same(self.results(greedy)["sequences"], expected)

    def test_presence_mask_lowers_the_filtered_logits(self) -> None:
        search = SAMPLING.but("sequences", "filtered_logits", max_length=5, temperature=2.0)
        plain = self.results(search)["filtered_logits"]
        lowered = self.results(search.but(presence_mask=ALLOWED_FIRST, presence_penalty=1.5))
        self.assert_close(lowered, {"filtered_logits": plain - np.float32(1.5) * ALLOWED_FIRST})
        banned = self.results(SAMPLING.but(presence_mask=~ALLOWED_FIRST, presence_penalty=1e4, max_length=5))
        self.assert_close(banned, SAMPLING.but(prefix_vocab_mask=ALLOWED_FIRST, max_length=5).by_onnxruntime())

    def test_an_empty_nucleus_keeps_the_best_token(self) -> None:
        greedy = GREEDY.but(min_length=13)
        self.assert_close(self.results(replace(greedy, op_type="Sampling")), greedy.by_onnxruntime())

    def test_scores_are_zero_once_an_entry_is_done(self) -> None:
        scores = self.results(GPT2.but(*SCORED, "scores", vocab_mask=np.isin(range(WORDS), [3, models.END])))["scores"]
        self.assertTrue(scores[0].all())
        self.assertFalse(scores[-1].any())

    def test_buffers_are_updated_in_place(self) -> None:
        """They take 10 MB, so the limit leaves no room for presents of their own."""
        short = GREEDY.but(
            vocab_mask=np.isin(range(WORDS), [3, 4, 5, models.END]), no_repeat_ngram_size=1, min_length=6, max_length=30
        )
        roomy = short.but(buffers=True, masked=True, first_decoder=True, max_length=20_000)
        got = self.results(roomy, "--memory-limit=14M")["sequences"]
        self.assert_same(got[:, :30], short.by_onnxruntime()["sequences"])
        self.assertIn("memory", self.run_model(roomy.model(), "--memory-limit=8M", status=1, **roomy.feeds()).stderr)

    def test_threads_change_nothing(self) -> None:
        for search in GPT2.but(vocabulary=5000), SAMPLING.but(vocabulary=5000, top_p=0.9):
            alone, shared = (self.results(search, f"--threads={count}") for count in (1, 3))
            for name in alone:
                self.assert_same(shared[name], alone[name])
            self.assert_close(alone, search.by_onnxruntime())


def subgraph_of(model: onnx.ModelProto, name: str = "decoder") -> onnx.GraphProto:
    graph: onnx.GraphProto = next(attribute.g for attribute in model.graph.node[0].attribute if attribute.name == name)
    return graph


def replace_output(graph: onnx.GraphProto, name: str, op_type: str, *inputs: str) -> None:
    """By a node that reads `inputs`, or else what the output was."""
    node = next(node for node in graph.node if node.output[0] == name)
    node.CopyFrom(helper.make_node(op_type, inputs or node.input, [name]))


class MistakesTest(SearchTest):
    def test_bad_inputs_and_attributes(self) -> None:
        cross = WHISPER.but("sequences", "cross_qk", cross_scores=True, decoder_output_cross_qk=1, min_length=4)
        for search, words in [
            (GREEDY.but(max_length=4), "max_length is 4, which leaves no room behind a prompt of 4"),
            (GREEDY.but(max_length=[8, 9]), "max_length must be one element"),
            (GREEDY.but(input_ids=PROMPTS[0]), "input_ids is int32[4], but must be int32 of rank 2"),
            (GREEDY.but(input_ids=PROMPTS[:, :0]), "empty"),
            (GREEDY.but(attention_mask=PROMPTS[:, :2]), "attention_mask has the shape [4,2]"),
            (GREEDY.but(vocab_mask=[1, 1]), "vocab_mask has the shape [2], but the vocabulary has 24"),
            (GREEDY.but(prefix_vocab_mask=ALLOWED_FIRST[:1]), "but the batch has 4 entries"),
            (GREEDY.but(repetition_penalty=0), "repetition_penalty must be a positive number"),
            (GREEDY.but(vocab_size=25), "vocab_size is 25"),
            (GREEDY.but(model_type=2), "model_type is 2"),
            (SAMPLING.but(seed=-1), "seed is negative"),
            (GPT2.but(num_beams=0), "num_beams must be positive"),
            (GPT2.but(num_return_sequences=4), "num_return_sequences is 4"),
            (GPT2.but(num_beams=2**31 - 1, max_length=2**20), "memory"),
            (GPT2.but(decoder_input_ids=PROMPTS), "it has decoder_input_ids"),
            (T5.but(decoder_start_token_id=-1), "decoder_start_token_id"),
            (T5.but(reads_prompt=False, hidden_states=True), "decoder takes encoder_hidden_states"),
            (TIMED.but(beginning_timestamp_token_id=80), "beginning_timestamp_token_id is 80"),
            (WHISPER.but(extra_decoding_ids=[[99]] * 4), "extra_decoding_ids is 99"),
            (WHISPER.but("sequences", "cross_qk"), "cross_qk needs decoder_output_cross_qk"),
            (cross.but(cross_qk_layer_head=[[2, 0]]), "head 0 of layer 2"),
            (cross.but(cross_scores=False), "decoder has 5 outputs, but needs 7"),
        ]:
            with self.subTest(words):
                self.assertIn(words, self.refusal(search.model(), **search.feeds()))

    def test_wrong_subgraphs(self) -> None:
        def widen_tokens(graph: onnx.GraphProto) -> None:
            graph.input[0].type.tensor_type.elem_type = TensorProto.INT64

        def open_shapes(graph: onnx.GraphProto) -> None:
            for value in graph.input[3], graph.output[1]:
                value.type.tensor_type.ClearField("shape")

        mistakes: list[tuple[Search, Callable[[onnx.GraphProto], object], str]] = [
            (GPT2, lambda graph: graph.output.pop(), "decoder has 2 outputs, but needs 3"),
            (GPT2, lambda graph: graph.output.reverse(), 'must be named "logits"'),
            (GPT2, widen_tokens, 'the input "input_ids" of decoder is int64, but must be int32'),
            (GPT2, open_shapes, 'the input "past_0" of decoder must declare the shape'),
            (GPT2, lambda graph: replace_output(graph, "logits", "Flatten"), "the logits are float32[4,96]"),
            (GPT2, lambda graph: replace_output(graph, "logits", "Sqrt"), "is NaN"),
            (GREEDY, lambda graph: replace_output(graph, "logits", "Sqrt"), "is NaN"),
            (GPT2, lambda graph: replace_output(graph, "present_1", "Transpose"), 'the output "present_1"'),
            (T5, lambda graph: graph.input.append(helper.make_tensor_value_info("more", 1, [])), "takes 9 pasts"),
            (T5, lambda graph: graph.input.append(helper.make_tensor_value_info("more", 6, [])), "so it is no cache"),
        ]
        for search, spoil, words in mistakes:
            with self.subTest(words):
                model = search.model()
                spoil(subgraph_of(model))
                self.assertIn(words, self.refusal(model, **search.feeds()))

    def test_a_failure_among_buffers_is_an_error(self) -> None:
        """The table of positions ends long after the first tokens have been written in place."""
        search = GPT2.but(**IN_BUFFERS | {"first_decoder": True, "min_length": 40, "max_length": 40})
        self.assertIn("Gather", self.refusal(search.model(), **search.feeds()))

    def test_a_long_search_can_be_stopped(self) -> None:
        search = T5.but(min_length=10**6, max_length=10**6)
        self.assertIn("time", self.run_model(search.model(), "--timeout=0.2", status=1, **search.feeds()).stderr)
