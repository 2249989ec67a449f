"""Every zoo model: the small ones as they are, the others on a small input."""

import unittest

from bench.zoo import build
from bench.zoo.networks import NETWORKS, TOYS, TWINS
from tests.python import check
from tests.python.testing import MODES, ORTLITE, ZOO, add_test

SMALL_INPUTS = {
    "animegan": (1, 36, 44, 3),
    "cyclegan": (1, 3, 36, 44),
    "cyclegan_dynamo": (1, 3, 36, 44),
    "detr": (1, 3, 70, 100),
    "melgan": (1, 80, 11),
    "melgan_dynamo": (1, 80, 11),
    "mobilenet_v2": (1, 3, 65, 97),
    "reconresnet3d": (1, 1, 12, 12, 16),
    "resnet50": (1, 3, 65, 65),
    "text_encoder": (2, 13),
    "text_encoder_dynamo": (2, 13),
    "unet": (1, 3, 32, 48),
}


class ZooTest(unittest.TestCase):
    def test_every_graph_is_listed(self) -> None:
        self.assertEqual(build.NAMES, sorted([*NETWORKS, *TWINS, *TOYS]))


def fault(name: str, flags: list[str]) -> str | None:
    return check.fault(ORTLITE, build.build(name, ZOO / "small", SMALL_INPUTS.get(name)), flags)


for name in [*TOYS, "resnet110", "resnet110_dynamo", *SMALL_INPUTS]:
    for mode, flags in MODES.items():
        add_test(ZooTest, f"{name}_{mode}", fault, name, flags)
