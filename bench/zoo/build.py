"""Turn stored graphs into runnable models: `python -m bench.zoo.build OUT [NAME...] [--shape 8x3x97x129]`.

Writes OUT/NAME/model.onnx with seeded random weights, x.npy, and onnxruntime's unoptimized result for each output as
expected/OUTPUT.npy. A model that is already there and current is kept.
"""

import argparse
import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from tests.python import oracle
from tests.python.check import Array

GRAPHS = Path(__file__).parent / "graphs"
NAMES = sorted(graph.stem for graph in GRAPHS.glob("*.graph"))
VOCABULARY_SIZE = 30522


def fill_weights(model: onnx.ModelProto, rng: np.random.Generator) -> None:
    for tensor in model.graph.initializer:
        if tensor.doc_string.startswith("std="):
            values = rng.standard_normal(tuple(tensor.dims), np.float32) * np.float32(tensor.doc_string[4:])
            tensor.raw_data = values.tobytes()
            tensor.ClearField("doc_string")


def sample_input(model: onnx.ModelProto, shape: Sequence[int], rng: np.random.Generator) -> Array:
    if model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT64:
        return rng.integers(0, VOCABULARY_SIZE, shape, np.int64)
    return rng.standard_normal(shape, np.float32)


def with_exact_means(model: onnx.ModelProto) -> bytes:
    """onnxruntime sums a ReduceMean in float32, which on a large picture errs by more than the tolerance."""
    exact = onnx.ModelProto()
    exact.CopyFrom(model)
    del exact.graph.node[:]
    for node in model.graph.node:
        if node.op_type != "ReduceMean":
            exact.graph.node.append(node)
            continue
        data, mean = f"{node.output[0]}/float64 data", f"{node.output[0]}/float64"
        exact.graph.node.append(onnx.helper.make_node("Cast", node.input[:1], [data], to=onnx.TensorProto.DOUBLE))
        exact.graph.node.append(node)
        exact.graph.node[-1].input[0], exact.graph.node[-1].output[0] = data, mean
        exact.graph.node.append(onnx.helper.make_node("Cast", [mean], node.output, to=onnx.TensorProto.FLOAT))
    return bytes(exact.SerializeToString())


def build(name: str, root: Path, shape: Sequence[int] | None = None) -> Path:
    """Returns the case folder of one model, at its usual input shape unless another is given."""
    out = root / name
    graph = (GRAPHS / f"{name}.graph").read_bytes()
    stamp = out / "fingerprint"
    fingerprint = hashlib.sha256(graph + Path(__file__).read_bytes() + repr(list(shape or ())).encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == fingerprint:
        return out
    print(f"building {out}", file=sys.stderr)
    rng = np.random.default_rng(0)
    model = onnx.load_from_string(graph)
    fill_weights(model, rng)
    recipe = json.loads(model.doc_string)
    x = sample_input(model, shape or recipe["input"], rng)
    (out / "expected").mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    (out / "tolerance").write_text(str(recipe["tolerance"]))
    (out / "model.onnx.data").unlink(missing_ok=True)  # onnx would append to it.
    expected = oracle.run(with_exact_means(model), {"x": x})
    onnx.save(model, out / "model.onnx", save_as_external_data=recipe["external_data"], location="model.onnx.data")
    np.save(out / "x.npy", x)
    for output, y in expected.items():
        np.save(out / "expected" / f"{output}.npy", y)
    stamp.write_text(fingerprint)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; all by default")
    parser.add_argument("--shape", type=lambda text: [int(size) for size in text.split("x")])
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    for name in arguments.names or NAMES:
        build(name, arguments.out, arguments.shape)


if __name__ == "__main__":
    main()
