"""A PyTorch model with a padding function of its own, and two ways to export it.

`python -m examples.reflection_pad.export FOLDER` writes standard.onnx, custom.onnx and the input voxels.npy.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

Pads = tuple[int, ...]  # Before and after the last axis, then the one before it, and so on.


class ReflectionPadNd(torch.autograd.Function):  # type: ignore[misc]
    """Mirrors a tensor and repeats its edge. The older exporter cannot translate this."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, pads: Pads) -> torch.Tensor:
        for axis, before, after in zip(range(x.dim())[::-1], pads[::2], pads[1::2], strict=False):
            size = x.shape[axis]
            padded = x.new_empty(*x.shape[:axis], before + size + after, *x.shape[axis + 1 :])
            padded.narrow(axis, 0, before).copy_(x.narrow(axis, 0, before).flip(axis))
            padded.narrow(axis, before, size).copy_(x)
            padded.narrow(axis, before + size, after).copy_(x.narrow(axis, size - after, after).flip(axis))
            x = padded
        return x


def flips_and_cat(x: torch.Tensor, pads: Pads) -> torch.Tensor:
    for axis, before, after in zip(range(x.dim())[::-1], pads[::2], pads[1::2], strict=False):
        head, tail = x.narrow(axis, 0, before), x.narrow(axis, x.shape[axis] - after, after)
        x = torch.cat([head.flip(axis), x, tail.flip(axis)], axis)
    return x


class ExportablePadNd(ReflectionPadNd):
    @staticmethod
    def symbolic(graph: Any, x: Any, pads: Pads) -> Any:
        return graph.op("com.example::ReflectionPadNd", x, pads_i=pads)


class Network(torch.nn.Module):  # type: ignore[misc]
    """Its weights are the same whichever function pads."""

    def __init__(self, pad: Callable[[torch.Tensor, Pads], torch.Tensor]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.pad = pad
        self.first = torch.nn.Conv3d(1, 4, 3)
        self.second = torch.nn.Conv3d(4, 1, (2, 3, 4))
        self.eval()

    def forward(self, voxels: torch.Tensor) -> torch.Tensor:
        features = self.first(self.pad(voxels, (1, 1, 1, 1, 1, 1))).relu()
        return self.second(self.pad(features, (2, 1, 1, 1, 0, 1)))


def export_standard(voxels: torch.Tensor, path: Path) -> None:
    torch.onnx.export(Network(flips_and_cat), (voxels,), path, dynamo=True, input_names=["voxels"], output_names=["y"])


def export_custom(voxels: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        Network(ExportablePadNd.apply),
        (voxels,),
        path,
        dynamo=False,
        autograd_inlining=False,
        custom_opsets={"com.example": 1},
        input_names=["voxels"],
        output_names=["y"],
    )


def sample(seed: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(seed).standard_normal((1, 1, 4, 5, 6), np.float32))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    export_standard(sample(0), folder / "standard.onnx")
    export_custom(sample(0), folder / "custom.onnx")
    np.save(folder / "voxels.npy", sample(0).numpy())
