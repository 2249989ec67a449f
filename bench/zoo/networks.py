"""The benchmark networks: their speed targets, and other input shapes that they accept."""

from dataclasses import dataclass
from pathlib import Path

from bench.zoo.build import build

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Network:
    target: float  # Speed over the faster peer at one thread.
    odd: Shape
    large: Shape  # About ten times the pixels, voxels or frames.
    batch8: Shape
    tiny: Shape  # For the CUDA emulator.


NETWORKS = {
    "reconresnet3d": Network(2.8, (1, 1, 25, 27, 31), (2, 1, 52, 52, 52), (8, 1, 24, 24, 24), (1, 1, 12, 8, 12)),
    "cyclegan": Network(2.3, (1, 3, 197, 263), (1, 3, 720, 912), (8, 3, 256, 256), (1, 3, 20, 28)),
    "animegan": Network(2.0, (1, 197, 263, 3), (1, 720, 912, 3), (8, 256, 256, 3), (1, 20, 28, 3)),
    # Sizes must be multiples of 16, so its odd ones are odd multiples.
    "unet": Network(2.0, (1, 3, 208, 272), (1, 3, 720, 912), (8, 3, 256, 256), (1, 3, 32, 48)),
    "melgan": Network(1.7, (1, 80, 197), (1, 80, 2560), (8, 80, 256), (1, 80, 7)),
    "resnet110": Network(1.7, (1, 3, 37, 45), (1, 3, 100, 104), (8, 3, 32, 32), (1, 3, 18, 22)),
    "resnet50": Network(1.2, (1, 3, 197, 263), (1, 3, 704, 704), (8, 3, 224, 224), (1, 3, 45, 67)),
    # Attention grows with the square of the pixels, so the large one has only three times as many.
    "detr": Network(1.2, (1, 3, 481, 639), (1, 3, 1386, 1846), (8, 3, 800, 1066), (1, 3, 65, 97)),
    "mobilenet_v2": Network(1.05, (1, 3, 197, 263), (1, 3, 704, 704), (8, 3, 224, 224), (1, 3, 45, 67)),
    # It has 512 positions.
    "text_encoder": Network(1.05, (1, 77), (1, 512), (8, 128), (2, 13)),
}
TWINS = ["cyclegan_dynamo", "melgan_dynamo", "resnet110_dynamo", "text_encoder_dynamo"]
TOYS = ["mirror_pad3d", *(f"pad_deconv1d_opset{version}" for version in (9, 10, 11, 12))]
VARIANTS = ["usual", "odd", "large", "batch8"]


def sibling(name: str) -> str:
    """The network itself, for its twin from PyTorch's newer exporter."""
    return name.removesuffix("_dynamo")


def build_variant(name: str, variant: str, zoo: Path) -> Path:
    """Returns the case folder."""
    shape = None if variant == "usual" else getattr(NETWORKS[sibling(name)], variant)
    return build(name, zoo / variant, shape)
