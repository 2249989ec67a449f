"""`ortlite run --tile` and `--pad-to`. ORTLITE_TEST_ROUNDS multiplies the random networks."""

import os
import re
from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.python.cases.kit import floats, ints
from tests.python.check import Array
from tests.python.command import CommandTest
from tests.python.networks import CHANNELS, Network

SIZES = {1: (331,), 2: (83, 101), 3: (41, 50, 45)}
EXACT = "the tiles give the same result as the whole"
Build = Callable[[Network], str]


def noise(*sizes: int) -> Array:
    return np.random.default_rng(1).standard_normal((1, CHANNELS, *sizes), np.float32)


def built(rank: int, build: Build, shape: list[int | str] | None = None) -> onnx.ModelProto:
    net = Network(rank)
    return net.model(build(net), shape=shape)


def mirrored(x: Array, *sizes: int) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *((0, to - had) for to, had in zip(sizes, x.shape[2:], strict=True))], "reflect")


def random_layer(net: Network, x: str) -> str:
    def pick(*choices: int) -> int:
        return int(net.random.choice(choices))

    layers: list[Callable[[], str]] = [
        lambda: net.conv(x, pick(1, 2, 3, 5), (pick(0, 1, 3), pick(0, 1, 2)), pick(1, 1, 2, 3), dilation=pick(1, 2)),
        lambda: net.deconv(x, pick(2, 3, 4), pick(1, 2, 3), pick(0, 1)),
        lambda: net.pool(x, pick(2, 3), ceil_mode=pick(0, 1)),
        lambda: net.pad(x, pick(-2, 1, 3), ["reflect", "edge", "constant"][pick(0, 1, 2)]),
        lambda: net.resize(x, pick(1, 4, 8) / 2, mode=["nearest", "linear", "cubic"][pick(0, 1, 2)]),
        lambda: net.add("Add", x, net.add("Tanh", net.conv(x))),
        lambda: net.add("Slice", x, ints([pick(0, 3)]), ints([-1]), ints([-1]), ints([pick(1, 2)])),
    ]
    return layers[pick(*range(len(layers)))]()


class TileTest(CommandTest):
    def result(self, model: onnx.ModelProto, x: Array, flags: str = "") -> Array:
        self.notes = self.run_model(model, "--output-dir=out", *flags.split(), x=x).stderr
        return self.saved("y")

    def assert_close(self, got: Array, expected: Array) -> None:
        self.assertEqual(got.shape, expected.shape)
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * np.abs(expected).max())

    def assert_tiled_is_whole(self, model: onnx.ModelProto, x: Array, flags: str) -> None:
        whole = self.result(model, x)
        self.assert_close(self.result(model, x, flags), whole)
        self.assertIn(EXACT, self.notes)


