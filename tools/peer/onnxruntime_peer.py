"""onnxruntime's side of `ortlite bench --against onnxruntime`, which carries this text and passes it to `python -c`.

The folder holds request.json and input_<number>.npy. It gets output_<number>.npy, result.json and version.txt.
"""

# ruff: noqa: E402
import sys

# With -c, Python would look for modules in the current folder first.
sys.path[:] = [entry for entry in sys.path if entry]

import json
import time
from pathlib import Path

NOT_INSTALLED = 3

try:
    import numpy as np
    import onnxruntime
except ImportError as error:
    print(error)
    sys.exit(NOT_INSTALLED)


def main(folder: Path, model: str) -> None:
    request = json.loads((folder / "request.json").read_text())
    inputs = {name: np.load(folder / f"input_{index}.npy") for index, name in enumerate(request["inputs"])}
    inputs = {name: array.astype(object) if array.dtype.kind == "U" else array for name, array in inputs.items()}
    provider = "CUDAExecutionProvider" if request["cuda"] else "CPUExecutionProvider"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = request["threads"]
    options.log_severity_level = 4

    start = time.perf_counter()
    settings = {"use_tf32": int(request["tf32"])} if request["cuda"] else {}
    session = onnxruntime.InferenceSession(model, options, providers=[(provider, settings)])
    load_ms = (time.perf_counter() - start) * 1e3
    if provider not in session.get_providers():
        sys.exit(f"this onnxruntime has no working {provider}")

    start = time.perf_counter()
    outputs = session.run(None, inputs)
    first_run_ms = (time.perf_counter() - start) * 1e3
    for index, output in enumerate(outputs):
        if isinstance(output, np.ndarray):
            np.save(folder / f"output_{index}.npy", output.astype(str) if output.dtype == object else output)

    times: list[float] = []
    end = time.perf_counter() + request["seconds"]
    while not times or (len(times) < request["runs"] if request["runs"] else time.perf_counter() < end):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append((time.perf_counter() - start) * 1e3)
    least, median, p90 = np.quantile(times, [0, 0.5, 0.9])
    result = {"load_ms": load_ms, "first_run_ms": first_run_ms, "median_ms": median, "p90_ms": p90, "min_ms": least}
    (folder / "result.json").write_text(json.dumps({**result, "runs": len(times)}))
    (folder / "version.txt").write_text(onnxruntime.__version__)


try:
    main(Path(sys.argv[1]), sys.argv[2])
except Exception as error:
    sys.exit(str(error).strip())
