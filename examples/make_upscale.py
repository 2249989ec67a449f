"""Write upscale.onnx and its input noisy.npy: `python -m examples.make_upscale`.

The model removes noise from a grey picture of any size and doubles its resolution, with designed filters:
a reflect Pad, so that the borders do not darken; a low-pass Conv; and a ConvTranspose that interpolates.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

FOLDER = Path(__file__).parent
SIZE = 64
NOISE = 0.1

# A binomial filter, which is close to a Gaussian of deviation 1.
SMOOTH = np.array([1, 4, 6, 4, 1]) / 16
# The Catmull-Rom cubic at distances 1.75, 1.25, ... from a new pixel's centre.
CUBIC = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 128


def scene(size: int) -> NDArray[np.float32]:
    """Ripples around a point on a slope, sampled at the centres of size x size pixels."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size
    ripples = np.cos(18 * np.hypot(x - 0.4, y - 0.45))
    return np.asarray(0.35 + 0.3 * x + 0.25 * ripples, np.float32)[None, None]


def noisy_scene() -> NDArray[np.float32]:
    clean = scene(SIZE)
    return clean + NOISE * np.random.default_rng(0).standard_normal(clean.shape, np.float32)


def model() -> onnx.ModelProto:
    # Each filter reaches 2 input pixels to a side. The ConvTranspose crops the 2 x 2 of margin that remain, and the 3
    # by which its kernel overhangs.
    nodes = [
        helper.make_node("Pad", ["picture", "margin"], ["padded"], "mirror", mode="reflect"),
        helper.make_node("Conv", ["padded", "smooth"], ["clean"], "denoise"),
        helper.make_node("ConvTranspose", ["clean", "cubic"], ["upscaled"], "enlarge", strides=[2, 2], pads=[7] * 4),
    ]
    constants: dict[str, NDArray[np.generic]] = {
        "margin": np.array([0, 0, 4, 4] * 2, np.int64),
        "smooth": np.outer(SMOOTH, SMOOTH).astype(np.float32)[None, None],
        "cubic": np.outer(CUBIC, CUBIC).astype(np.float32)[None, None],
    }
    graph = helper.make_graph(
        nodes,
        "upscale",
        [helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, ["batch", 1, "height", "width"])],
        [helper.make_tensor_value_info("upscaled", onnx.TensorProto.FLOAT, ["batch", 1, "2*height", "2*width"])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


if __name__ == "__main__":
    onnx.save(model(), FOLDER / "upscale.onnx")
    np.save(FOLDER / "noisy.npy", noisy_scene())
