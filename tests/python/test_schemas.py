"""Walks every schema of the installed onnx and onnxruntime, for the operators that ortlite has.

An attribute or input that a new release of either adds is refused, and fails here until a parser takes it up.
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto, helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from tests.python import classical
from tests.python.command import CommandTest, untyped
from tests.python.testing import query

MICROSOFT = "com.microsoft"

# Attributes that hold a graph. `ortlite inspect` leaves their nodes to the importer, so these lists stand in.
CONTROL_FLOW = {
    "If": {"then_branch", "else_branch"},
    "Loop": {"body"},
    "SequenceMap": {"body"},
    "Scan": {"body", "num_scan_inputs", "directions"}
    | {f"scan_{side}_{what}" for side in ("input", "output") for what in ("axes", "directions")},
}
SEARCH = {"decoder", "encoder", "init_decoder", "model_type", "no_repeat_ngram_size", "vocab_size"} | {
    f"{token}_token_id" for token in ("eos", "pad", "decoder_start")
}
WHISPER_TOKENS = "translate", "transcribe", "start_of_lm", "no_speech", "no_timestamps", "beginning_timestamp"
CONTROL_FLOW |= {
    "GreedySearch": SEARCH,
    "Sampling": SEARCH | {"temperature", "top_p", "filter_value", "min_tokens_to_keep", "presence_penalty", "custom"},
    "BeamSearch": SEARCH | {"early_stopping"},
    "WhisperBeamSearch": SEARCH
    | {"early_stopping", "decoder_output_cross_qk"}
    | {f"{token}_token_id" for token in WHISPER_TOKENS},
}
TENSOR_ATTRIBUTES = {("Constant", "value"), ("Constant", "sparse_value"), ("ConstantOfShape", "value")}

REFUSED_INPUTS = {
    "PagedAttention": {"k_scale", "v_scale"},
    "QOrderedAttention": {"past", "attention_bias"},
    "VarlenCausalConvWithState": {"kernel_delta", "previous_mask"},
}

# Where an attribute has no default, and 1 or a list of two would not do.
VALUES: dict[str, Any] = (
    {
        "activation": "Relu",
        "direction": "LEFT",
        "equation": "i",
        "format": "gguf:q4_0",
        "mode": "TF",
        "activations": [],
        "block_size": 16,
        "qkv_hidden_sizes": [1, 1, 1],
        "shape": [32],
        "radix": 3,
        "border": [0, 0, 0, 0],
        "max_ngram_size": 2,
        "mrope_section": [1, 1, 1],
        "ngram_counts": [0],
        "ngram_indexes": [0, 1],
        "pool_int64s": [1, 2],
        "pool_strings": ["a", "b"],
    }
    | {f"fc{layer}_expert_weight_bits": 4 for layer in (1, 2, 3)}
    | dict.fromkeys(["do_rotary", "past_present_share_buffer", "kv_cache_bit_width"], 0)
    | dict.fromkeys(["order_B", "order_weight", "rotary_offset", "v_head_size"], 0)
)
# Where an operator means something else by a name than the others do.
OWN_VALUES = {
    ("GroupNorm", "activation"): 1,
    ("SkipGroupNorm", "activation"): 1,
    ("MatMulNBitsMlp", "activation"): "silu",
}
BY_TYPE: dict[int, Any] = {
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 1.0,
    AttributeProto.STRING: "FLOAT",
    AttributeProto.INTS: [1, 1],
    AttributeProto.FLOATS: [1.0, 1.0],
    AttributeProto.STRINGS: ["a"],
    AttributeProto.TYPE_PROTO: helper.make_tensor_type_proto(1, None),
}

# Optional attributes of which a node needs one group, and no other. The first is the usual one.
ALTERNATIVES = {
    "Constant": [{f"value_{kind}{many}"} for kind in ("int", "float", "string") for many in ("", "s")],
    "Crop": [{"border"}],
    "LpPool": [{"kernel_shape"}],
    "Tokenizer": [{"tokenexp"}, {"separators"}],
    "RegexFullMatch": [{"pattern"}],
    "Pack": [{"bits"}, {"radix", "group_size"}],
    "Unpack": [{"bits"}, {"radix", "group_size"}],
    "TfIdfVectorizer": [{"pool_int64s"}, {"pool_strings"}],
}
# Optional inputs that make sense only with others.
COMPANIONS = [
    {"past_key", "past_value"},
    {"key", "value"},
    {"segment_ids", "segment_embedding"},
    {"y_scale", "y_zero_point"},
]

# What a parser honours though no schema of the operator has it, because a relative's does.
WINDOW = {"auto_pad", "dilations", "kernel_shape"}
QUANTIZATION = {"block_size", "output_dtype", "saturate"}
RESIZE = {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside"}
BORROWED = {
    "Col2Im": WINDOW,
    "DeformConv": WINDOW,
    "MaxUnpool": {"dilations"},
    "QLinearAveragePool": WINDOW,
    "QLinearConv": {"channels_last"},
    "QLinearReduceMean": {"noop_with_empty_axes"},
    "QuantizeLinear": QUANTIZATION,
    "DequantizeLinear": QUANTIZATION,
    "DynamicQuantizeLSTM": {"layout", "output_sequence"},
    "FusedConv": {"activation_alpha", "activation_beta", "activation_gamma"},
    "NhwcFusedConv": {"activation_alpha", "activation_beta", "activation_gamma"},
    "NhwcMaxPool": {"storage_order"},
    "FusedGemm": {"activation_params", "broadcast"},
    "Scatter": {"reduction"},
    "Upsample": RESIZE | {"extrapolation_value", "keep_aspect_ratio_policy", "nearest_mode"},
} | {
    name: {"broadcast"}
    for name in ("LessOrEqual", "GreaterOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "QLinearAdd", "QLinearMul")
}


@dataclass
class Schema:
    domain: str
    name: str
    version: int
    attributes: dict[str, AttributeProto]  # Each with a value that makes sense.
    required: set[str]
    inputs: dict[str, bool]  # Whether each is required.
    least_inputs: int
    most_inputs: int
    least_outputs: int
    most_outputs: int

    def node(self, label: str, attributes: Iterable[str] = (), inputs: Iterable[str] = ()) -> NodeProto:
        """The least node that has these attributes and optional inputs too."""
        if self.domain == classical.ML:
            return classical.node_with(self.name, set(attributes), label)
        names, given = self.required | set(attributes), set(inputs)
        if groups := ALTERNATIVES.get(self.name):
            names |= next((group for group in groups if group & names), groups[0])
        for group in COMPANIONS:
            given |= group if group & given else set()
        if self.name in ("LinearAttention", "GatedDeltaNet"):
            given |= {"decay", "beta"}
        wired = [name if required or name in given else "" for name, required in self.inputs.items()]
        wired += wired[-1:] * ((5 if self.name == "QLinearConcat" else self.least_inputs) - len(wired))
        outputs = [f"{label} {number}" for number in range(max(self.least_outputs, 1))]
        node = helper.make_node(self.name, wired, outputs, label, domain=self.domain)
        node.attribute.extend(self.attributes[name] for name in sorted(names & self.attributes.keys()))
        return node


def sensible(operator: str, name: str, kind: int, default: AttributeProto) -> AttributeProto:
    if default.type:
        default.name = name
        if default.s == b"foward":  # As the first GRU spells it.
            default.s = b"forward"
        return default
    if kind not in BY_TYPE:
        return AttributeProto(name=name, type=kind)  # type: ignore[arg-type]
    value = OWN_VALUES.get((operator, name), VALUES.get(name, BY_TYPE[kind]))
    return helper.make_attribute(name, value, attr_type=kind)


@cache
def registry() -> dict[tuple[str, str], Any]:
    return {(operator["domain"], operator["name"]): operator for operator in query("operators")}


@cache
def all_schemas() -> list[Schema]:
    """The two packages' classes differ only in how they give a default."""
    found = []
    schemas: list[Any] = [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]
    for schema in schemas:
        if (schema.domain, schema.name) not in registry():
            continue
        attributes = {}
        for name, attribute in schema.attributes.items():
            default = AttributeProto.FromString(attribute._default_value)
            attributes[name] = sensible(schema.name, name, attribute.type.value, default)
        found.append(
            Schema(
                schema.domain,
                schema.name,
                schema.since_version,
                attributes,
                {name for name, attribute in schema.attributes.items() if attribute.required},
                {formal.name: formal.option.name != "Optional" for formal in schema.inputs},
                *(schema.min_input, schema.max_input, schema.min_output, schema.max_output),
            )
        )
    return found


