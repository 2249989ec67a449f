"""Pools, sampling, boxes and Fourier transforms."""

from collections.abc import Iterator

import numpy as np

from bench.operators.cases import IMAGE, PHOTO, Array, Case, Fed, case, floats, ints


def boxes(rng: np.random.Generator, count: int, side: float) -> Array:
    corners = rng.uniform(0, side * 0.8, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0.02, 0.2, (count, 2)) * side])


def cases() -> Iterator[Case]:
    for dtype in ("float32", "float16", "uint8"):
        yield case("MaxPool", "3x3", Fed(IMAGE, dtype), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    yield case("MaxPool", "with indices", Fed(IMAGE), outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    yield case("MaxPool", "9x9 of one channel", Fed((1, 1, 480, 640)), kernel_shape=[9, 9], pads=[4] * 4)
    yield case("MaxPool", "3x3 of one channel", Fed((1, 1, 480, 640)), kernel_shape=[3, 3], pads=[1] * 4)
    yield case("AveragePool", "2x2", Fed(IMAGE), kernel_shape=[2, 2], strides=[2, 2])
    yield case("AveragePool", "2x2 of 3 channels", Fed(PHOTO), kernel_shape=[2, 2], strides=[2, 2])
    yield case("AveragePool", "of a sound", Fed((1, 1, 480_000)), kernel_shape=[4], strides=[2])
    yield case("LpPool", "", Fed(IMAGE), kernel_shape=[2, 2], strides=[2, 2])
    for op in ("GlobalAveragePool", "GlobalMaxPool"):
        yield case(op, "", Fed((8, 2048, 7, 7)))
    yield case(
        "MaxUnpool",
        "",
        Fed((1, 64, 56, 56)),
        Fed((1, 64, 56, 56), "int64", make=lambda _: np.arange(64 * 56 * 56) * 4),
        kernel_shape=[2, 2],
        strides=[2, 2],
    )
    for mode in ("nearest", "linear", "cubic"):
        yield case("Resize", f"{mode} x2", Fed((1, 64, 56, 56)), None, floats(1, 1, 2, 2), mode=mode)
        yield case("Resize", f"{mode} of a photo", Fed(PHOTO), None, None, ints(1, 3, 384, 640), mode=mode)
    for mode in ("nearest", "linear"):
        yield case(
            "Resize",
            f"{mode} of a photo, channels last",
            Fed((1, 720, 1280, 3), "uint8"),
            None,
            None,
            ints(1, 384, 640, 3),
            mode=mode,
        )
    yield case("Resize", "antialiased", Fed(PHOTO), None, None, ints(1, 3, 224, 224), mode="linear", antialias=1)
    yield case(
        "Resize", "antialiased", Fed(PHOTO, "uint8"), None, None, ints(1, 3, 224, 224), mode="linear", antialias=1
    )
    yield case("Resize", "trilinear", Fed((1, 8, 32, 32, 32)), None, floats(1, 1, 2, 2, 2), mode="linear")
    for mode in ("nearest", "linear", "cubic"):
        yield case("GridSample", mode, Fed((1, 3, 360, 640)), Fed((1, 360, 640, 2), low=-1, high=1), mode=mode)
    yield case("GridSample", "of a volume", Fed((1, 1, 64, 64, 64)), Fed((1, 64, 64, 64, 3), low=-1, high=1))
    yield case("AffineGrid", "", Fed((1, 2, 3)), ints(*PHOTO))

    yield case(
        "RoiAlign",
        "",
        Fed((1, 256, 50, 50)),
        Fed((100, 4), make=lambda rng: boxes(rng, 100, 49)),
        np.zeros(100, np.int64),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    )
    for classes, least in ((1, 0.0), (80, 0.99), (80, 0.0)):
        yield case(
            "NonMaxSuppression",
            f"{classes} classes above {least}",
            Fed((1, 8400, 4), make=lambda rng: boxes(rng, 8400, 640)),
            Fed((1, classes, 8400), low=0, high=1),
            ints(100),
            floats(0.5),
            floats(least),
        )
    for length in (400, 512):
        yield case(
            "STFT", f"frames of {length}", Fed((1, 48000, 1)), np.int64(160), np.hanning(length).astype("float32")
        )
        yield case("DFT", f"of {length}", Fed((300, length, 1)), onesided=1)
