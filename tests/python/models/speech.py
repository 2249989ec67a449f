"""Comparing speech, where a slight drift of phase changes every sample but not the sound."""

import numpy as np

from tests.python.check import Array

SPEECH_RATES = {"piper": 22050, "kokoro": 24000}
WINDOW, HOP, BANDS = 1024, 256, 80


def log_mel(samples: Array, rate: int) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(samples.ravel().astype(np.float64), WINDOW)[::HOP]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(WINDOW)))
    mels = 2595 * np.log10(1 + np.fft.rfftfreq(WINDOW, 1 / rate) / 700)
    centres, step = np.linspace(0, mels[-1], BANDS + 2, retstep=True)
    triangles = np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / step)
    return np.asarray(np.log(np.maximum(magnitudes @ triangles, 1e-5)))


def log_mel_distance(a: Array, b: Array, rate: int) -> float:
    return float(np.abs(log_mel(a, rate) - log_mel(b, rate)).mean())
