"""Small models that take and give maps."""

from collections.abc import Sequence

import onnx
from onnx import TensorProto, helper

Keys = Sequence[str] | Sequence[int]


def map_type(keys: int, values: int = TensorProto.FLOAT) -> onnx.TypeProto:
    return helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))


def list_type(keys: int) -> onnx.TypeProto:
    return helper.make_sequence_type_proto(map_type(keys))


def key_type(keys: Keys) -> int:
    return TensorProto.STRING if isinstance(keys[0], str) else TensorProto.INT64


def model(
    nodes: Sequence[onnx.NodeProto], inputs: dict[str, onnx.TypeProto], outputs: dict[str, onnx.TypeProto]
) -> onnx.ModelProto:
    given, made = ([helper.make_value_info(*each) for each in values.items()] for values in (inputs, outputs))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(helper.make_graph(nodes, "maps", given, made), opset_imports=opsets, ir_version=10)


def vectorizer(vocabulary: Keys, source: str = "x", result: str = "y") -> onnx.NodeProto:
    node = helper.make_node("DictVectorizer", [source], [result], domain="ai.onnx.ml")
    name = "string_vocabulary" if isinstance(vocabulary[0], str) else "int64_vocabulary"
    node.attribute.append(helper.make_attribute(name, vocabulary))
    return node


def zipper(classes: Keys, source: str = "x", result: str = "y") -> onnx.NodeProto:
    node = helper.make_node("ZipMap", [source], [result], domain="ai.onnx.ml")
    name = "classlabels_strings" if isinstance(classes[0], str) else "classlabels_int64s"
    node.attribute.append(helper.make_attribute(name, classes))
    return node


def vectorize(vocabulary: Keys, values: int = TensorProto.FLOAT) -> onnx.ModelProto:
    row = helper.make_tensor_type_proto(values, [1, len(vocabulary)])
    return model([vectorizer(vocabulary)], {"x": map_type(key_type(vocabulary), values)}, {"y": row})


def zip_rows(classes: Keys) -> onnx.ModelProto:
    rows = helper.make_tensor_type_proto(TensorProto.FLOAT, [None, len(classes)])
    return model([zipper(classes)], {"x": rows}, {"y": list_type(key_type(classes))})


def vectorize_and_zip(vocabulary: Keys, classes: Keys) -> onnx.ModelProto:
    """Gives one map, in which each class has the value of the word at its position."""
    nodes = [vectorizer(vocabulary, result="row"), zipper(classes, source="row")]
    return model(nodes, {"x": map_type(key_type(vocabulary))}, {"y": list_type(key_type(classes))})


def identity(declared: onnx.TypeProto) -> onnx.ModelProto:
    return model([helper.make_node("Identity", ["x"], ["y"])], {"x": declared}, {"y": declared})
