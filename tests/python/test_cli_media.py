"""Pictures, sounds, archives, typed values and labels, into and out of `ortlite run`."""

import io
import json
import struct
import wave
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from PIL import Image, ImageOps

from tests.python.cases.kit import count, floats, ints, op
from tests.python.check import Array
from tests.python.command import CommandTest, model_of, untyped

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (6, 9, 3), np.uint8)
RGBA = RANDOM.integers(0, 256, (6, 9, 4), np.uint8)
IDENTITY = model_of([op("Identity", "x")], untyped("x"))


def taking(shape: Sequence[int | str | None] | None, element: int = TensorProto.FLOAT) -> onnx.ModelProto:
    return model_of([op("Identity", "x")], [helper.make_tensor_value_info("x", element, shape)])


NCHW, NHWC = taking(["n", 3, "h", "w"]), taking(["n", "h", "w", 3])
GREY, WITH_ALPHA = taking([1, 1, "h", "w"]), taking([1, "h", "w", 4])


def encoded(picture: Image.Image | Array, kind: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, kind, **options)
    return file.getvalue()


def png_of(width: int, height: int, bits: int, colour: int, rows: bytes, interlaced: bool = False) -> bytes:
    """For the kinds that Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlaced)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def wav_of(samples: Array, rate: int = 8000) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((samples.shape[1], samples.itemsize, rate, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    return file.getvalue()


class MediaTest(CommandTest):
    def fed(self, model: onnx.ModelProto, content: Any, *flags: str) -> Array:
        """What the model gets. The input's file has no telling extension."""
        self.notes = self.run_model(model, "--output-dir=out", *flags, x=content).stderr
        return self.saved("y")

    def assert_near(self, got: Array, expected: Array, tolerance: float = 1e-6) -> None:
        self.assertEqual(got.shape, expected.shape)
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


