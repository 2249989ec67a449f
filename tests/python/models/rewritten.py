"""Pass small seeded networks through onnxruntime's transformer optimizer and quantizers, and run what they write.

The answers are onnxruntime's for the rewritten model. Where it has no kernel for the CPU, they are the original's.
"""

import argparse
import copy
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.transformers import optimizer
from torch import Tensor, nn

from tests.python import check, oracle
from tests.python.check import Array
from tests.python.models import diffusion
from tests.python.models.export import MaskedWhisper, Outputs, causal_mask

HEADS, WIDTH = 4, 64
Network = tuple[nn.Module, dict[str, Tensor]]


def text() -> dict[str, Tensor]:
    return {"input_ids": torch.randint(3, 90, (2, 12)), "attention_mask": torch.tensor([[1] * 12, [1] * 7 + [0] * 5])}


class MaskedDecoder(Outputs):
    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        ids, mask = values
        return super().forward(ids, causal_mask(mask, ids.shape[1]))


def hidden_states(kind: Any, inputs: dict[str, Tensor], wrapper: type[Outputs], **sizes: Any) -> Network:
    config = kind.config_class(attn_implementation="eager", use_cache=False, **sizes)
    names = [*inputs, "decoder_attention_mask"] if wrapper is MaskedWhisper else list(inputs)
    return wrapper(kind(config), names, ["last_hidden_state"]), inputs


def bert() -> Network:
    inputs = text() | {"token_type_ids": torch.randint(2, (2, 12))}
    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 2, "intermediate_size": 128}
    return hidden_states(transformers.BertModel, inputs, Outputs, vocab_size=99, **sizes)


def gpt2() -> Network:
    return hidden_states(
        transformers.GPT2Model, text(), MaskedDecoder, vocab_size=99, n_embd=WIDTH, n_head=HEADS, n_layer=2
    )


def t5() -> Network:
    sizes = {"d_model": WIDTH, "num_heads": HEADS, "d_kv": WIDTH // HEADS, "d_ff": 128, "num_layers": 2}
    return hidden_states(transformers.T5EncoderModel, text(), Outputs, vocab_size=99, **sizes)


def whisper() -> Network:
    inputs = {"input_features": torch.randn(2, 80, 40), "decoder_input_ids": torch.randint(90, (2, 5))}
    sizes = {"layers": 1, "attention_heads": HEADS, "ffn_dim": 128}
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    tokens = {"vocab_size": 99, "pad_token_id": 0, "max_source_positions": 20}
    return hidden_states(transformers.WhisperModel, inputs, MaskedWhisper, d_model=WIDTH, **both, **tokens)


def unet() -> Network:
    inputs = {"latent": torch.randn(2, 4, 8, 8), "step": torch.tensor([981, 21]), "text": torch.randn(2, 7, 48)}
    return diffusion.UNet(32, 48), inputs


def vae() -> Network:
    return diffusion.Vae(32, 64), {"picture": torch.randn(1, 3, 16, 16), "noise": torch.randn(1, 4, 8, 8)}


# With the optimizer's name for each.
NETWORKS: dict[str, tuple[Callable[[], Network], str]] = {
    "bert": (bert, "bert"),
    "gpt2": (gpt2, "gpt2"),
    "t5": (t5, "t5"),
    "whisper": (whisper, "bart"),
    "unet": (unet, "unet"),
    "vae": (vae, "vae"),
}


def export(name: str, file: Path) -> dict[str, Array]:
    torch.manual_seed(0)
    net, inputs = NETWORKS[name][0]()
    with torch.no_grad():  # Equal parameters would be merged, and would hide a swap.
        for parameter in net.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    axes = {key: {0: "batch", 1: "length"} if value.ndim == 2 else {0: "batch"} for key, value in inputs.items()}
    torch.onnx.export(
        net.eval(),
        tuple(inputs.values()),
        file,
        input_names=list(inputs),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    return {key: value.numpy() for key, value in inputs.items()}


def rewritings(name: str, original: Path) -> Iterator[tuple[str, onnx.ModelProto, float]]:
    """Each with its tolerance. Where data is quantized, the last bit of a float can move a code by one step."""
    heads, width = (0, 0) if name in ("unet", "vae") else (HEADS, WIDTH)
    fused = optimizer.optimize_model(str(original), NETWORKS[name][1], heads, width, opt_level=0)
    written = original.with_name("written.onnx")
    fused.save_model_to_file(str(written))
    model = onnx.load(written)
    yield "optimized", model, 1e-4
    fused.convert_float_to_float16()
    yield "float16", fused.model, 3e-2

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(written)
    onnxruntime.InferenceSession(original, options, providers=["CPUExecutionProvider"])
    yield "saved", onnx.load(written), 1e-4

    if not runs_on_the_cpu(model):
        model = onnx.load(original)
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(copy.deepcopy(model), written, reduce_range=True, extra_options=extra)
    yield "int8", onnx.load(written), 0.2
    quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 32)
    quantizer.process()
    quantizer.model.topological_sort()
    yield "nf4", quantizer.model.model, 1e-4


def runs_on_the_cpu(model: onnx.ModelProto) -> bool:
    kernels = {kernel.op_name for kernel in onnxruntime.capi._pybind_state.get_all_opkernel_def()}
    return all(node.op_type in kernels for node in model.graph.node if node.domain)


def main() -> int:
    parser = argparse.ArgumentParser("./dev rewritten", description=__doc__)
    parser.add_argument("--ortlite", default="build/bin/ortlite")
    arguments, flags = parser.parse_known_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    total = failed = 0
    for name in NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            case = Path(folder)
            (case / "expected").mkdir()
            inputs = export(name, case / "original.onnx")
            of_original = oracle.run(case / "original.onnx", inputs, threads=1)
            for form, model, tolerance in rewritings(name, case / "original.onnx"):
                types = {info.name: info.type.tensor_type.elem_type for info in model.graph.input}
                fed = {key: inputs[key].astype(onnx.helper.tensor_dtype_to_np_dtype(types[key])) for key in types}
                onnx.save(model, case / "model.onnx")
                own = runs_on_the_cpu(model) and form != "float16"
                for key, value in fed.items():
                    np.save(case / f"{key}.npy", value)
                for key, value in (oracle.run(case / "model.onnx", fed, threads=1) if own else of_original).items():
                    np.save(case / "expected" / f"{key}.npy", value)
                (case / "tolerance").write_text(str(tolerance))
                problem = check.fault(arguments.ortlite, case, flags)
                total, failed = total + 1, failed + bool(problem)
                written = ", ".join(sorted({node.op_type for node in model.graph.node if node.domain}))
                print(f"{name:8} {form:10} {f'FAILED: {problem}' if problem else 'ok'}  {written}", flush=True)
    return check.summarize(total, failed)


if __name__ == "__main__":
    sys.exit(main())
