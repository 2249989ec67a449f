"""A search with its inputs, and the table of those that are compared with onnxruntime."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from tests.python import oracle
from tests.python.check import Array
from tests.python.searches.models import END, FEATURES, PAD, START, Form, model_of, subgraphs

BY_ENTRY = {"input_ids", "attention_mask", "prefix_vocab_mask", "decoder_input_ids", "extra_decoding_ids"}
FLOAT_INPUTS = {"length_penalty", "repetition_penalty", "temperature"}


@cache
def schema_of(op_type: str) -> Any:
    return next(schema for schema in get_all_operator_schema() if schema.name == op_type)


@dataclass(frozen=True)
class Search:
    op_type: str
    form: Form
    given: dict[str, Any]  # Inputs and attributes.
    outputs: tuple[str, ...] = ("sequences",)

    def but(self, *outputs: str, **changes: Any) -> Self:
        """With other outputs, if any are named, and other inputs, attributes or fields of the form."""
        form = {key: changes.pop(key) for key in list(changes) if hasattr(self.form, key)}
        return replace(
            self, form=replace(self.form, **form), given=self.given | changes, outputs=outputs or self.outputs
        )

    def entry(self, index: int) -> Self:
        return self.but(**{name: self.given[name][index : index + 1] for name in BY_ENTRY & self.given.keys()})

    def inputs(self) -> dict[str, Array]:
        def array(name: str) -> Array:
            floats = name in FLOAT_INPUTS or (name == "input_ids" and self.form.kind == "whisper")
            return np.array(self.given[name], self.form.dtype if floats else np.int32, ndmin=1)

        names = [formal.name for formal in schema_of(self.op_type).inputs]
        return {name: array(name) for name in names if name in self.given}

    def model(self) -> onnx.ModelProto:
        inputs, schema = self.inputs(), schema_of(self.op_type)
        graphs, weights = subgraphs(self.form, "num_beams" in inputs)
        attributes = {name: value for name, value in self.given.items() if name not in inputs}
        # The subgraphs have inputs of the same names.
        wired = [f"the_{formal.name}" if formal.name in inputs else "" for formal in schema.inputs]
        results = [formal.name if formal.name in self.outputs else "" for formal in schema.outputs]
        node = helper.make_node(self.op_type, wired, results, domain="com.microsoft", **attributes, **graphs)
        types = {"sequences": TensorProto.INT32, "cross_qk": TensorProto.FLOAT}
        graph = helper.make_graph(
            [node],
            "search",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in self.feeds().items()
            ],
            [helper.make_tensor_value_info(name, types.get(name, self.form.floats), None) for name in self.outputs],
        )
        return model_of(graph, weights)

    def feeds(self) -> dict[str, Array]:
        return {f"the_{name}": array for name, array in self.inputs().items()}

    def by_onnxruntime(self) -> dict[str, Array]:
        results = oracle.run(self.model().SerializeToString(), self.feeds(), threads=1)
        if "num_beams" not in self.given:
            # It leaves unwritten what follows the step in which the last entry ends.
            new = results["sequences"][:, len(self.given["input_ids"][0]) :]
            new[:, 1:][:, np.logical_or.accumulate((new == PAD).all(0))[:-1]] = PAD
        return results

    def by_onnxruntime_singly(self) -> dict[str, Array]:
        """What it gives for each entry in a batch of its own."""
        results = [self.entry(index).by_onnxruntime() for index in range(len(self.given["input_ids"]))]
        return {name: np.concatenate([result[name] for result in results]) for name in self.outputs}


@dataclass(frozen=True)
class Case:
    search: Search
    twin: dict[str, Any] = field(default_factory=dict)  # Makes it one that onnxruntime runs on a CPU.

    def expected(self) -> dict[str, Array]:
        search = self.search.but(**self.twin)
        # In a batch, its check whether an entry can still improve reads the scores of another.
        singly = "num_beams" in search.given and not search.given.get("early_stopping")
        results = (
            search.by_onnxruntime_singly() if singly and "scores" not in search.outputs else search.by_onnxruntime()
        )
        dtype = self.search.form.dtype
        return {name: array.astype(dtype) if array.dtype.kind == "f" else array for name, array in results.items()}


RANDOM = np.random.default_rng(0)
PROMPTS = np.array([[3, 5, 7, 2], [PAD, PAD, 4, 11], [PAD, 8, 8, 1], [6, 12, 20, PAD]])
MASK = np.array([[1, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 1, 1]])
SOUNDS = RANDOM.standard_normal((len(PROMPTS), FEATURES, 5)).astype(np.float16)
WORDS = Form.vocabulary
ALLOWED = RANDOM.random(WORDS) < 0.7
ALLOWED_FIRST = RANDOM.random((len(PROMPTS), WORDS)) < 0.6
TOKENS = {"eos_token_id": END, "pad_token_id": PAD}
BEAMS = {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 1, "early_stopping": 1}
SCORED = "sequences", "sequences_scores"

GREEDY = Search("GreedySearch", Form(), TOKENS | {"input_ids": PROMPTS, "max_length": 14, "min_length": 0})
SAMPLING = replace(GREEDY, op_type="Sampling").but(top_p=1.0, min_tokens_to_keep=1, seed=7)
GPT2 = replace(GREEDY, op_type="BeamSearch").but(*SCORED, **BEAMS)
T5 = GPT2.but(kind="t5", model_type=1, decoder_start_token_id=START)
WHISPER = replace(T5, op_type="WhisperBeamSearch").but(kind="whisper", model_type=2, input_ids=SOUNDS)
WHISPER_PROMPTS = np.array([[START, 11, 13], [START, 12, 13], [START, 3, 4], [START, 5, 14]])
TIMED = WHISPER.but(
    vocabulary=80,
    logits_processor=1,
    max_length=24,
    decoder_input_ids=WHISPER_PROMPTS,
    translate_token_id=12,
    transcribe_token_id=13,
    start_of_lm_token_id=14,
    no_timestamps_token_id=16,
    beginning_timestamp_token_id=17,
)

RULES: dict[str, dict[str, Any]] = {
    "plain": {},
    "min_length": {"min_length": 9},
    "repetition_penalty": {"repetition_penalty": 1.7, "min_length": 12},
    "no_repeated_token": {"no_repeat_ngram_size": 1, "min_length": 12},
    "no_repeated_pair": {"no_repeat_ngram_size": 2, "min_length": 12},
    "vocab_mask": {"vocab_mask": ALLOWED},
    "prefix_vocab_mask": {"prefix_vocab_mask": ALLOWED_FIRST},
}
BEAM_RULES: dict[str, dict[str, Any]] = {
    "one_beam": {"num_beams": 1, "num_return_sequences": 1},
    "many_beams": {"num_beams": 13, "num_return_sequences": 13},
    "late_stopping": {"early_stopping": 0},
    "longer": {"early_stopping": 0, "length_penalty": 2.5},
    "shorter": {"early_stopping": 0, "length_penalty": -0.5},
}
GROWING = {"buffers": False, "masked": False}
IN_BUFFERS = {"buffers": True, "masked": True, "min_length": 10}


def cases() -> dict[str, Case]:
    named = {"greedy": GREEDY, "sampling": SAMPLING, "gpt2": GPT2, "t5": T5, "whisper": WHISPER}
    found = {}
    for name, search in named.items():
        for rule, changes in (RULES | (BEAM_RULES if "num_beams" in search.given else {})).items():
            found[f"{name}_{rule}"] = Case(search.but(**changes))
        found[f"{name}_padded_vocabulary"] = Case(search.but(padding=8, vocab_size=WORDS), {"padding": 0})
        found[f"{name}_masked"] = Case(search.but(**IN_BUFFERS, first_decoder=True), GROWING)
        found[f"{name}_buffers"] = Case(search.but(buffers=True, min_length=10), GROWING)
        if search.form.kind != "whisper":
            found[f"{name}_attention_mask"] = Case(search.but(attention_mask=MASK))
        if search.form.kind == "gpt2":
            found[f"{name}_init_decoder"] = Case(search.but(first_decoder=True))
            found[f"{name}_one_token"] = Case(search.but(max_length=5))
        if "num_beams" in search.given:
            found[f"{name}_scores"] = Case(search.but(*SCORED, "scores", min_length=7, max_length=8))
    for name in "greedy", "gpt2", "whisper":
        found[f"{name}_float16"] = Case(named[name].but(dtype=np.float16, max_length=8), {"dtype": np.float32})
    for seed, top_p in enumerate([0.05, 0.5, 0.8, 0.99]):
        sampling = SAMPLING.but(top_p=top_p, seed=seed, min_length=12)
        found[f"top_p_{seed}"] = Case(sampling)
        found[f"top_p_{seed}_custom"] = Case(sampling.but(custom=1, temperature=1.5))
        found[f"top_p_{seed}_five_kept"] = Case(sampling.but(min_tokens_to_keep=5, temperature=0.8))
    return found | {
        "sampling_filter_value": Case(SAMPLING.but(top_p=0.5, filter_value=1.0)),
        "sampling_without_seed": Case(replace(GREEDY, op_type="Sampling").but(top_p=0.9)),
        "gpt2_entries_end_apart": Case(
            GPT2.but(
                input_ids=np.random.default_rng(2).integers(1, WORDS, (12, 3)),
                num_beams=2,
                early_stopping=0,
                length_penalty=2,
                max_length=30,
            )
        ),
        "t5_newer_encoder": Case(T5.but(reads_prompt=False)),
        "t5_newer_encoder_masked": Case(T5.but(reads_prompt=False, **IN_BUFFERS), GROWING),
        "t5_spelled_out": Case(T5.but(fused=False, min_length=9)),
        "t5_hidden_states": Case(T5.but(hidden_states=True)),
        "t5_source_tokens": Case(T5.but(source_tokens=True)),
        "t5_whole_sequence": Case(T5.but(whole_sequence=True, min_length=9)),
        "whisper_in_beam_search": Case(replace(WHISPER, op_type="BeamSearch").but(decoder_input_ids=WHISPER_PROMPTS)),
        "whisper_prompts": Case(WHISPER.but(decoder_input_ids=WHISPER_PROMPTS, hidden_states=True)),
        "whisper_spelled_out": Case(WHISPER.but(fused=False, min_length=9)),
        "whisper_temperature": Case(WHISPER.but(temperature=0.6, repetition_penalty=1.2)),
        "whisper_timestamps": Case(TIMED),
        "whisper_timestamps_long": Case(TIMED.but(min_length=20)),
        "whisper_timestamps_scores": Case(TIMED.but(*SCORED, "scores", min_length=11, max_length=12)),
    }
