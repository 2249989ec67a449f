"""One node each of ai.onnx.ml, Tokenizer and MurmurHash3, with inputs. Between them they have every attribute."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.python.cases.kit import floats, ints, op
from tests.python.check import Array

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
COMPARISONS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]

# Whole numbers, so that every type holds them.
X = floats(np.random.default_rng(0).integers(-3, 4, (21, 3)))
WITH_NAN = np.where(np.arange(X.size).reshape(X.shape) % 5 == 0, np.float32("nan"), X)


@dataclass
class Sample:
    node: onnx.NodeProto
    version: int  # Of the node's domain.
    inputs: dict[str, Any]  # Arrays, or a dict of numpy's scalars for a map.
    expected: list[Array] | None = None  # Without it, onnxruntime answers.

    def model(self) -> onnx.ModelProto:
        inputs = [helper.make_value_info(name, type_of(value)) for name, value in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.node.output]
        imports = [helper.make_opsetid("", 21), helper.make_opsetid(self.node.domain, self.version)]
        graph = helper.make_graph([self.node], "sample", inputs, outputs)
        return helper.make_model(graph, opset_imports=imports, ir_version=10)


def words(values: Any) -> Array:
    return np.array(values, object)


def type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, dict):
        keys, values = (type_of(np.array(list(part))) for part in (value.keys(), value.values()))
        return helper.make_map_type_proto(keys.tensor_type.elem_type, values)
    code = onnx.TensorProto.STRING if value.dtype.kind in "OU" else helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_type_proto(code, None)


def sample(kind: str, x: Any, /, version: int = 1, expected: list[Array] | None = None, **attributes: Any) -> Sample:
    """`x` is the input, or a list of them."""
    inputs = {f"x{number}": value for number, value in enumerate(x if isinstance(x, list) else [x])}
    domain = MICROSOFT if kind in ("Tokenizer", "MurmurHash3") else ML
    stored = {name: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for name, v in attributes.items()}
    node = op(kind, ",".join(inputs), "label,scores" if "Classifier" in kind else "y", domain=domain, **stored)
    return Sample(node, version, inputs, expected)


def reals(seed: int, count: int, low: float = -1, high: float = 1) -> list[float]:
    return [float(value) for value in np.random.default_rng(seed).uniform(low, high, count).astype(np.float32)]


def labels(count: int, integers: str, as_text: bool) -> dict[str, Any]:
    if as_text:
        return {"classlabels_strings": [f"class {number}" for number in range(count)]}
    return {integers: [5 + 2 * number for number in range(count)]}


def features() -> Iterator[Sample]:
    for x in X, X[0], X.reshape(7, 3, 3), X.astype(int).astype(str).astype(object):
        yield sample("ArrayFeatureExtractor", [x, ints([[2, 0], [0, 1]])])
    yield sample("Binarizer", X, threshold=-0.5)
    yield sample("Binarizer", X)
    yield sample("Binarizer", floats([np.nan, 1]), expected=[floats([0, 1])])
    yield sample("FeatureVectorizer", [X, X, X[:, :1]], inputdimensions=[2, 5, 1])
    yield sample("FeatureVectorizer", X[0], inputdimensions=[3])
    yield sample("Imputer", X, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=2.0)
    yield sample("Imputer", WITH_NAN, imputed_value_floats=[0.5], replaced_value_float=float("nan"))
    for dtype in np.int32, np.int64:
        expected = np.where(X == -1, [7, 8, 9], X).astype(dtype)
        yield sample("Imputer", ints(X, dtype), 1, [expected], imputed_value_int64s=[7, 8, 9], replaced_value_int64=-1)
    for norm, x in itertools.product(["MAX", "L1", "L2"], [np.vstack([X, 0 * X[:1]]), X[1]]):
        yield sample("Normalizer", x, norm=norm)
    yield sample("Scaler", X, offset=[0.5, 1.0, -2.0], scale=[2.0, 0.1, 3.0])
    yield sample("Scaler", X[0], offset=[0.5], scale=[2.0])


def encoders() -> Iterator[Sample]:
    texts, numbers = words([["b", "?"], ["a", "c"]]), ints([[2, 9], [0, -1]])
    for x in texts, numbers:
        yield sample("CategoryMapper", x, cats_strings=list("abca"), cats_int64s=[0, 2, -1, 4], default_int64=8)
        yield sample("CategoryMapper", x, cats_strings=["a"], cats_int64s=[0], default_string="other")
        yield sample("LabelEncoder", x, classes_strings=list("abc"), default_int64=8, default_string="other")
    lists: dict[str, Any] = {"strings": list("abc"), "int64s": [0, 2, -1], "floats": [0.0, 2.0, -1.0]}
    fed = {"strings": texts, "int64s": numbers, "floats": floats(numbers)}
    defaults: dict[str, Any] = {"strings": "other", "int64s": 8, "floats": 0.5}
    for version, keys, values in itertools.product([2, 4], lists, lists):
        attributes = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
        yield sample("LabelEncoder", fed[keys], version, **attributes, **{f"default_{values[:-1]}": defaults[values]})
    for source, target in itertools.product([np.int16, np.int32, np.int64, np.float32, np.float64, object], repeat=2):
        keys_of, values_of = (texts_or_numbers(dtype) for dtype in (source, target))
        tensors: dict[str, Any] = {
            "keys_tensor": keys_of[:3],
            "values_tensor": values_of[1:],
            "default_tensor": values_of[:1],
        }
        yield sample("LabelEncoder", keys_of[::-1], 4, [values_of[[0, 3, 2, 1]]], **tensors)
    repeats: dict[str, Any] = {"keys_floats": [1.0, 1.0, float("nan"), 0.0], "values_int64s": [1, 2, 3, 4]}
    for version, first in (2, 1), (4, 2):
        yield sample("LabelEncoder", floats([1, -np.nan, -0.0, 5]), version, [ints([first, 3, 4, -1])], **repeats)
    yield sample("OneHotEncoder", texts, cats_strings=list("cab"))
    yield sample("OneHotEncoder", X, cats_int64s=[3, 2, 1, 0, -1, -2, -3, 1], zeros=0)
    yield sample("OneHotEncoder", floats([1.7, -0.5, np.nan, 1e30]), cats_int64s=[1, 0])


def texts_or_numbers(dtype: Any) -> Array:
    return words(list("wxyz")) if dtype is object else np.array([3, -4, 5, 0], dtype)


def linear_models() -> Iterator[Sample]:
    for transform, count in itertools.product(TRANSFORMS, [1, 2, 3]):
        weights: dict[str, Any] = {"coefficients": reals(count, 3 * count, -0.02, 0.02), "post_transform": transform}
        weights["intercepts"] = reals(1, count, 0.7, 0.75) if transform == "PROBIT" else reals(1, count, -0.05, 0.05)
        names = labels(max(count, 2), "classlabels_ints", as_text=transform == "LOGISTIC")
        if (transform, count) != ("PROBIT", 1):
            yield sample("LinearClassifier", X, **weights, **names, multi_class=count % 2)
        if (transform, count) != ("LOGISTIC", 1):
            yield sample("LinearRegressor", X, **weights, targets=count)
    yield sample("LinearRegressor", X[0], coefficients=reals(0, 3))
    yield sample("LinearRegressor", X[:0], coefficients=reals(0, 3))
    yield sample("LinearRegressor", floats([[0]]), 1, [floats([[0.5]])], coefficients=[1.0], post_transform="LOGISTIC")
    tie: dict[str, Any] = {"coefficients": [0.0, 1.0, 1.0], "intercepts": [0.0] * 3, "classlabels_ints": [7, 8, 9]}
    yield sample("LinearClassifier", floats([1, 0, np.nan, -1], 4, 1), **tie, post_transform="NONE")


def support_vector_machines() -> Iterator[Sample]:
    for kernel in "LINEAR", "POLY", "RBF", "SIGMOID":
        function: dict[str, Any] = {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 3.0]}
        for one_class in 0, 1:
            vectors: dict[str, Any] = {"support_vectors": reals(1, 33), "n_supports": 11, "coefficients": reals(2, 11)}
            yield sample(
                "SVMRegressor", X, **function, **vectors, rho=[0.1], one_class=one_class, post_transform="NONE"
            )
        for counts, calibrated in itertools.product([[2, 9], [3, 1, 2, 10]], [False, True]):
            pairs = len(counts) * (len(counts) - 1) // 2
            model = function | labels(len(counts), "classlabels_ints", as_text=calibrated)
            model |= {"vectors_per_class": counts, "support_vectors": reals(3, 3 * sum(counts)), "rho": reals(4, pairs)}
            model |= {"coefficients": reals(5, (len(counts) - 1) * sum(counts))}
            model |= {"prob_a": reals(6, pairs, -3, -1), "prob_b": reals(7, pairs)} if calibrated else {}
            for transform in TRANSFORMS[:4] if kernel == "RBF" else TRANSFORMS[:1]:
                yield sample("SVMClassifier", X, **model, post_transform=transform)
    linear: dict[str, Any] = {"kernel_params": [0.0] * 3, "rho": [0.25]}
    yield sample("SVMRegressor", X, **linear, coefficients=reals(0, 3))
    yield sample("SVMClassifier", X, **linear, coefficients=reals(0, 9), classlabels_ints=[4, 5, 6])


def stumps(prefix: str, targets: list[int], low: float, high: float, suffix: str = "") -> dict[str, Any]:
    """Six trees of two splits, one for each comparison. Each leaf votes for each of `targets`."""
    trees, shift = range(6), len(targets)
    voters = list(itertools.product(trees, [1, 3, 4], targets))
    numbers = {
        "nodes_values": [float(value) for tree in trees for value in (tree % 3 - 1, 0, 0.5, 0, 0)],
        "nodes_hitrates": [1.0] * 30,
        f"{prefix}_weights": reals(shift, len(voters), low, high),
    }
    return {name + suffix: np.array(values) if suffix else values for name, values in numbers.items()} | {
        "nodes_treeids": [tree for tree in trees for _ in range(5)],
        "nodes_nodeids": [0, 1, 2, 3, 4] * 6,
        "nodes_modes": [mode for test in COMPARISONS for mode in (test, "LEAF", "BRANCH_LEQ", "LEAF", "LEAF")],
        "nodes_featureids": [feature for tree in trees for feature in (tree % 3, 0, (tree + shift) % 3, 0, 0)],
        "nodes_truenodeids": [1, 0, 3, 0, 0] * 6,
        "nodes_falsenodeids": [2, 0, 4, 0, 0] * 6,
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0, 0, 1, 0, 0] * 3,
        f"{prefix}_treeids": [tree for tree, _, _ in voters],
        f"{prefix}_nodeids": [node for _, node, _ in voters],
        f"{prefix}_ids": [target for _, _, target in voters],
    }


def tree_ensembles() -> Iterator[Sample]:
    trees: dict[str, Any]
    for version, aggregate, count in itertools.product([1, 3], AGGREGATES, [1, 3]):
        trees = stumps("target", [0, 2, 1][:count], -1, 1) | {"n_targets": count, "aggregate_function": aggregate}
        x = X if count == 1 else WITH_NAN
        yield sample("TreeEnsembleRegressor", x, version, **trees, base_values=reals(0, count))
    for version, transform in itertools.product([1, 3], TRANSFORMS):
        trees = stumps("target", [0, 1], 0.05, 0.15) | {"n_targets": 2, "post_transform": transform}
        yield sample("TreeEnsembleRegressor", X[:2], version, **trees)
        # Votes for several classes, and each way of writing one score for two.
        for classes, targets, low, bases in [
            (3, [0, 1, 2], 0, 3),
            (4, [3, 1], -0.1, 0),
            (2, [0], 0, 0),
            (2, [0], -0.15, 1),
            (2, [1], -0.15, 0),
        ]:
            if (transform, classes, low) == ("LOGISTIC", 2, 0) or (transform == "PROBIT" and classes != 3):
                continue
            trees = stumps("class", targets, low, 0.15) | labels(
                classes, "classlabels_int64s", as_text=classes == 3 or bases == 1
            )
            base = reals(0, bases, 0, 0.05) or None
            yield sample("TreeEnsembleClassifier", X, version, **trees, base_values=base, post_transform=transform)
    wide: dict[str, Any] = {"base_values_as_tensor": np.array([0.1, 0.2, 0.3])}
    x = WITH_NAN.astype(np.float64)
    yield sample("TreeEnsembleRegressor", x, 3, **stumps("target", [0, 2, 1], -1, 1, "_as_tensor"), **wide, n_targets=3)
    trees = stumps("class", [0, 2], -1, 1, "_as_tensor") | labels(3, "classlabels_int64s", as_text=False)
    yield sample("TreeEnsembleClassifier", x, 3, **trees, **wide)


def departures() -> Iterator[Sample]:
    """Trees of one leaf, on which onnxruntime contradicts the specification."""
    leaf: dict[str, Any] = {f"nodes_{name}ids": [0] for name in ("tree", "node", "feature", "truenode", "falsenode")}
    leaf |= {"nodes_modes": ["LEAF"], "nodes_values": [0.0], "classlabels_int64s": [5, 7]}
    both: dict[str, Any] = {"class_treeids": [0, 0], "class_nodeids": [0, 0], "class_weights": [0.25, 0.125]}
    expected = [ints([5]), floats([[0.25, 0.125]])]
    yield sample("TreeEnsembleClassifier", X[:1], 3, expected, **leaf, **both, class_ids=[0, 1])
    expected = [ints([7]), floats(1 / (1 + np.exp([[0.375, -0.375]])))]
    yield sample(
        "TreeEnsembleClassifier", X[:1], 3, expected, **leaf, **both, class_ids=[0, 0], post_transform="LOGISTIC"
    )
    half: dict[str, Any] = {"class_treeids": [0], "class_nodeids": [0], "class_ids": [0], "class_weights": [0.75]}
    expected = [ints([7]), floats([[-0.674574, 0.674574]])]
    yield sample("TreeEnsembleClassifier", X[:1], 3, expected, **leaf, **half, post_transform="PROBIT")
    del leaf["classlabels_int64s"]
    votes = {name.replace("class", "target"): values for name, values in both.items()} | {"target_ids": [0, 0]}
    yield sample("TreeEnsembleRegressor", X[:1], 3, [floats([[0.375]])], **leaf, **votes, n_targets=1)
    expected = [floats([[1.375, 2]])]
    yield sample("TreeEnsembleRegressor", X[:1], 3, expected, **leaf, **votes, n_targets=2, base_values=[1.0, 2.0])


def trees_by_position() -> Iterator[Sample]:
    """A tree of one split for each comparison, and one for a set."""
    for aggregate, transform in [(0, 0), (1, 1), (2, 2), (3, 0), (1, 3), (0, 4)]:
        yield sample(
            "TreeEnsemble",
            WITH_NAN,
            5,
            aggregate_function=aggregate,
            post_transform=transform,
            n_targets=2,
            tree_roots=list(range(7)),
            nodes_modes=ints(range(7), np.uint8),
            nodes_featureids=[0, 1, 2, 0, 1, 2, 0],
            nodes_splits=floats([0, 1, -1, 0.5, 2, 1, 0]),
            nodes_hitrates=floats([1] * 7),
            nodes_missing_value_tracks_true=[1, 0, 0, 1, 1, 0, 0],
            nodes_truenodeids=list(range(0, 14, 2)),
            nodes_falsenodeids=list(range(1, 14, 2)),
            nodes_trueleafs=[1] * 7,
            nodes_falseleafs=[1] * 7,
            membership_values=floats([1, 3, 2, np.nan]),
            leaf_targetids=[0, 0, 1, 1] * 3 + [0, 0],
            leaf_weights=floats(np.arange(1, 15) / 16),
        )


def maps() -> Iterator[Sample]:
    yield sample("ZipMap", X, classlabels_int64s=[3, 1, 2])
    yield sample("ZipMap", X[0], classlabels_strings=list("abc"))
    yield sample("DictVectorizer", {"c": np.float32(0.5), "?": np.float32(1)}, string_vocabulary=list("abc"))
    yield sample("DictVectorizer", {4: np.float32(0.5), 9: np.float32(1)}, int64_vocabulary=[5, 4])
    for form, target in itertools.product(["DENSE", "SPARSE"], ["TO_FLOAT", "TO_STRING", "TO_INT64"]):
        yield sample("CastMap", {3: np.float32(-2.5), 0: np.float32(1)}, cast_to=target, map_form=form, max_map=5)
    # onnxruntime's Python package can feed only maps of float32.
    for row in ints([[0, 3]]), np.array([[0, 0.1]]):
        yield sample("DictVectorizer", {"c": row[0, 1]}, 1, [row], string_vocabulary=["a", "c"])
    for row in words([["", "text"]]), np.array([[0, 0.1]]):
        yield sample("DictVectorizer", {4: row[0, 1]}, 1, [row], int64_vocabulary=[5, 4])
    yield sample("CastMap", {3: "-2.5", 0: "1"}, 1, [floats([[1, -2.5]])])


def text() -> Iterator[Sample]:
    sentences = words([["One two, thrée.", ""], ["a bb;;ccc", "日本語 x_1"]])
    ways: list[dict[str, Any]] = [
        {"tokenexp": pattern}
        for pattern in ("[a-zA-Z0-9_]+", r"\b\w\w+\b", r"\b\w{3,}\b", r"\w+", r"\b[a-z]{2,}\b", "a|a b|c*", "[^ ]+")
    ]
    ways += [{"separators": [" ", "[;,.]"]}, {"separators": ["b+", "x*"]}, {"separators": [r"\b\w\w+\b"]}]
    for way, (mark, least) in itertools.product(ways, [(0, 1), (1, 2)]):
        yield sample("Tokenizer", sentences, mark=mark, mincharnum=least, pad_value="#", **way)
    for x in sentences[1], words([""]), words([]), sentences[:0], sentences[:, :0]:
        yield sample("Tokenizer", x, mark=1, mincharnum=1, pad_value="", tokenexp=".")
        yield sample("Tokenizer", x, mark=0, mincharnum=1, pad_value="", separators=[""])
    yield sample("MurmurHash3", words(["abcdefghi"[:length] for length in range(10)] + ["é"]), seed=42, positive=0)
    for dtype in np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64:
        yield sample("MurmurHash3", np.abs(X).astype(dtype), seed=-1)


@cache
def samples() -> list[Sample]:
    models = linear_models, support_vector_machines, tree_ensembles, departures, trees_by_position
    return [item for source in (features, encoders, *models, maps, text) for item in source()]


def node_with(op_type: str, attributes: set[str], label: str) -> onnx.NodeProto:
    """A node that has at least these attributes, and all else that they must fit."""
    nodes = (item.node for item in samples() if item.node.op_type == op_type)
    node = copy.copy(next(node for node in nodes if attributes <= {attribute.name for attribute in node.attribute}))
    node.name = label
    node.output[:] = [f"{label} {output}" for output in node.output]
    return node
