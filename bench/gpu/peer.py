"""Time the layers under cuDNN and cuBLAS, through PyTorch. Prints a line of JSON for each layer and precision."""

import argparse
import functools
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bench.gpu.layers import LAYERS, Layer

PAD_MODES = {"reflect": "reflect", "edge": "replicate"}
CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}


def milliseconds(work: Callable[[], object], device: str, runs: int) -> float:
    """From launch to completion, as `ortlite profile` times a step. A CUDA graph keeps Python out of it."""
    work()  # cuDNN tries its algorithms here.
    wait: Callable[[], None] = lambda: None  # noqa: E731
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            work()
        work, wait = graph.replay, torch.cuda.current_stream().synchronize
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        wait()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def time_layer(layer: Layer, dtype: Any, device: str, runs: int) -> tuple[float, float]:
    """The whole layer, and its convolution alone with zeros for padding. Each in the better of the two layouts."""
    measure = functools.partial(milliseconds, device=device, runs=runs)
    x = torch.randn((layer.batch, layer.inputs, *layer.size), dtype=dtype, device=device)
    weights = torch.randn(layer.weight_shape, dtype=dtype, device=device)
    if layer.operator == "MatMul":
        return (measure(lambda: x @ weights),) * 2
    rank = len(layer.size)
    window = {"stride": layer.stride, "dilation": layer.dilation, "groups": layer.groups}
    if layer.operator == "Conv":
        convolve = functools.partial(getattr(functional, f"conv{rank}d"), **window)
    else:
        window["output_padding"] = layer.output_padding
        convolve = functools.partial(getattr(functional, f"conv_transpose{rank}d"), **window)

    def pad_and_convolve(x: Any, weights: Any) -> Any:
        return convolve(functional.pad(x, [layer.padding] * 2 * rank, PAD_MODES[layer.mode]), weights)

    layouts = [(x, weights)]
    if rank in CHANNELS_LAST:
        layouts.append(tuple(each.contiguous(memory_format=CHANNELS_LAST[rank]) for each in (x, weights)))
    alone = min(measure(functools.partial(convolve, *operands, padding=layer.padding)) for operands in layouts)
    if layer.mode == "constant":
        return alone, alone
    return min(measure(functools.partial(pad_and_convolve, *operands)) for operands in layouts), alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="+", required=True)
    parser.add_argument("--layers", nargs="+", type=int, required=True, help="places in the list")
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--emulated", action="store_true", help="tiny layers, on the CPU")
    arguments = parser.parse_args()
    device = "cpu" if arguments.emulated else "cuda"
    version = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    torch.backends.cudnn.benchmark = True
    if not arguments.emulated:
        torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot be captured.
    for precision in arguments.precisions:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        dtype = torch.float16 if precision == "fp16" else torch.float32
        for index in arguments.layers:
            layer = LAYERS[index].tiny() if arguments.emulated else LAYERS[index]
            whole, alone = time_layer(layer, dtype, device, arguments.runs)
            timing = {"peer": version, "peer_ms": whole, "peer_unpadded_ms": alone}
            print(json.dumps({"name": layer.name, "precision": precision, **timing}), flush=True)


if __name__ == "__main__":
    main()
