"""Small convolutional networks with seeded weights, of any spatial rank."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python.check import Array
from tests.python.command import model_of

CHANNELS = 2


class Network:
    """Each method adds a node and returns its output's name. The input is "x"."""

    def __init__(self, rank: int, seed: int = 0) -> None:
        self.rank, self.random = rank, np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, op_type: str, *inputs: str | Array, **attributes: Any) -> str:
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, names[-1]))
        name = f"{op_type.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def weights(self, kernel: int, outputs: int = CHANNELS, inputs: int = CHANNELS) -> Array:
        shape = (outputs, inputs, *[kernel] * self.rank)
        weights: Array = self.random.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))
        return weights

    def conv(self, x: str, kernel: int = 3, pads: Sequence[int] = (1, 1), stride: int = 1, **sizes: int) -> str:
        dilations = [sizes.pop("dilation", 1)] * self.rank
        geometry = {"pads": np.repeat(pads, self.rank), "strides": [stride] * self.rank, "dilations": dilations}
        return self.add("Conv", x, self.weights(kernel, **sizes), **geometry)

    def deconv(self, x: str, kernel: int, stride: int, pad: int = 0) -> str:
        geometry = {"strides": [stride] * self.rank, "pads": [pad] * 2 * self.rank}
        return self.add("ConvTranspose", x, self.weights(kernel), **geometry)

    def pool(self, x: str, size: int = 2, **attributes: Any) -> str:
        return self.add("MaxPool", x, kernel_shape=[size] * self.rank, strides=[size] * self.rank, **attributes)

    def pad(self, x: str, amount: int, mode: str) -> str:
        return self.add("Pad", x, np.array([0, 0, *[amount] * self.rank] * 2), mode=mode)

    def resize(self, x: str, scale: float, **attributes: Any) -> str:
        return self.add("Resize", x, "", np.array([1, 1, *[scale] * self.rank], np.float32), **attributes)

    def unet(self, x: str, depth: int) -> str:
        skip = self.conv(x)
        if depth == 0:
            return skip
        inner = self.deconv(self.unet(self.pool(skip), depth - 1), 2, 2)
        return self.conv(self.add("Concat", skip, inner, axis=1), inputs=2 * CHANNELS)

    def model(self, *outputs: str, shape: Sequence[int | str] | None = None) -> onnx.ModelProto:
        """The last of `outputs` is called "y"."""
        shape = shape or ["batch", CHANNELS, *["depth", "height", "width"][-self.rank :]]
        nodes = [*self.nodes, helper.make_node("Identity", outputs[-1:], ["y"])]
        declared = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        return model_of(nodes, declared, [*outputs[:-1], "y"], self.constants)
