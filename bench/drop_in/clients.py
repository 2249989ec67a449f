"""Programs that were written for onnxruntime, and know nothing of ortlite: `clients.py NAME MODELS SECONDS`.

Each prints, as JSON, the shortest time of its task, the task's results, and the runtime's files that it has loaded.
"""

import importlib.metadata
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Task = Callable[[], dict[str, Any]]

RATE = 16000
TOKENS = 64
PROMPT = "<|im_start|>user\nCount from 1 to 50.<|im_end|>\n<|im_start|>assistant\n1, 2, 3,"
TEXT = "A drop-in library lets naïve programs keep their code, and still run 2x as fast: that's the idea, at least."


def synthesis(models: Path) -> Task:
    import sherpa_onnx

    voice = sherpa_onnx.OfflineTtsVitsModelConfig(
        model=f"{models}/drop_in/voice.onnx", tokens=f"{models}/drop_in/voice.txt", noise_scale=0, noise_scale_w=0
    )
    speaker = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits=voice)))
    request = sherpa_onnx.GenerationConfig()
    request.phoneme_codepoints = [[*map(ord, (models / "drop_in/phonemes.txt").read_text(encoding="utf-8"))]]
    request.silence_scale = 1
    return lambda: {"samples": speaker.generate("The quick brown fox.", request).samples}


def detection(models: Path) -> Task:
    import sherpa_onnx

    model = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    config = sherpa_onnx.VadModelConfig(silero_vad=sherpa_onnx.SileroVadModelConfig(str(model)), sample_rate=RATE)
    detector = sherpa_onnx.VoiceActivityDetector(config)
    speech, pause = np.load(models / "drop_in/speech.npy"), np.zeros(RATE, np.float32)
    sound, window = np.concatenate([pause, speech, pause, speech / 4, pause]), config.silero_vad.window_size
    windows = [sound[start : start + window].tolist() for start in range(0, sound.size - window, window)]

    def detect() -> dict[str, Any]:
        detector.reset()
        for samples in windows:
            detector.accept_waveform(samples)
        segments = []
        while not detector.empty():
            segments.append([detector.front.start, len(detector.front.samples)])
            detector.pop()
        return {"segments": segments}

    return detect


def recognition(models: Path) -> Task:
    import sherpa_onnx

    files = (f"{models}/drop_in/recognizer.{suffix}" for suffix in ("onnx", "txt"))
    recognizer = sherpa_onnx.OfflineRecognizer.from_omnilingual_asr_ctc(*files)
    speech = np.load(models / "drop_in/speech.npy")

    def recognize() -> dict[str, Any]:
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, speech)
        recognizer.decode_stream(stream)
        return {"text": stream.result.text, "times": stream.result.timestamps}

    return recognize


def generation(models: Path) -> Task:
    import onnxruntime_genai as genai

    model = genai.Model(str(models / "smollm2_int4"))
    tokenizer = genai.Tokenizer(model)
    prompt = tokenizer.encode(PROMPT)

    def generate() -> dict[str, Any]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(min_length=len(prompt) + TOKENS, max_length=len(prompt) + TOKENS)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
        tokens = generator.get_sequence(0)[len(prompt) :]
        return {"tokens": tokens, "text": tokenizer.decode(tokens)}

    return generate


def tokenizers(models: Path) -> Task:
    import onnxruntime
    import onnxruntime_extensions

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    session = onnxruntime.InferenceSession(models / "drop_in/reader.onnx", options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(names, {"text": np.array([TEXT])}), strict=True))


def main() -> None:
    name, models, seconds = sys.argv[1:]
    clients = (synthesis, detection, recognition, generation, tokenizers)
    task = next(client for client in clients if client.__name__ == name)(Path(models))
    results, times = task(), list[float]()
    while not times or sum(times) < float(seconds):
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    runtimes = r"/\S*(?:libonnxruntime\.so|onnxruntime_pybind11_state|ortlite/_native)\S*"
    files = set(re.findall(runtimes, Path("/proc/self/maps").read_text()))
    lists = {key: np.asarray(value).tolist() for key, value in results.items()}
    print(json.dumps({"seconds": min(times), "results": lists, "files": sorted(files)}))


if __name__ == "__main__":
    main()
