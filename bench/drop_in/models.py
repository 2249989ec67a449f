"""Write the models of `./dev drop-in` into a folder. It runs in PyTorch's environment."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from onnx import TensorProto, compose, helper

from tests.python import oracle
from tests.python.models import published
from tests.python.models.speech import SPEECH_RATES

WAV2VEC2 = "facebook/wav2vec2-base-960h"
MINILM = "Xenova/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
EXTENSIONS = "ai.onnx.contrib"
RATE = 16000


def write_tokens(file: Path, numbers: dict[str, int]) -> None:
    file.write_text("".join(f"{token} {number}\n" for token, number in numbers.items()), encoding="utf-8")


def voice(folder: Path) -> None:
    """Piper's, with the metadata that sherpa-onnx asks for, and what it says for the other clients to hear."""
    file, inputs = published.piper()
    model, rate = onnx.load(file), SPEECH_RATES["piper"]
    facts = {"model_type": "vits", "comment": "piper", "language": "English", "n_speakers": "1"}
    helper.set_model_props(model, facts | {"sample_rate": str(rate)})
    onnx.save(model, folder / "voice.onnx")
    codes = json.loads(Path(f"{file}.json").read_text(encoding="utf-8"))["phoneme_id_map"]
    write_tokens(folder / "voice.txt", {phoneme: numbers[0] for phoneme, numbers in codes.items()})
    (folder / "phonemes.txt").write_text(published.PHONEMES, encoding="utf-8")
    speech = oracle.run(file, inputs)["output"].ravel()
    resampled = np.interp(np.arange(0, speech.size, rate / RATE), np.arange(speech.size), speech)
    np.save(folder / "speech.npy", resampled.astype(np.float32))


def recognizer(folder: Path) -> None:
    """wav2vec2, which has the interface of the Omnilingual models that sherpa-onnx knows."""
    model = transformers.Wav2Vec2ForCTC.from_pretrained(WAV2VEC2).eval()
    torch.onnx.export(
        model,
        (torch.zeros(1, 1000),),
        folder / "recognizer.onnx",
        dynamo=False,
        input_names=["x"],
        output_names=["logits"],
        dynamic_axes={"x": {1: "samples"}, "logits": {1: "frames"}},
    )
    letters = json.loads(published.fetch(WAV2VEC2, "vocab.json").read_text())
    write_tokens(folder / "recognizer.txt", {letter.replace("|", " "): number for letter, number in letters.items()})


def encoder(folder: Path) -> None:
    """MiniLM as it is, and behind a tokenizer of onnxruntime-extensions. GPT-2's tokenizer reads the same text."""
    shutil.copyfile(published.fetch(MINILM, "onnx/model.onnx"), folder / "encoder.onnx")
    model = onnx.load(folder / "encoder.onnx")
    names = ["input_ids", "token_type_ids", "attention_mask"]
    words = published.fetch(MINILM, "vocab.txt").read_bytes()
    pieces, merges = (published.fetch(GPT2, name).read_bytes() for name in ("vocab.json", "merges.txt"))
    nodes = [
        helper.make_node("BertTokenizer", ["text"], [f"{n}_list" for n in names], domain=EXTENSIONS, vocab_file=words),
        *(helper.make_node("Unsqueeze", [f"{name}_list"], [f"{name}_row"], axes=[0]) for name in names),
        helper.make_node("GPT2Tokenizer", ["text"], ["gpt2_ids"], domain=EXTENSIONS, vocab=pieces, merges=merges),
    ]
    graph = helper.make_graph(
        nodes,
        "tokenizers",
        [helper.make_tensor_value_info("text", TensorProto.STRING, [1])],
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, [None, None])
            for name in (*(f"{name}_row" for name in names), "gpt2_ids")
        ],
    )
    joined = compose.merge_graphs(graph, model.graph, [(f"{name}_row", name) for name in names])
    opsets = [*model.opset_import, helper.make_opsetid(EXTENSIONS, 1)]
    onnx.save(helper.make_model(joined, opset_imports=opsets, ir_version=model.ir_version), folder / "reader.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for write in (voice, encoder, recognizer):
        write(folder)
    (folder / "complete").touch()


if __name__ == "__main__":
    main()