def parsed_schemas() -> list[Schema]:
    """Those that `ortlite inspect` shows to their parsers. The first Constant and TreeEnsemble need tensors."""
    return [
        schema
        for schema in all_schemas()
        if schema.name not in (*CONTROL_FLOW, "TreeEnsemble")
        and (schema.name != "Constant" or "value_int" in schema.attributes)
    ]


class SchemasTest(CommandTest):
    maxDiff = None

    def refusals(self, nodes: Iterable[tuple[int, NodeProto]]) -> dict[str, str]:
        """The reason for each node that is refused at its opset, by the node's name."""
        by_opset: dict[int, dict[str, NodeProto]] = {}
        for opset, node in nodes:
            by_opset.setdefault(opset, {})[node.name] = node
        reasons: dict[str, str] = {}
        for opset, named in by_opset.items():
            # The output that no node gives keeps the model from loading, so that each node is tried on its own.
            graph = helper.make_graph(list(named.values()), "schemas", [], untyped("missing"))
            imports = [helper.make_opsetid(domain, opset) for domain in ("", MICROSOFT, classical.ML)]
            file = self.folder / self.write("model.onnx", helper.make_model(graph, opset_imports=imports))
            reasons |= {problem["node"]: problem["reason"] for problem in query("inspect", file)["unsupported"]}
        return reasons

    def test_every_attribute_is_read(self) -> None:
        nodes = [
            (schema.version, schema.node(f"{schema.domain}.{schema.name}-{schema.version} {name}", [name]))
            for schema in parsed_schemas()
            for name in schema.attributes
            if (schema.name, name) not in TENSOR_ATTRIBUTES
        ]
        self.assertGreater(len(nodes), 2000)
        self.assertEqual(self.refusals(nodes), {})

    def test_control_flow_has_no_new_attribute(self) -> None:
        for name, known in CONTROL_FLOW.items():
            self.assertEqual({key for s in all_schemas() if s.name == name for key in s.attributes}, known)

    def test_every_optional_input_is_taken_or_refused_by_name(self) -> None:
        nodes, expected = [], {}
        for schema in parsed_schemas():
            for name in (name for name, required in schema.inputs.items() if not required):
                label = f"{schema.domain}.{schema.name}-{schema.version} {name}"
                nodes.append((schema.version, schema.node(label, inputs=[name])))
                if schema.domain == MICROSOFT and name in REFUSED_INPUTS.get(schema.name, ()):
                    expected[label] = f"the input {name} is not supported"
        self.assertEqual(self.refusals(nodes), expected)

    def test_operators_take_as_many_inputs_and_outputs_as_their_schemas(self) -> None:
        """With fewer, a new one is refused. With more, a new one would slip in unread."""
        for key, operator in registry().items():
            versions = [schema for schema in all_schemas() if (schema.domain, schema.name) == key]
            with self.subTest(key):
                most = max(schema.most_inputs for schema in versions), max(schema.most_outputs for schema in versions)
                ours = operator["inputs"]["max"], operator["outputs"]["max"]
                self.assertEqual(tuple(2**31 - 1 if count is None else count for count in ours), most)

    def test_the_attributes_of_other_operators_are_refused_by_name(self) -> None:
        """Also at an opset from the future. A parser that several operators share could read one to no effect."""
        vocabulary = {name for schema in all_schemas() for name in schema.attributes} - {"consumed_inputs"}
        newest = {(s.domain, s.name): s for s in sorted(parsed_schemas(), key=lambda schema: schema.version)}
        nodes = []
        for key, schema in newest.items():
            own = {name for other in all_schemas() if (other.domain, other.name) == key for name in other.attributes}
            least = schema.node("")
            for name in vocabulary - own - BORROWED.get(schema.name, set()):
                node = copy.copy(least)
                node.name = f"{schema.domain}.{schema.name} {name}"
                node.attribute.add(name=name, type=AttributeProto.INT, i=1)
                nodes.append((99, node))
        reasons = self.refusals(nodes)
        wrong = {
            node.name: reasons.get(node.name)
            for _, node in nodes
            if reasons.get(node.name) != f'the attribute "{node.attribute[-1].name}" is not supported here'
        }
        self.assertEqual(wrong, {})
