"""What the programs share."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CACHE = Path(sys.argv[2])
SENTENCES = ["A man is playing a guitar on the street.", "Someone makes music.", "The stock market fell today."]


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    """A folder in the cache, which `make` fills if it is not there."""
    if not (CACHE / name).exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            (draft := Path(folder, name)).mkdir()
            make(draft)
            draft.rename(CACHE / name)
    return CACHE / name


def minilm() -> Path:
    from huggingface_hub import hf_hub_download

    files = "onnx/model.onnx", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json", "config.json"
    return Path([hf_hub_download("Xenova/all-MiniLM-L6-v2", file) for file in files][-1]).parent


def save(**results: Any) -> None:
    """With the name of the engine that has run, by the libraries in this process."""
    libraries = Path("/proc/self/maps").read_text()
    engines = {"onnxruntime": "onnxruntime_pybind11_state", "ortlite": "ortlite/_native"}
    np.savez(sys.argv[1], engine=" and ".join(name for name, file in engines.items() if file in libraries), **results)
