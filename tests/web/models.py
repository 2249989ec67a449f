"""The small models and arrays that the scripts use."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, parser

from tests.python import maps

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
ADD = """g (float[width] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
    negated = Neg(x) [sum] y = Sub(w, negated) }"""
BRANCH = """g (float[2] x) => (float[2] y) <bool yes = {1}> {
    y = If<then_branch = t () => (float[2] a) { w = Constant<value = float[2] {1, 2}>() a = Add(x, w) },
           else_branch = e () => (float[2] b) { b = Neg(x) }>(yes) }"""
GREEDY = """g (int64[1] count) => (float[1] y) <int64 axis = {0}> {
    ones = ConstantOfShape<value = float[1] {1}>(count) sums = CumSum(ones, axis) y = ReduceSum(sums) }"""
ENDLESS = """g (int64[1] rounds) => (float y) <float zero = {0}, float one = {1}> {
    y = Loop<body = b (int64 i, bool go, float sum) => (bool on, float next) { on = Identity(go) next = Add(sum, one) }>
        (rounds, , zero) }"""
SQUARE = "g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"
MARKUP = "<img src=x onerror=alert(1)>"


def parse(graph: str) -> onnx.ModelProto:
    return parser.parse_model(HEADER + graph)


def move_out(tensor: TensorProto, location: str) -> None:
    tensor.ClearField("float_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)


def external(location: str) -> onnx.ModelProto:
    model = parse(ADD)
    move_out(model.graph.initializer[0], location)
    return model


def identities(inputs: Sequence[tuple[str, onnx.TypeProto]]) -> onnx.ModelProto:
    """Each output is named after its input, with " 2"."""
    model = parse("g () => () {}")
    for name, kind in inputs:
        model.graph.node.append(helper.make_node("Identity", [name], [f"{name} 2"]))
        model.graph.input.append(helper.make_value_info(name, kind))
        model.graph.output.append(helper.make_value_info(f"{name} 2", kind))
    return model


def kinds() -> onnx.ModelProto:
    types = {"integers": "INT64", "texts": "STRING", "flags": "BOOL", "halves": "FLOAT16", "nibbles": "INT4"}
    inputs = [(name, helper.make_tensor_type_proto(getattr(TensorProto, kind), None)) for name, kind in types.items()]
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    inputs += [("list", helper.make_sequence_type_proto(floats)), ("maybe", helper.make_optional_type_proto(floats))]
    return identities([*inputs, ("__proto__", floats)])


def write(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    awkward = "w #1?.data"
    secret = folder.parent / "secret.data"
    for file in folder / awkward, secret:
        file.write_bytes(np.array([1, 2], np.float32).tobytes())
    (folder / "link.data").unlink(missing_ok=True)
    (folder / "link.data").symlink_to(secret)
    branch = parse(BRANCH)
    move_out(branch.graph.node[0].attribute[0].g.node[0].attribute[0].t, awkward)
    models = {
        "add": parse(ADD),
        "greedy": parse(GREEDY),
        "endless": parse(ENDLESS),
        "square": parse(SQUARE),
        "kinds": kinds(),
        "maps": maps.vectorize_and_zip(["a", "b"], [10, 20]),
        "map_kinds": identities(
            [
                ("one", maps.map_type(TensorProto.INT64, TensorProto.STRING)),
                ("many", maps.list_type(TensorProto.STRING)),
            ]
        ),
        "markup": identities([(MARKUP, helper.make_tensor_type_proto(TensorProto.FLOAT, [1, 3, MARKUP, "width"]))]),
        "external": external(awkward),
        "external_in_branch": branch,
        "climbing": external("a/../../secret.data"),
        "absolute": external("/secret.data"),
        "escaped": external("%2e%2e/secret.data"),
        "linked": external("link.data"),
    }
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())

    counts = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    np.save(folder / "plain.npy", counts)
    np.save(folder / "column_major.npy", np.asfortranarray(counts))
    np.save(folder / "big_endian.npy", counts.astype(">f8"))
    np.save(folder / "objects.npy", counts.astype(object))
    np.save(folder / "pair.npy", np.ones(2))
    np.save(folder / "x.npy", np.zeros(2))
    np.save(folder / "halves.npy", np.array([0.5, 1.5], np.float16))
    np.save(folder / "rounds.npy", np.array([2**62]))
    (folder / "cut.npy").write_bytes((folder / "plain.npy").read_bytes()[:-1])
