"""piper-tts."""

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from tests.python.stand_in.programs.common import save

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = ["The quick brown fox jumps over the lazy dog.", "After a pause, it speaks again."]

voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (VOICE, f"{VOICE}.json")))
# Without noise, since two runtimes draw different random numbers.
config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
pause = np.zeros(voice.config.sample_rate, np.float32)
parts = [
    part for text in SENTENCES for chunk in voice.synthesize(text, config) for part in (pause, chunk.audio_float_array)
]
save(rate=voice.config.sample_rate, audio=np.concatenate(parts))
