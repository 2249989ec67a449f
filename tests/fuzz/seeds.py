"""The fuzzers' first inputs, made from the cases of the other tests."""

import io
import tempfile
import unittest
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.python import check, classical, suite, test_microsoft, test_microsoft_quantized
from tests.python.cases import field, files
from tests.python.cases.kit import count, floats, ints, op
from tests.python.contrib import cases as contrib
from tests.python.networks import Network
from tests.python.searches.cases import cases
from tests.python.searches.operators import singles
from tests.python.sweep.samples import samples, untyped

MOST_BYTES = 64 << 10
MOST_OF_A_FORM = 2
MOST_OF_AN_OPERATOR = 12


def holding(model: onnx.ModelProto, inputs: dict[str, Any]) -> onnx.ModelProto:
    """Makes the values the defaults of the inputs, whose types and shapes become free."""
    graph = model.graph
    for name, value in inputs.items():
        if isinstance(value, list):
            parts = {f"{name}{n}": part for n, part in enumerate(value)}
            graph.node.insert(0, op("SequenceConstruct" if parts else "SequenceEmpty", ",".join(parts), name))
        elif value is None:
            parts = {}
            graph.node.insert(0, op("Optional", "", name))
        else:
            parts = {name: value}
        graph.initializer.extend(numpy_helper.from_array(np.asarray(part), key) for key, part in parts.items())
    stored = [tensor.name for tensor in graph.initializer]
    graph.ClearField("input")
    graph.input.extend(untyped(*sorted(stored, key=lambda name: name not in inputs)))
    graph.ClearField("value_info")
    for output in graph.output:
        output.ClearField("type")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def single_operators() -> Iterator[onnx.ModelProto]:
    for candidates in samples().values():
        for sample in candidates:
            graph = helper.make_graph([sample.node], "seed", [], untyped(*filter(None, sample.node.output)))
            model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", sample.opset)])
            yield holding(model, sample.inputs)
    for case in suite.default_domain_cases():
        if len(case.model.graph.node) <= 12 and "_expanded" not in case.name:
            yield holding(case.model, case.inputs)


def microsoft_operators() -> list[onnx.ModelProto]:
    """Those tests run with a stand-in for the command, which takes down their models."""
    models = []

    def take_down(_command: str, case: Path, _flags: list[str]) -> None:
        inputs = {file.stem: np.load(file) for file in case.glob("*.npy")}
        models.append(holding(onnx.load(case / "model.onnx"), inputs))

    with mock.patch.object(check, "fault", take_down):
        for module in test_microsoft, test_microsoft_quantized:
            unittest.defaultTestLoader.loadTestsFromModule(module).run(unittest.TestResult())
    for case in (case for group in contrib.GROUPS for case in contrib.cases_of(group)):
        models.append(holding(case.model(constant=False), case.fed(constant=False)))
    return models


def searches() -> Iterator[onnx.ModelProto]:
    """One of those that differ only in their numbers."""
    forms: Counter[object] = Counter()
    for case in cases().values():
        form = case.search.op_type, case.search.form, tuple(case.search.inputs()), case.search.outputs
        forms[form] += 1
        if forms[form] == 1:
            yield holding(case.search.model(), case.search.feeds())
    for single in singles().values():
        yield holding(single.model(), single.feeds())


def mixtures() -> Iterator[onnx.ModelProto]:
    """Those of the tests are too large."""
    routed = {"x": count(3, 16) / 50, "router": count(3, 2)}
    plain = {"up": count(2, 16, 16) / 500, "down": count(2, 16, 16) / 500}
    codes = count(2, 16, 8).astype(np.int64).astype(np.uint8)
    quantized = {"up": codes, "down": codes, "scales": count(2, 16) / 100}
    for kind, names, weights in ("MoE", "up,,down", plain), ("QMoE", "up,scales,,down,scales", quantized):
        node = op(kind, f"x,router,{names}", domain="com.microsoft", k=1)
        graph = helper.make_graph([node], "seed", [], untyped("y"))
        yield holding(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), routed | weights)


def classical_operators() -> Iterator[onnx.ModelProto]:
    """A map stays an input, for which the fuzzer makes a value."""
    for sample in classical.samples():
        takes_map = isinstance(sample.inputs["x0"], dict)
        yield sample.model() if takes_map else holding(sample.model(), sample.inputs)
    for case in suite.classical_cases():
        yield holding(case.model, case.inputs)


def field_cases(folder: Path) -> Iterator[onnx.ModelProto]:
    field.write(folder)
    for case in check.find_cases(folder):
        model = onnx.load(case / "model.onnx", load_external_data=False)
        yield holding(model, {file.stem: np.load(file) for file in case.glob("*.npy")})


