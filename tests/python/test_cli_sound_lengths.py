"""Sound files that are cut short, or whose headers lack their lengths."""

import ctypes
import ctypes.util
import struct

import numpy as np

from tests.python.cases.kit import floats
from tests.python.test_cli_media import MediaTest, taking

SAMPLES = np.random.default_rng(0).integers(-9999, 9999, 20_000, np.int16)
MODEL = taking(["t"])
UNSET = 0xFFFFFFFF
FLAC, VORBIS, OPUS = 0x170002, 0x200060, 0x200064  # The formats of sndfile.h.


def wav(kind: str, whole: int | None = None, data: int | None = None, tail: bytes = b"", frames: int = 20_000) -> bytes:
    """`whole` and `data` take the place of the true lengths."""
    order = ">" if kind == "RIFX" else "<"
    samples = SAMPLES[:frames].astype(order + "i2").tobytes()
    head = struct.pack(order + "4sIHHIIHH", b"fmt ", 16, 1, 1, 8000, 16000, 2, 16)
    head += struct.pack(order + "4sI", b"JUNK", 5) + b"data\0\0"
    whole = 12 + len(head + samples + tail) + (36 if kind == "RF64" else 0) if whole is None else whole
    data = len(samples) if data is None else data
    if kind == "RF64":
        head = struct.pack("<4sIQQQI", b"ds64", 28, whole, data, data // 2, 0) + head.replace(b"K\5", b"K\6")
        whole = data = UNSET
    start = struct.pack(order + "4sI4s", kind.encode(), whole, b"WAVE")
    return start + head + struct.pack(order + "4sI", b"data", data) + samples + tail


class SoundLengthTest(MediaTest):
    def compressed(self, kind: int) -> bytes:
        library = ctypes.CDLL(ctypes.util.find_library("sndfile"))
        library.sf_open.restype = ctypes.c_void_p
        path, write_mode = self.folder / "compressed", 0x20
        info = ctypes.create_string_buffer(struct.pack("qiiiii", 0, 8000, 1, kind, 0, 0), 32)
        sound = ctypes.c_void_p(library.sf_open(bytes(path), write_mode, info))
        library.sf_writef_short(sound, SAMPLES.tobytes(), ctypes.c_int64(len(SAMPLES)))
        library.sf_close(sound)
        return path.read_bytes()

    def test_a_truncated_wav_is_refused(self) -> None:
        for kind in "RIFF", "RIFX", "RF64":
            file = wav(kind)
            self.assert_same(self.fed(MODEL, file), floats(SAMPLES / 32768))
            cuts = [file[: len(file) // 2], file[:-1], file[:-2], file[:30], wav(kind, whole=0)[:-100]]
            for index, cut in enumerate([*cuts, wav(kind, whole=3 << 30, data=3 << 30)]):
                with self.subTest(kind, index=index):
                    self.assertIn("truncated", self.refusal(MODEL, x=cut))

    def test_a_length_that_was_never_filled_in(self) -> None:
        files = [wav("RF64", length, length) for length in (0, 2**64 - 1)]
        for kind in "RIFF", "RIFX":
            lengths = (0, 0), (50, 0), (None, 0), (UNSET, UNSET), (None, UNSET), (0x7FFFF024, 0x7FFFF000)
            files += [wav(kind, whole, data) for whole, data in (*lengths, (0, None), (UNSET, None))]
        for file in *files, wav("RIFF", 0, 0, tail=b"\1"):
            with self.subTest(file[:60]):
                self.assert_same(self.fed(MODEL, file), floats(SAMPLES / 32768))

    def test_metadata_after_the_samples_is_no_sound(self) -> None:
        for frames in 0, 10:
            file = wav("RIFF", tail=b"LIST\4\0\0\0INFO", frames=frames)
            self.assert_same(self.fed(MODEL, file), floats(SAMPLES[:frames] / 32768))

    def test_truncated_flac_and_ogg_are_refused(self) -> None:
        for kind in FLAC, VORBIS, OPUS:
            file = self.compressed(kind)
            self.assertEqual(self.fed(MODEL, file).shape, SAMPLES.shape)
            for end in len(file) * 3 // 4, -1, file.rfind(b"\xff\xf8" if kind == FLAC else b"OggS"):
                with self.subTest(kind=kind, end=end):
                    self.assertIn("truncated", self.refusal(MODEL, x=file[:end]))
        self.assertIn("several streams", self.refusal(MODEL, x=self.compressed(VORBIS) + self.compressed(VORBIS)))