class ExactTest(TileTest):
    def test_each_rank_and_scale(self) -> None:
        networks: dict[str, Build] = {
            "same size": lambda n: n.conv(n.add("Relu", n.conv(n.pad("x", 1, "reflect"), pads=(0, 0)))),
            "shrinking": lambda n: n.conv(n.conv("x", 5, (0, 0)), 3, (0, 0)),
            "causal": lambda n: n.conv("x", 3, (4, 0), dilation=2),
            "a sixth": lambda n: n.conv(n.conv("x", stride=2), stride=3),
            "thrice": lambda n: n.deconv(n.conv("x"), 5, 3, 1),
            "down and up": lambda n: n.deconv(n.conv(n.conv("x", stride=2)), 4, 2, 1),
            "one and a half": lambda n: n.conv(n.resize("x", 1.5, mode="linear")),
            "pooled": lambda n: n.resize(n.conv(n.pool("x", ceil_mode=1)), 2, mode="nearest"),
            "channel softmax": lambda n: n.add("Softmax", n.conv("x"), axis=1),
        }
        for rank, sizes in SIZES.items():
            for name, build in networks.items():
                with self.subTest(name, rank=rank):
                    self.assert_tiled_is_whole(built(rank, build), noise(*sizes), "--tile 13")

    def test_random_networks(self) -> None:
        for seed in range(25 * int(os.environ.get("ORTLITE_TEST_ROUNDS", "1"))):
            net, x = Network(1, seed), "x"
            for _ in range(4):
                x = random_layer(net, x)
            with self.subTest(seed=seed):
                self.assert_tiled_is_whole(net.model(x), noise(2000 + seed), f"--tile {7 + seed % 90}")

    def test_pixel_shuffle_and_classes(self) -> None:
        shuffled = built(2, lambda n: n.conv(n.add("DepthToSpace", n.conv("x", outputs=18), blocksize=3)))
        self.assert_tiled_is_whole(shuffled, noise(40, 50), "--tile 9x20")
        classes = built(2, lambda n: n.add("ArgMax", n.conv("x"), axis=1, keepdims=0))
        self.assert_tiled_is_whole(classes, noise(40, 50), "--tile 16 --conv direct")

    def test_channels_last(self) -> None:
        def build(n: Network) -> str:
            return n.add("Transpose", n.deconv(n.add("Transpose", "x", perm=[0, 3, 1, 2]), 3, 2), perm=[0, 2, 3, 1])

        x = np.moveaxis(noise(30, 45), 1, -1)
        self.assert_tiled_is_whole(built(2, build, ["n", "h", "w", CHANNELS]), x, "--tile 8 --overlap 5")

    def test_inputs_of_that_size_are_cut_alike(self) -> None:
        net = Network(2)
        model = net.model(net.conv(net.add("Mul", net.add("Mul", "x", "mask"), "gain")))
        model.graph.input.append(helper.make_tensor_value_info("mask", TensorProto.FLOAT, [1, 1, "h", "w"]))
        model.graph.input.append(helper.make_tensor_value_info("gain", TensorProto.FLOAT, [1]))
        others = f"mask={self.write('mask', noise(30, 40)[:, 1:])} gain=3"
        whole = self.result(model, noise(30, 40), others)
        self.assert_close(self.result(model, noise(30, 40), f"{others} --tile 8"), whole)

    def test_the_overlap_that_it_names_is_just_enough(self) -> None:
        model, x = built(1, lambda n: n.conv(n.conv(n.conv("x")), 7, (3, 3))), noise(100)
        whole = self.result(model, x)
        self.assertGreater(np.abs(self.result(model, x, "--tile 20 --overlap 4") - whole).max(), 1e-3)
        self.assertIn("--overlap 5 would make them exact", self.notes)
        self.assert_tiled_is_whole(model, x, "--tile 20 --overlap 5")

    def test_a_model_of_one_size(self) -> None:
        def build(n: Network) -> str:
            return n.deconv(n.conv("x", stride=2), 4, 2, 1)

        free, fixed = built(2, build), built(2, build, [1, CHANNELS, 16, 24])
        for sizes, padded in ((50, 70), (50, 70)), ((5, 41), (16, 42)):
            whole = self.result(free, mirrored(noise(*sizes), *padded))[..., : sizes[0], : sizes[1]]
            self.assert_close(self.result(fixed, noise(*sizes), "--tile auto"), whole)
            self.assertIn(EXACT, self.notes)

    def test_too_little_memory_means_tiles(self) -> None:
        model = built(2, lambda n: n.conv(n.add("Relu", n.conv("x", outputs=32)), inputs=32))
        self.assert_tiled_is_whole(model, noise(300, 400), "--memory-limit 6M --threads 1")
        self.assertIn("--tile auto", self.notes)