def networks() -> Iterator[onnx.ModelProto]:
    """What the passes fuse, at sizes that get the fast kernels."""
    scale = count(16)
    wide: dict[str, Any] = {"inputs": 16, "outputs": 16}
    matrix = count(16, 264) / 1000

    def norm(n: Network) -> str:
        return n.add("Relu", n.add("InstanceNormalization", n.conv("x", **wide), scale, scale))

    def depthwise(n: Network) -> str:
        clipped = n.add("Clip", n.conv("x", 1, (0, 0), **wide), floats(0), floats(6))
        return n.add("Conv", clipped, n.weights(3, 16, 1), group=16, pads=[1] * 2 * n.rank)

    def circular(n: Network) -> str:
        end = n.add("Slice", "x", ints([-1]), ints([99]), ints([2]))
        return n.conv(n.add("Concat", end, "x", axis=2), pads=(0, 0), **wide)

    def attention(n: Network) -> str:
        scores = n.add("Mul", n.add("MatMul", "x", n.add("Transpose", "x", perm=swapped(n))), floats(0.25))
        return n.add("MatMul", n.add("Softmax", scores, axis=-1), "x")

    def swapped(n: Network) -> list[int]:
        return [*range(n.rank), n.rank + 1, n.rank]

    def linear(n: Network) -> str:
        last = n.add("Transpose", "x", perm=[0, *range(2, n.rank + 2), 1])
        return n.add(
            "Gelu", n.add("Add", n.add("MatMul", n.add("LayerNormalization", last, scale), matrix), count(264))
        )

    def rounded(n: Network, x: str) -> str:
        form = floats(0.1), ints(3, np.uint8)
        return n.add("DequantizeLinear", n.add("QuantizeLinear", x, *form), *form)

    def quantized(n: Network) -> str:
        x = rounded(n, "x")
        weights = n.add("DequantizeLinear", (n.weights(3, 16, 16) * 99).astype(np.int8), scale / 99, axis=0)
        conv = n.add("Conv", x, weights, scale, pads=[1] * 2 * n.rank)
        return rounded(n, n.add("Add", rounded(n, n.add("Relu", conv)), x))

    recipes: list[Callable[[Network], str]] = [
        quantized,
        norm,
        depthwise,
        circular,
        attention,
        linear,
        lambda n: n.conv(norm(n), 1, (0, 0), **wide),
        lambda n: n.add("Add", n.conv(n.pad("x", 2, "reflect"), 5 if n.rank < 3 else 3, (0, 0), **wide), floats(1)),
        lambda n: n.add("Add", "x", n.add("BatchNormalization", n.conv("x", **wide), *[scale] * 4)),
        lambda n: n.conv(n.add("LeakyRelu", "x"), stride=2, inputs=16, outputs=3),
        lambda n: n.conv("x", inputs=16, outputs=1),
        lambda n: n.add("ConvTranspose", "x", n.weights(3, 16, 16), strides=[2] * n.rank),
        lambda n: n.resize(n.pool(n.conv("x", dilation=2, **wide)), 2, mode="linear"),
        lambda n: n.unet(n.conv("x", inputs=16), 1),
    ]
    for rank, side in (1, 33), (2, 12), (3, 4):
        for recipe in recipes:
            network = Network(rank)
            yield holding(network.model(recipe(network)), {"x": count(1, 16, *[side] * rank) / 1000})


def write_models(folder: Path) -> None:
    taken: Counter[object] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        models = [*field_cases(Path(scratch)), *networks(), *searches()]
    lone_nodes = [*single_operators(), *microsoft_operators(), *mixtures(), *classical_operators()]
    for model in sorted(lone_nodes, key=lambda model: model.ByteSize()):
        node = model.graph.node[-1]
        texts = tuple((attribute.name, attribute.s) for attribute in node.attribute)
        name, form = (node.domain, node.op_type), (node.domain, node.op_type, tuple(map(bool, node.input)), texts)
        taken[form] += 1
        if taken[form] == 1 or (taken[form] <= MOST_OF_A_FORM and taken[name] < MOST_OF_AN_OPERATOR):
            taken[name] += 1
            models.append(model)
    for number, model in enumerate(models):
        if model.ByteSize() <= MOST_BYTES:
            (folder / f"{number}.onnx").write_bytes(model.SerializeToString())


def write_arrays(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files.write(Path(scratch))
        for file in Path(scratch).glob("npy_*/x.npy"):
            (folder / f"{file.parent.name}.npy").write_bytes(file.read_bytes())
    arrays: dict[str, Any] = {
        f"a{n}": count(2, 3).astype(t) for n, t in enumerate(["?", ">i2", "f2", "c8", "U3", "S2"])
    }
    for name, array in arrays.items():
        np.save(folder / name, array)
    for number, save in enumerate([np.savez, np.savez_compressed]):
        for members in arrays, {"x": count(3)}:
            archive = io.BytesIO()
            save(archive, **members)
            (folder / f"{number}-{len(members)}.npz").write_bytes(archive.getvalue())
