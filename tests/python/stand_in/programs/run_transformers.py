"""sentence-transformers, and optimum's classes with and without I/O binding. The generating models are seeded."""

from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model
from optimum.onnxruntime import (
    ORTConfig,  # noqa: F401  These three need onnxruntime's tools, but must import without them.
    ORTModelForCausalLM,
    ORTModelForFeatureExtraction,
    ORTModelForSpeechSeq2Seq,
    ORTOptimizer,  # noqa: F401
    ORTQuantizer,  # noqa: F401
)
from sentence_transformers import SentenceTransformer

from tests.python.stand_in.programs.common import SENTENCES, made_once, minilm, save

TOKENS = {"vocab_size": 512, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GREEDY = {"max_new_tokens": 8, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}


def export_llama(folder: Path) -> None:
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, initializer_range=0.2, **sizes, **TOKENS)
    onnx_export_from_model(transformers.LlamaForCausalLM(config).eval(), folder, task="text-generation-with-past")


def export_whisper(folder: Path) -> None:
    torch.manual_seed(0)
    parts = {"layers": 2, "attention_heads": 2, "ffn_dim": 128}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in parts.items()}
    config = transformers.WhisperConfig(
        d_model=64, init_std=0.2, decoder_start_token_id=1, begin_suppress_tokens=None, **sizes, **TOKENS
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    onnx_export_from_model(model, folder, task="automatic-speech-recognition-with-past")


results: dict[str, Any] = {"sentences": SentenceTransformer(str(minilm()), backend="onnx").encode(SENTENCES)}
llama, whisper = made_once("llama", export_llama), made_once("whisper", export_whisper)
words = transformers.AutoTokenizer.from_pretrained(minilm())(SENTENCES, padding=True, return_tensors="pt")
prompts = torch.tensor([[1, 17, 300, 45, 9], [0, 0, 1, 77, 401]])
sound = torch.randn(2, 80, 3000, generator=torch.Generator().manual_seed(1))
for way, bound in ("plain", False), ("bound", True):
    encoder = ORTModelForFeatureExtraction.from_pretrained(minilm(), subfolder="onnx", use_io_binding=bound)
    results[f"features_{way}"] = encoder(**words).last_hidden_state.numpy()
    writer = ORTModelForCausalLM.from_pretrained(llama, use_io_binding=bound)
    listener = ORTModelForSpeechSeq2Seq.from_pretrained(whisper, use_io_binding=bound)
    assert encoder.use_io_binding == writer.use_io_binding == listener.use_io_binding == bound
    written = writer.generate(prompts, attention_mask=(prompts != 0).long(), **GREEDY)
    for name, generated in ("llama", written), ("whisper", listener.generate(sound, **GREEDY)):
        results[f"{name}_tokens_{way}"] = generated["sequences"].numpy()
        results[f"{name}_logits_{way}"] = torch.stack(list(generated["logits"])).numpy()
save(**results)