class InexactTest(TileTest):
    def test_names_the_node_that_sees_everything(self) -> None:
        ones = np.ones(CHANNELS, np.float32)
        networks: dict[str, Build] = {
            "InstanceNormalization": lambda n: n.add("InstanceNormalization", "x", ones, ones),
            "GlobalAveragePool": lambda n: n.add("Mul", "x", n.add("GlobalAveragePool", "x")),
            "ReduceMean": lambda n: n.add("Sub", "x", n.add("ReduceMean", "x", ints([3]))),
            "Softmax": lambda n: n.add("Softmax", "x"),
            "CumSum": lambda n: n.add("CumSum", "x", ints(2)),
            "Pad": lambda n: n.conv(n.pad("x", 1, "wrap"), pads=(0, 0)),
            "Resize": lambda n: n.resize("x", 2, mode="linear", coordinate_transformation_mode="align_corners"),
            "Slice": lambda n: n.add("Slice", "x", ints([-1]), ints([-(2**62)]), ints([3]), ints([-1])),
            "Div": lambda n: n.add("Div", "x", n.add("Cast", n.add("Size", "x"), to=TensorProto.FLOAT)),
        }
        for op_type, build in networks.items():
            with self.subTest(op_type):
                self.result(built(2, build), noise(40, 40), "--tile 16")
                self.assertIn(f"({op_type}) depends on the whole input", self.notes)

    def test_seams_are_blended(self) -> None:
        model = built(1, lambda n: n.add("Sub", "x", n.add("GlobalAveragePool", "x")))
        ramp = np.broadcast_to(np.arange(400, dtype=np.float32), (1, CHANNELS, 400))
        means = [ramp - self.result(model, ramp, f"--tile 100 --overlap {overlap}") for overlap in (0, 25)]
        self.assertAlmostEqual(np.diff(means[0]).max(), 100, 2)
        self.assertLess(np.diff(means[1]).max(), 3)
        self.assertGreater(np.diff(means[1]).min(), -1e-3)

    def test_weights_add_up_to_one(self) -> None:
        def build(n: Network) -> str:
            return n.add("Add", n.resize("x", 2), n.add("Mul", n.add("ReduceMax", "x"), floats(0)))

        for rank, sizes in SIZES.items():
            whole = self.result(built(rank, build), noise(*sizes))
            self.assert_close(self.result(built(rank, build), noise(*sizes), "--tile 5 --overlap 7"), whole)
            self.assertIn("blended", self.notes)

    def test_a_model_that_cannot_be_followed(self) -> None:
        model = built(2, lambda n: n.add("Reshape", n.add("Neg", "x"), ints([1, CHANNELS, 8, 8])), [1, CHANNELS, 8, 8])
        self.assert_close(self.result(model, noise(21, 30), "--tile 8 --overlap 1"), -noise(21, 30))
        self.assertIn("cannot be followed", self.notes)

    def test_nothing_is_approximated_unasked(self) -> None:
        ones = np.ones(32, np.float32)
        model = built(
            2, lambda n: n.conv(n.add("InstanceNormalization", n.conv("x", outputs=32), ones, ones), inputs=32)
        )
        flags, x = ("--memory-limit=6M", "--threads=1"), noise(300, 400)
        for name in "y.npy", "y.png":
            self.assertIn("--tile auto runs", self.run_model(model, *flags, f"--output={name}", status=1, x=x).stderr)
            self.assertFalse((self.folder / name).exists())
        self.assertIn("tiles differ", self.run_model(model, *flags, "--output=y.png", "--tile=auto", x=x).stderr)

    def test_refusals(self) -> None:
        for build, flags, message in [
            (lambda n: n.add("GlobalMaxPool", "x"), "--tile 8", "cannot be joined"),
            (lambda n: n.conv("x", 7, (0, 0)), "--tile 8 --overlap 2", "--overlap 3 or more"),
            (lambda n: n.conv("x"), "--tile 8x8x8", "2 spatial axes"),
        ]:
            self.assertIn(message, self.run_model(built(2, build), *flags.split(), status=1, x=noise(40, 40)).stderr)


class PadTest(TileTest):
    def test_a_unet_is_told_its_multiple(self) -> None:
        for rank, sizes, padded in (1, (199,), (200,)), (2, (77, 150), (80, 152)), (3, (11, 9, 17), (16, 16, 24)):
            model, x = built(rank, lambda n: n.unet("x", 3)), noise(*sizes)
            self.assertRegex(self.refusal(model, x=x), re.compile(r"\(Concat\).*Pass --pad-to 8$", re.S))
            whole = self.result(model, mirrored(x, *padded))[tuple(map(slice, x.shape))]
            self.assert_close(self.result(model, x, "--pad-to 8"), whole)
            self.assert_close(self.result(model, x, "--tile 24"), whole)

    def test_each_output_is_cropped_at_its_scale(self) -> None:
        net = Network(2)
        model = net.model(net.add("GlobalMaxPool", "x"), net.conv("x", stride=4), net.deconv("x", 3, 3))
        self.assertEqual(self.result(model, noise(13, 30), "--pad-to 16").shape, (1, CHANNELS, 39, 90))
        self.assertEqual(self.saved("conv1").shape, (1, CHANNELS, 4, 8))
        self.assertEqual(self.saved("globalmaxpool0").shape, (1, CHANNELS, 1, 1))
