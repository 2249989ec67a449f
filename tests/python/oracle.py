"""onnxruntime, as the tests and benchmarks use it."""

from pathlib import Path
from typing import Any

import onnxruntime

from tests.python.check import Array

VERSION: str = onnxruntime.__version__

# Its warnings about the models, and errors that it also raises, would bury ours.
onnxruntime.set_default_logger_severity(4)


def session(model: Path | bytes, optimize: bool = False, threads: int = 0) -> Any:
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(model: Path | bytes, inputs: dict[str, Array], optimize: bool = False, threads: int = 0) -> dict[str, Array]:
    """The outputs by name, in the model's order."""
    loaded = session(model, optimize, threads)
    return dict(zip((output.name for output in loaded.get_outputs()), loaded.run(None, inputs), strict=True))
