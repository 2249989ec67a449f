"""onnxruntime's own tools: quantization with calibration, the transformer optimizer, and the profiler."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers import optimizer, profiler
from tokenizers import Tokenizer

from tests.python.stand_in.programs.common import SENTENCES, minilm, save

random = np.random.default_rng(0)
network = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    main (float[N,3,16,16] x) => (float[N,10] y) {
        a = Conv<pads = [1,1,1,1]>(x, first) b = Relu(a) c = Conv<strides = [2,2]>(b, second) d = Relu(c)
        e = Flatten(d) y = MatMul(e, last) }""")
for name, shape in {"first": (8, 3, 3, 3), "second": (8, 8, 3, 3), "last": (392, 10)}.items():
    network.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.2, shape).astype("f"), name))
onnx.save(network, "network.onnx")
pictures = random.normal(size=(8, 2, 3, 16, 16)).astype(np.float32)


class Reader:
    def __init__(self) -> None:
        self.feeds = ({"x": batch} for batch in pictures)

    def get_next(self) -> Any:
        return next(self.feeds, None)


results: dict[str, Any] = {}
quantization.quant_pre_process("network.onnx", "prepared.onnx")
for method in "MinMax", "Percentile":
    quantization.quantize_static(
        "prepared.onnx", "int8.onnx", Reader(), calibrate_method=quantization.CalibrationMethod[method]
    )
    made = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load("int8.onnx").graph.initializer}
    results |= {f"{method}_{name}": array for name, array in made.items()}
    # A result near a tie may move by a step, so it is held to the network's own.
    [exact], [rounded] = (
        onnxruntime.InferenceSession(file).run(None, {"x": pictures[0]}) for file in ("network.onnx", "int8.onnx")
    )
    assert np.abs(rounded - exact).max() < 0.05 * np.abs(exact).max()

fused = optimizer.optimize_model(str(minilm() / "onnx/model.onnx"), "bert", num_heads=12, hidden_size=384)
fused.save_model_to_file("fused.onnx")
results["fusions"] = [f"{name} {count}" for name, count in sorted(fused.get_fused_operator_statistics().items())]
ids = np.array([Tokenizer.from_file(str(minilm() / "tokenizer.json")).encode(SENTENCES[0]).ids])
feed = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": 0 * ids}
results["fused"] = onnxruntime.InferenceSession("fused.onnx").run(None, feed)[0][ids > 0]

# As a child process, which must have this one's engine.
command = [sys.executable, profiler.__file__, "--model", "network.onnx", "--samples", "3", "--thread_num", "1"]
report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
[trace] = Path().glob("onnxruntime_profile_*.json")
assert ('"kernel"' in trace.read_text()) == onnxruntime.InferenceSession.__module__.startswith("ortlite")
results["profiled_runs"] = trace.read_text().count('"model_run"')
[row] = [line.split() for line in report.splitlines() if line.endswith("CPU     \tMatMul")]
results["profiled_products"] = int(row[2])
save(**results)
