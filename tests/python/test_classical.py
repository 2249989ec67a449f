"""The operators of classical models against onnxruntime, at each version and with each type of their schemas."""

import copy
import json
import tempfile
import unittest
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.defs import OpSchema

from tests.python import classical, oracle, schemas, suite
from tests.python.classical import ML, Sample
from tests.python.testing import CUDASIM, MODES, query

NUMBERS = {"float": np.float32, "double": np.float64, "int32": np.int32, "int64": np.int64, "float16": np.float16}
# Their attributes fix the input's type, so they have samples for each.
TYPED = {"CastMap", "CategoryMapper", "DictVectorizer", "LabelEncoder", "ZipMap", "Tokenizer", "MurmurHash3"}


def answer(sample: Sample) -> list[Any]:
    if sample.expected:
        return sample.expected
    model = sample.model()
    for attribute in model.graph.node[0].attribute:
        if attribute.name == "post_transform" and attribute.i in (1, 2):
            attribute.i = 3 - attribute.i  # It mistakes TreeEnsemble's SOFTMAX and LOGISTIC for each other.
    results: list[Any] = list(oracle.run(model.SerializeToString(), sample.inputs, threads=1).values())
    if sample.node.op_type == "ZipMap":
        return [[{key: np.float32(value) for key, value in row.items()} for row in results[0]]]
    return results


def schema_of(sample: Sample) -> OpSchema:
    return [s for s in schemas.versions(ML)[sample.node.op_type] if s.since_version <= sample.version][-1]


def retyped(sample: Sample) -> Iterator[Sample]:
    """onnxruntime lacks most types, but whole numbers have the same answer in all."""
    x = sample.inputs["x0"]
    if sample.node.op_type in TYPED or x.dtype != np.float32 or not np.isin(x[~np.isnan(x)], range(-9, 9)).all():
        return
    schema, expected = schema_of(sample), answer(sample)
    parameter = schema.inputs[0].type_str
    for dtype in (
        NUMBERS[name] for name in schemas.element_types(schema, parameter) if name not in ("float", "string")
    ):
        if np.dtype(dtype).kind == "i" and (np.isnan(x).any() or sample.node.op_type == "Imputer"):
            continue
        node = copy.deepcopy(sample.node)
        for attribute in node.attribute:
            if attribute.t.data_type == onnx.TensorProto.FLOAT:
                attribute.t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(dtype)))
        inputs = {name: v.astype(dtype) if v.dtype == np.float32 else v for name, v in sample.inputs.items()}
        keeps_type = schema.outputs[0].type_str == parameter
        yield Sample(node, sample.version, inputs, [y.astype(dtype) for y in expected] if keeps_type else expected)


def variants() -> list[Sample]:
    found = [replace(sample, expected=answer(sample)) for sample in classical.samples()]
    found += [variant for sample in found for variant in retyped(sample)]
    # Version 5 deprecates these, and onnxruntime refuses them there.
    return found + [replace(sample, version=5) for sample in found if sample.version == 3]


def type_text(declared: onnx.TypeProto) -> str:
    """As the schemas write it."""

    def name(code: int) -> str:
        return str(onnx.TensorProto.DataType.Name(code)).lower()

    if declared.HasField("map_type"):
        return f"map({name(declared.map_type.key_type)}, {name(declared.map_type.value_type.tensor_type.elem_type)})"
    return f"tensor({name(declared.tensor_type.elem_type)})"


class ClassicalTest(unittest.TestCase):
    variants = variants()

    def test_each_version_has_samples_of_each_type_and_attribute(self) -> None:
        missing = set()
        for name, history in schemas.versions(ML).items():
            for schema in history:
                own = [s for s in self.variants if s.node.op_type == name and schema_of(s) is schema]
                allowed = {
                    constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints
                }
                wanted = {*allowed.get(schema.inputs[0].type_str, [schema.inputs[0].type_str]), *schema.attributes}
                found = {type_text(classical.type_of(sample.inputs["x0"])) for sample in own}
                found |= {attribute.name for sample in own for attribute in sample.node.attribute}
                missing |= {(name, schema.since_version, item) for item in wanted - found}
        self.assertEqual(missing, set())

    def test_results(self) -> None:
        root, folders = Path(self.enterContext(tempfile.TemporaryDirectory())), []
        for number, sample in enumerate(self.variants):
            dtype = getattr(sample.inputs["x0"], "dtype", "map")
            folder = root / f"{sample.node.op_type}-{sample.version}-{dtype}-{number}"
            folders.append(suite.write_case(folder, sample.model(), sample.inputs.values(), answer(sample)))
            tolerance = 2**-10 if str(dtype) == "float16" else 1e-5
            (folder / "data.json").write_text(json.dumps({"rtol": tolerance, "atol": tolerance}))
        for mode, flags in MODES.items():
            with self.subTest(mode):
                suite.assert_all_pass(folders, flags)
        with self.subTest("emulated CUDA"):
            results = query("test", *folders[::7], "--device", "cuda", command=CUDASIM)["cases"]
            self.assertEqual([result for result in results if result["error"]], [])
