"""silero-vad, on what speak.py has said."""

from typing import Any

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

from tests.python.stand_in.programs.common import CACHE, save

speech = np.load(CACHE / "speak.npz")


def resampled(rate: int) -> Any:
    places = np.arange(speech["audio"].size)
    return np.interp(np.arange(0, places.size, speech["rate"] / rate), places, speech["audio"]).astype(np.float32)


results: dict[str, Any] = {}
for opset, rate in ((16, 16000), (16, 8000), (15, 16000)):
    model = load_silero_vad(onnx=True, opset_version=opset)
    audio = torch.from_numpy(resampled(rate))
    spans = get_speech_timestamps(audio, model, sampling_rate=rate)
    assert len(spans) >= 2, "it must hear both sentences"
    results[f"spans_{opset}_{rate}"] = np.array([[span["start"], span["end"]] for span in spans])
    results[f"probabilities_{opset}_{rate}"] = model.audio_forward(audio, rate).numpy()
results["probabilities_sequence"] = load_silero_vad(sequence=True).audio_forward(resampled(16000))
save(**results)