class PictureInputTest(MediaTest):
    def test_follows_the_layout(self) -> None:
        first = RGB.transpose(2, 0, 1)
        for model, expected, note in [
            (NCHW, first[None], "NCHW, RGB, 0..1"),
            (NHWC, RGB[None], "NHWC"),
            (taking([3, 6, 9]), first, " CHW"),
            (taking([None, None, 3]), RGB, " HWC"),
            (taking(["n", "h", "w", "channels"]), RGB[None], "NHWC"),
            (IDENTITY, first[None], "NCHW"),
        ]:
            self.assert_near(self.fed(model, encoded(RGB)), expected / 255)
            self.assertIn(note, self.notes)
        self.assert_near(self.fed(IDENTITY, encoded(RGB), "--layout=nhwc"), RGB[None] / 255)
        self.assert_near(self.fed(taking([1, 2, 4, 3]), encoded(RGB[:2, :4])), RGB[None, :2, :4] / 255)

    def test_every_kind_of_pixel_reads_as_in_pillow(self) -> None:
        colours = Image.fromarray(RGBA)
        palette = Image.fromarray(RGB).quantize(11)
        files = [encoded(colours.convert(mode)) for mode in ("1", "L", "LA", "RGB", "RGBA")]
        files += [encoded(palette), encoded(palette, transparency=3)]
        files += [encoded(colours.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")]
        files += [encoded(RGB, "JPEG", progressive=True)]
        for file in files:
            picture = Image.open(io.BytesIO(file))
            with self.subTest(picture.mode, kind=picture.format):
                levels = 2.01 if picture.format == "JPEG" else 1e-3  # Builds of libjpeg round differently.
                expected = np.array(picture.convert("RGBA"))[None]
                self.assert_near(self.fed(WITH_ALPHA, file) * 255, expected, levels)
                self.assert_near(self.fed(NHWC, file) * 255, expected[..., :3], levels)
                self.assertEqual("transparency is ignored" in self.notes, expected[..., 3].min() < 255)
        grey = np.array(colours.convert("L"))
        self.assert_near(self.fed(GREY, encoded(colours)) * 255, grey[None, None], 1.01)
        self.assert_near(self.fed(taking(["batch", 6, 9]), encoded(grey)), grey[None] / 255)
        self.assert_near(self.fed(taking([6, 9]), encoded(grey)), grey / 255)

    def test_sixteen_bits_and_interlacing(self) -> None:
        deep = RANDOM.integers(0, 65536, (2, 3, 3)).astype(">u2")
        file = png_of(3, 2, 16, 2, b"".join(b"\0" + row.tobytes() for row in deep))
        self.assert_near(self.fed(NHWC, file), deep[None] / 65535, 1e-7)
        self.assert_same(self.fed(taking([1, 2, 3, 3], TensorProto.UINT16), file), deep[None].astype(np.uint16))
        narrow = taking([1, 2, 3, 3], TensorProto.UINT8)
        self.assertIn("--normalize 0..255", self.refusal(narrow, x=file))
        self.assert_near(self.fed(narrow, file, "--normalize=0..255"), np.round(deep[None] / 257))
        passes = png_of(2, 2, 8, 0, bytes([0, 10, 0, 20, 0, 30, 40]), interlaced=True)
        self.assert_near(self.fed(GREY, passes), floats([[[[10, 20], [30, 40]]]]) / 255)

    def test_exif_orientation(self) -> None:
        for orientation in range(10):
            exif = Image.Exif()
            exif[0x112] = orientation
            exif.endian = "<>"[orientation % 2]
            for kind, levels in ("PNG", 1e-3), ("JPEG", 2.01):
                file = encoded(RGB, kind, exif=exif)
                upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
                with self.subTest(kind, orientation=orientation):
                    self.assert_near(self.fed(NHWC, file)[0] * 255, upright, levels)

    def test_normalizations(self) -> None:
        unit, flipped = RGB[None] / 255, RGB[None, ..., ::-1]
        imagenet = (unit - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        for flags, expected in [
            ("--normalize -1..1", unit * 2 - 1),
            ("--normalize 0..255", RGB[None]),
            ("--normalize 0.5,0.25", (unit - 0.5) * 4),
            ("--normalize 127.5,127.5", unit * 2 - 1),
            ("--normalize imagenet", imagenet),
            ("--normalize imagenet --bgr", imagenet[..., ::-1]),
            ("--normalize 104,117,123,1,1,1 --bgr", flipped - floats([104, 117, 123])),
        ]:
            self.assert_near(self.fed(NHWC, encoded(RGB), *flags.split()), expected)
        self.assertIn("BGR, mean and deviation", self.notes)
        self.assert_same(self.fed(taking([1, 6, 9, 3], TensorProto.UINT8), encoded(RGB)), RGB[None])
        self.assert_same(self.fed(taking([1, 6, 9, 3], TensorProto.FLOAT16), encoded(RGB)), unit.astype(np.float16))
        self.assertIn(
            "is for 3 channels", self.run_model(GREY, "--normalize=imagenet", status=1, x=encoded(RGB)).stderr
        )

    def test_resize_follows_pillow(self) -> None:
        picture = Image.fromarray(RANDOM.integers(0, 256, (50, 70, 3), np.uint8))
        for width, height in (20, 31), (100, 50), (1, 1), (69, 120):
            expected = np.array(picture.resize((width, height), Image.Resampling.BILINEAR))[None]
            self.assert_near(self.fed(NHWC, encoded(picture), f"--resize={width}x{height}") * 255, expected, 1.01)

    def test_a_model_that_decodes_gets_the_bytes(self) -> None:
        self.assertEqual(self.fed(taking(["n"], TensorProto.UINT8), encoded(RGB)).tobytes(), encoded(RGB))

    def test_refusals_hold_the_remedy(self) -> None:
        png, jpeg = encoded(RGB), encoded(RANDOM.integers(0, 256, (64, 64, 3), np.uint8), "JPEG")
        for model, content, message in [
            (taking([1, 3, 20, 30]), png, "--resize 30x20"),
            (taking([1, 80, "h", "w"]), png, "no picture fills"),
            (taking(["n"]), png, "no picture fills"),
            (NCHW, png[:-30], "truncated"),
            (NCHW, png[:60] + b"?" + png[61:], "cannot read the image"),
            (NCHW, jpeg[: len(jpeg) // 2], "truncated"),
            (NCHW, png_of(900_000, 900_000, 8, 2, b""), "memory"),
            (NCHW, encoded(RGB, "WEBP"), "Convert it to PNG"),
            (NCHW, encoded(RGB, "BMP"), "Convert it to PNG"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refusal(model, x=content))


class PaletteTest(MediaTest):
    MASK = taking(["n", "h", "w"], TensorProto.INT64)

    def picture(self, bits: int) -> Image.Image:
        random = np.random.default_rng(bits)
        picture = Image.fromarray(random.integers(0, 2**bits, (14, 21), np.uint8))
        picture.putpalette(random.bytes(3 * 2**bits))
        return picture

    def test_an_integer_input_gets_the_indices(self) -> None:
        for bits in 1, 2, 4, 8:
            picture = self.picture(bits)
            for file in encoded(picture, bits=bits), encoded(picture, bits=bits, transparency=1):
                self.assert_same(self.fed(self.MASK, file), ints(np.array(picture))[None])
        shapes: list[list[int | str] | None] = [[14, 21], [1, 1, "h", "w"], [1, "h", "w", 1], None]
        for shape in shapes:
            got = self.fed(taking(shape, TensorProto.UINT8), file, "--normalize=imagenet")
            self.assert_same(got.squeeze(), np.array(picture))
        self.assertIn("its indices", self.notes)
        narrow, small = taking([14, 21], TensorProto.INT8), self.picture(4)
        self.assert_same(self.fed(narrow, encoded(small)), np.array(small, np.int8))
        self.assertIn("cannot hold the picture's palette index", self.refusal(narrow, x=file))

    def test_resizing_invents_no_index(self) -> None:
        picture = self.picture(8)
        for size in (7, 7), (6, 4), (50, 33), (1, 1):
            expected = ints(np.array(picture.resize(size, Image.Resampling.NEAREST)))[None]
            self.assert_same(self.fed(self.MASK, encoded(picture), f"--resize={size[0]}x{size[1]}"), expected)

    def test_an_input_of_three_channels_gets_the_colours(self) -> None:
        picture, model = self.picture(4), taking(["h", "w", 3], TensorProto.UINT8)
        self.assert_same(self.fed(model, encoded(picture)), np.array(picture.convert("RGB")))


class PictureOutputTest(MediaTest):
    def drawn(self, content: Any, *flags: str, model: onnx.ModelProto = IDENTITY, name: str = "y.png") -> Array:
        self.notes = self.run_model(model, f"--output={name}", *flags, x=content).stderr
        return np.array(Image.open(self.folder / name))

    def test_a_picture_comes_back_as_it_went_in(self) -> None:
        for model in NCHW, NHWC:
            for flags in "", "--normalize=-1..1", "--normalize=imagenet --bgr":
                self.assert_same(self.drawn(encoded(RGB), *flags.split(), model=model), RGB)
        self.assert_same(self.drawn(encoded(RGBA), model=WITH_ALPHA), RGBA)
        self.assert_same(self.drawn(encoded(RGB[:2, :4]), model=NHWC), RGB[:2, :4])
        deep = RANDOM.integers(0, 65536, (6, 9), np.uint16)
        self.assert_same(self.drawn(encoded(deep), model=GREY), deep)

    def test_jpeg(self) -> None:
        smooth = (np.indices((90, 80, 3)).sum(0) / 200).astype(np.float32)
        self.assert_near(self.drawn(smooth, name="y.JPG") / 255, smooth, 0.02)
        noise = RANDOM.random((200, 200), np.float32)
        self.assert_near(self.drawn(noise, name="y.jpeg") / 255, noise, 0.05)

    def test_ranges(self) -> None:
        self.assertEqual(self.drawn(floats([0, 1, 0.25, 2], 2, 2)).tolist(), [[0, 255], [64, 255]])
        self.assertIn("25% of it is clipped", self.notes)
        self.assertEqual(
            self.drawn(floats([0, 1, np.nan, 4], 2, 2), "--denormalize=0..4").tolist(), [[0, 64], [0, 255]]
        )
        self.assertIn("NaN", self.notes)
        self.assertEqual(self.drawn(np.eye(2, dtype=bool)).tolist(), [[255, 0], [0, 255]])
        for classes in [[0, 1], [2, 20]], [[0, 1], [2, 300]]:
            self.assertEqual(self.drawn(ints([classes])).tolist(), classes)

    def test_what_is_no_picture_leaves_no_file(self) -> None:
        for array, name, message in [
            (count(1, 5, 6, 7), "y.png", "not one picture"),
            (count(2, 3, 6, 7), "y.png", "not one picture"),
            (count(1, 10), "y.png", "--top"),
            (count(4, 6, 7), "y.jpg", "no alpha"),
            (ints([[-1, 0], [0, 0]]), "y.png", "--denormalize"),
            (count(20, 20), "y.wav", "not one sound"),
            (count(20), "y.wav", "--sample-rate"),
        ]:
            result = self.run_model(IDENTITY, "--output=y=first.npy", f"--output={name}", status=1, x=array)
            self.assertIn(message, result.stderr)
            self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["model.onnx", "x.in"])


class SoundTest(MediaTest):
    STEREO = RANDOM.integers(-32768, 32768, (50, 2), np.int16)

    def test_layouts(self) -> None:
        unit = self.STEREO / 32768
        shapes: list[tuple[list[int | str], Array]] = [
            (["t"], unit.mean(1)),
            (["batch", "t"], unit.mean(1)[None]),
            (["batch", 1, "t"], unit.mean(1)[None, None]),
            ([1, 2, "t"], unit.T[None]),
            (["batch", "t", 2], unit[None]),
        ]
        for shape, expected in shapes:
            self.assert_near(self.fed(taking(shape), wav_of(self.STEREO)), expected)
            self.assertEqual("mixed to one" in self.notes, expected.size == 50)
        self.assert_near(self.fed(taking(["t"]), wav_of(ints([[0], [128], [192]], np.uint8))), floats([-1, 0, 0.5]))
        self.assert_same(self.fed(taking([1, 2, "t"], TensorProto.INT16), wav_of(self.STEREO)), self.STEREO.T[None])

    def test_samples_between_levels_are_rounded(self) -> None:
        levels = taking(["t"], TensorProto.INT16)
        self.assert_same(self.fed(levels, wav_of(ints([[1, 2], [-8, 3]], np.int16))), ints([2, -2], np.int16))
        deep = ints([[2**31 - 1], [-(2**31)], [3 << 14]], np.int32)
        self.assert_same(self.fed(levels, wav_of(deep)), ints([32767, -32768, 1], np.int16))

    def test_a_sound_comes_back_as_it_went_in(self) -> None:
        for flags, rate in ([], 8000), (["--sample-rate=16000"], 16000):
            self.run_model(taking([1, 2, "t"]), "--output=y.wav", *flags, x=wav_of(self.STEREO))
            self.assertEqual((self.folder / "y.wav").read_bytes(), wav_of(self.STEREO, rate))

    def test_refusals(self) -> None:
        sound = wav_of(self.STEREO)
        self.assertIn("spectrogram", self.refusal(taking([1, 80, "t"]), x=sound))
        self.assertIn("truncated", self.refusal(taking(["t"]), x=sound[:-40]))
        self.assertIn("cannot read the sound", self.refusal(taking(["t"]), x=sound[:12] + bytes(len(sound))))
        model = taking(["t"])
        helper.set_model_props(model, {"sample_rate": "16000"})
        self.assertIn("8000 Hz, but the model's sample_rate is 16000", self.refusal(model, x=sound))


class ArchiveTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        nodes = [op("Sub", "a,b", "/gap/0"), op("Neg", "/gap/0"), op("Abs", "a", "../z")]
        self.write("m.onnx", model_of(nodes, untyped("a", "b"), ["y", "../z"]))

    def test_arrays_go_by_name_or_by_position(self) -> None:
        a, b = floats([5, 7]), floats([1, 2])
        np.savez(self.folder / "named.npz", b=b, a=a, unused=a)
        np.savez_compressed(self.folder / "ordered.npz", a, b)
        np.savez(self.folder / "one.npz", anything=b)
        for words in "named.npz", "ordered.npz", "a=named.npz b=one.npz", "one.npz a=named.npz", "b=[1,2.] named.npz":
            self.assertIn("[-4, -5]", self.ortlite("run", "m.onnx", *words.split()).stdout, words)
        self.assertIn('"unused"', self.ortlite("run", "m.onnx", "named.npz").stderr)
        self.assertIn('no array "a"', self.ortlite("run", "m.onnx", "a=ordered.npz", "b=1", status=1).stderr)

    def test_bad_archives(self) -> None:
        np.savez(self.folder / "good.npz", a=count(100), b=count(100))
        np.savez(self.folder / "other.npz", c=count(1), d=count(1))
        np.savez(self.folder / "objects.npz", a=np.array([{}]), b=count(1))
        with zipfile.ZipFile(self.folder / "torch.pt", "w") as archive:
            archive.writestr("archive/data.pkl", b"")
        whole = (self.folder / "good.npz").read_bytes()
        for name, message in [
            (self.write("cut.npz", whole[:-30]), "truncated"),
            (self.write("flipped.npz", whole[:300] + b"\x55" + whole[301:]), "damaged"),
            ("other.npz", '"c", "d", which no input is left for'),
            ("objects.npz", "pickle"),
            ("torch.pt", "PyTorch"),
        ]:
            self.assertIn(message, self.ortlite("run", "m.onnx", name, status=1).stderr)

    def test_any_tensor_can_be_written(self) -> None:
        flags = "--output all.npz --output /gap/0=all.npz --output /gap/0=new/gap.npy --output y.npy --output a=-"
        result = self.ortlite("run", "m.onnx", "a=[5.0]", "b=[1.0]", *flags.split())
        self.assertIn("a: float32[1], min 5", result.stdout)
        with np.load(self.folder / "all.npz") as archive:
            self.assertEqual({name: archive[name].item() for name in archive}, {"y": -4, "_._z": 5, "/gap/0": 4})
        self.assertEqual([np.load(self.folder / name).item() for name in ("new/gap.npy", "y.npy")], [4, -4])

    def test_a_wrong_name_to_print_is_no_path(self) -> None:
        self.assertIn('no tensor "./gap"', self.ortlite("run", "m.onnx", "1", "2", "--output=./gap=-", status=1).stderr)

    def test_wrong_outputs(self) -> None:
        for flags, message in [
            ("--output /gap/1=g.npy", 'Did you mean "/gap/0"?'),
            ("--output 1.npy --output 2.npy --output 3.npy", "no output is left"),
            ("--output same.npy --output ./same.npy", "named for two outputs"),
            ("--output m.onnx/y.npy", "cannot create the folder"),
        ]:
            self.assertIn(message, self.ortlite("run", "m.onnx", "1", "2", *flags.split(), status=1).stderr)
        (self.folder / "lr=3").mkdir()
        self.ortlite("run", "m.onnx", "1", "2", "--output=lr=3/y.npy")
        self.assertEqual(np.load(self.folder / "lr=3/y.npy"), 1)


class LiteralTest(CommandTest):
    def parsed(self, model: onnx.ModelProto, word: str) -> Array:
        self.ortlite("run", self.write("m.onnx", model), word, "--output-dir=out")
        return self.saved("y")

    def test_values_take_the_inputs_type(self) -> None:
        for model, word, expected in [
            (taking([]), "x=0.1", floats(0.1)),
            (taking([1, 1]), "-2", floats([[-2]])),
            (taking([]), "-inf", floats(-np.inf)),
            (taking([]), "x=16777217", floats(16777216)),
            (taking(["batch", "n"], TensorProto.INT64), "[1,2,3]", ints([[1, 2, 3]])),
            (taking([2, 2], TensorProto.INT32), "x=[[1 2], [3, +4],]", ints([[1, 2], [3, 4]], np.int32)),
            (taking([1], TensorProto.UINT64), f"x={2**64 - 1}", ints([2**64 - 1], np.uint64)),
            (taking([2], TensorProto.BOOL), "x=[True,false]", np.array([True, False])),
            (taking(["n"], TensorProto.INT64), "x=[]", ints([])),
            (taking(["n"], TensorProto.STRING), "x=why not?", np.array(["why not?"])),
            (taking(["n"], TensorProto.STRING), """x=["a,b", 'c']""", np.array(["a,b", "c"])),
            (IDENTITY, "[1,2.5]", floats([1, 2.5])),
        ]:
            with self.subTest(word):
                self.assert_same(self.parsed(model, word), expected)

    def test_refusals(self) -> None:
        self.write("m.onnx", taking(None, TensorProto.INT32))
        for word, message in [
            ("x=2.5", "int32, which cannot hold 2.5"),
            ("x=4000000000", "cannot hold"),
            ("x=[[1],[2,3]]", "rows differ"),
            ("x=[1,", "closing bracket"),
            ("x=[1,two]", '"two" is not a number'),
            ("x=" + "[" * 1000, "axes"),
        ]:
            self.assertIn(message, self.ortlite("run", "m.onnx", word, status=1).stderr)


class ReportTest(CommandTest):
    SCORES = floats([[1, 4, 2, 4]])
    LABELS = "cat\ngreat dane, dog\nbär\n7 up\n"

    def top(self, labels: bytes, status: int = 0) -> str:
        result = self.run_model(
            IDENTITY, "--top=3", f"--labels={self.write('l', labels)}", status=status, x=self.SCORES
        )
        return result.stderr if status else result.stdout

    def test_best_classes(self) -> None:
        lines = ["y:", "45.8%  great dane, dog (class 1, score 4)", "45.8%  7 up (class 3, score 4)"]
        lines += ["6.2%  bär (class 2, score 2)"]
        self.assertEqual([line.strip() for line in self.top(self.LABELS.encode()).splitlines()], lines)
        rows = floats([[0.25, 0.75], [0.5, 0.5]]).reshape(2, 2, 1, 1)
        (output,) = json.loads(self.run_model(IDENTITY, "--top=1", "--json", x=rows).stdout)["outputs"]
        self.assertEqual([(b["row"], b["index"], b["probability"]) for b in output["top"]], [(0, 1, 0.75), (1, 0, 0.5)])

    def test_an_infinite_score_is_certain(self) -> None:
        (output,) = json.loads(self.run_model(IDENTITY, "--top=2", "--json", x=floats([1, np.inf])).stdout)["outputs"]
        self.assertEqual([(best["index"], best["probability"]) for best in output["top"]], [(1, 1), (0, 0)])

    def test_endless_empty_lists_are_refused(self) -> None:
        result = self.run_model(IDENTITY, "--json", status=1, x=np.zeros((2**50, 0), np.float32))
        self.assertIn("not enough memory", result.stderr)

    def test_labels_read_alike_however_they_are_saved(self) -> None:
        clean, names = self.top(self.LABELS.encode()), self.LABELS.splitlines()
        texts = [self.LABELS.replace("\n", end) for end in ("\r\n", "\r", " \t\n")]
        texts += [self.LABELS.strip(), self.LABELS + "\n \n", json.dumps(names)]
        texts += [json.dumps({"id2label": dict(enumerate(names)), "other": 1})]
        texts += [json.dumps({index: [f"n0{index}", names[index]] for index in (3, 1, 0, 2)})]
        texts += [json.dumps({name: names.index(name) for name in sorted(names)})]
        files = [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-8-sig", "utf-16")]
        for file in files:
            self.assertEqual(self.top(file), clean, file)

    def test_labels_that_do_not_fit(self) -> None:
        self.assertIn('5 labels, but output "y" has 4', self.top(b"none\n" + self.LABELS.encode(), status=1))
        for cut in "a\nb\nc\n😀".encode("utf-16")[:-2], self.LABELS.encode("utf-16")[:-1]:
            self.assertIn("its UTF-16 cannot be read", self.top(cut, status=1))
        self.assertIn("line 3 is not UTF-8", self.top(self.LABELS.encode("latin-1"), status=1))
        for table in {"0": ["n0", "a"], "1": ["n1"]}, {"0": "a", "2": "b"}, {"a": 0, "b": 2}:
            self.assertIn("no text for class 1", self.top(json.dumps(table).encode(), status=1))
        self.assertRegex(self.top(b'[\n"a",\n"b",\n]', status=1), "JSON is malformed: .*line 4")
        self.assertIn("two names for class 0", self.top(b'{"a": 0, "b": 0}', status=1))
        self.assertIn("empty", self.top(b"\n", status=1))
        self.assertIn("NaN", self.run_model(IDENTITY, "--top=1", status=1, x=floats([1, np.nan])).stderr)

    def test_json(self) -> None:
        (printed,) = json.loads(self.run_model(IDENTITY, "--json", x=floats([[0.1, np.nan, -np.inf]])).stdout)[
            "outputs"
        ]
        expected = {"name": "y", "dtype": "float32", "shape": [1, 3], "min": "-inf", "max": 0.1, "nans": 1}
        self.assertEqual(printed, {**expected, "values": [[0.1, "nan", "-inf"]], "files": []})
        (saved,) = json.loads(self.run_model(IDENTITY, "--json", "--output=y.npy", x=ints(2**60 + 1)).stdout)["outputs"]
        self.assertEqual((saved["max"], saved["files"], "values" in saved), (2**60 + 1, ["y.npy"], False))
