"""Run what genai's builder makes of a small seeded Qwen3.5, which mixes linear attention with the usual kind.

The models for the CPU must give onnxruntime's results. Those for CUDA must give the logits of the first of those.
"""

import argparse
import contextlib
import io
import logging
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import torch
import transformers

from tests.python import check, oracle
from tests.python.check import Array

TOKENS, WIDTH = 6, 64
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # The builder copies one. Any will do.

# The provider, the precision, further options, and the tolerance.
BUILDS = {
    "float32": ("cpu", "fp32", [], 1e-4),
    "int4": ("cpu", "int4", [], 1e-2),
    "delta_net": ("cuda", "fp16", ["linear_attn_op=gated_delta_net"], 1e-2),
    "paged": ("cuda", "fp16", ["use_paged_attention=true"], 1e-2),
}


def save_source(folder: Path) -> None:
    torch.manual_seed(0)
    rotary = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25}
    text = {
        "vocab_size": 256,
        "hidden_size": WIDTH,
        "intermediate_size": 128,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 64,
        "max_position_embeddings": 128,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "rope_parameters": rotary | {"mrope_section": [3, 3, 2], "mrope_interleaved": True},
    }
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": WIDTH}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision)
    transformers.Qwen3_5ForConditionalGeneration(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)


def first_prompt(model: onnx.ModelProto) -> dict[str, Array]:
    """One sequence, with empty caches and states of zeros."""
    sizes = {"past_sequence_length": 0, "block_size": 256, "kv_cache_dim": 64, "batch_size + 1": 2}
    sizes |= dict.fromkeys(["sequence_length", "total_sequence_length", "num_tokens"], TOKENS)
    values = {
        "input_ids": np.arange(TOKENS) + 5,
        "position_ids": np.arange(TOKENS),
        "attention_mask": np.ones(TOKENS),
        "cumulative_sequence_lengths": np.array([0, TOKENS]),
    }
    inputs = {}
    for info in model.graph.input:
        declared = info.type.tensor_type
        shape = [sizes.get(axis.dim_param, 1) if axis.dim_param else axis.dim_value for axis in declared.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        inputs[info.name] = np.full(shape, values.get(info.name, 0), dtype)
    return inputs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ortlite", default="build/bin/ortlite")
    arguments, flags = parser.parse_known_args()
    logging.disable(logging.WARNING)
    failed, logits = 0, np.zeros(0)
    with tempfile.TemporaryDirectory() as root:
        save_source(Path(root, "source"))
        for name, (provider, precision, options, tolerance) in BUILDS.items():
            case = Path(root, name)
            words = ["-i", f"{root}/source", "-o", str(case), "-c", f"{root}/cache", "-e", provider, "-p", precision]
            command = ["builder", *words, "--extra_options", "hf_token=false", *options]
            with mock.patch.object(sys, "argv", command), contextlib.redirect_stdout(io.StringIO()):
                runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
            model = onnx.load(case / "model.onnx", load_external_data=False)
            inputs = first_prompt(model)
            if provider == "cpu":
                expected = oracle.run(case / "model.onnx", inputs, threads=1)
                logits = logits if logits.size else expected["logits"]
            else:
                # A paged model has no axis for the batch.
                expected = {"logits": (logits[0] if name == "paged" else logits).astype(np.float16)}
            (case / "expected").mkdir()
            for folder, arrays in (case, inputs), (case / "expected", expected):
                for key, value in arrays.items():
                    np.save(folder / f"{key}.npy", value)
            (case / "tolerance").write_text(str(tolerance))
            problem = check.fault(arguments.ortlite, case, flags)
            failed += bool(problem)
            print(f"qwen3.5  {name:10} {f'FAILED: {problem}' if problem else 'ok'}", flush=True)
    return check.summarize(len(BUILDS), failed)


if __name__ == "__main__":
    sys.exit(main())
