"""ortlite.exe does what users of Windows expect. `./dev windows habits` runs these, with ORTLITE starting Wine."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import stat
import struct
import subprocess
import tempfile
import termios
import time
import unittest.mock
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from tests.python import suite
from tests.python.cases.kit import floats, info, ints, op
from tests.python.command import CommandTest, model_of, untyped
from tests.python.testing import ORTLITE, ROOT
from tests.windows import wine

X = floats([1, 2, 3])
NEGATE = model_of([op("Neg", "x")], [info("x", X)])
SCRIPTS = "模型 é Ελλάς 😀"  # No code page has all of these.
SHARE_READ, SHARE_ALL = 1, 7
CTRL_C = b"\x03"
INTERRUPTED = 0xC000013A % 256  # STATUS_CONTROL_C_EXIT, as much of it as Wine hands on.
BYSTANDER = Path(tempfile.gettempdir()) / f"ortlite-bystander-{os.getpid()}.exe"


def setUpModule() -> None:
    source = Path(__file__).with_name("bystander.c")
    subprocess.run(["x86_64-w64-mingw32-gcc-posix", "-municode", source, "-o", BYSTANDER], check=True)
    unittest.addModuleCleanup(BYSTANDER.unlink)


def has_content(file: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return file.stat().st_size > 0
    return False


class HabitTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("model.onnx", NEGATE)
        self.write("x.npy", X)

    def files(self, folder: str) -> list[str]:
        top = self.folder / folder
        return sorted(str(file.relative_to(top)) for file in top.rglob("*") if file.is_file())

    def results(self, folder: str) -> list[str]:
        """Wine has no streams, so stamps are files there."""
        return [name for name in self.files(folder) if not name.endswith(".stamp")]

    def assert_negated(self, path: str) -> None:
        self.assert_same(np.load(self.folder / path), -X)

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.01)


class PathTest(HabitTest):
    def check_all_formats_under(self, folder: str) -> None:
        """The model has its weights in a file of their own."""
        weight = numpy_helper.from_array(floats([-1]), "w")
        self.write(f"{folder}/{SCRIPTS}.data", weight.raw_data)
        weight.ClearField("raw_data")
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=f"{SCRIPTS}.data")
        self.write(f"{folder}/m.onnx", model_of([op("Mul", "x,w")], [info("x", X)], initializers=[weight]))
        self.write(f"{folder}/in/{SCRIPTS}.npy", X)
        np.savez(self.folder / folder / "x.npz", x=X)
        base = folder.replace("/", "\\")
        self.ortlite("run", rf"{base}\m.onnx", rf"{base}\x.npz", "--output", rf"{base}\new\y.npz")
        self.assert_same(np.load(self.folder / folder / "new/y.npz")["y"], -X)
        for source in "in", r"i?\*.npy":
            words = "run", rf"{base}\m.onnx", rf"{base}\{source}", "--output-dir", rf"{base}\out", "--resume"
            said = self.ortlite(*words).stderr
            self.assert_negated(f"{folder}/out/{SCRIPTS}/y.npy")
        self.assertIn("1 done before", said)
        self.ortlite("compare", rf"{base}\m.onnx", rf"{base}\x.npz", "--expect", rf"{base}\out\{SCRIPTS}")
        suite.write_case(self.folder / folder / "cases/one", NEGATE, [X], [-X])
        self.assertEqual(self.ortlite("test", rf"{base}\cases").stdout, "1 passed, 0 failed\n")

    def test_any_script(self) -> None:
        self.check_all_formats_under(SCRIPTS)
        self.assertIn(f'"{SCRIPTS}.onnx"', self.ortlite("run", f"{SCRIPTS}.onnx", status=1).stderr)

    def test_longer_than_260_characters(self) -> None:
        self.check_all_formats_under("/".join(["a folder with a long name " * 4 + "!"] * 4))

    def test_drives_and_prefixes_beside_names_with_colons(self) -> None:
        self.write("tf.onnx", model_of([op("Neg", "x:0", "y:0")], [info("x:0", X)], ["y:0"]))
        here = wine.windows_path(self.folder)
        for index, base in enumerate(
            [here, here.lower(), here.replace("\\", "/"), rf"\\?\{here}", here[2:], self.folder]
        ):
            with self.subTest(base):
                self.ortlite("run", rf"{base}\tf.onnx", rf"x:0={base}\x.npy", "--output", rf"y:0={base}\{index}\y.npy")
                self.assert_negated(f"{index}/y.npy")

    def test_an_input_is_not_overwritten_under_another_spelling(self) -> None:
        for output in "X.NPY", r"new\..\x.npy", wine.windows_path(self.folder / "x.npy"):
            refusal = self.ortlite("run", "model.onnx", "x.npy", "--output", output, status=1).stderr
            self.assertIn("would overwrite the input", refusal)
        refusal = self.ortlite("inspect", "model.onnx", "x*.npy", "--html", "x.npy", status=1).stderr
        self.assertIn("would overwrite the input", refusal)

    def test_names_that_windows_refuses(self) -> None:
        for name, cause in ("y:0.npy", "allows none of"), ("y?.npy", "allows none of"), ("nul.npy", "not a regular"):
            self.assertIn(cause, self.ortlite("run", "model.onnx", "x.npy", "--output", rf".\{name}", status=1).stderr)
        self.assertEqual(self.files("."), ["model.onnx", "x.npy"])


class WildcardTest(HabitTest):
    def setUp(self) -> None:
        super().setUp()
        for name in "a1.npy", "A2.NPY", "b1.npy", "é1.npy", "a1.npyx", "sub/c.npy":
            self.write(f"in [2024]/{name}", X)

    def matched(self, pattern: str) -> list[str]:
        lines = self.ortlite("run", "model.onnx", pattern, "--json").stdout.splitlines()
        return sorted(json.loads(line)["file"].rpartition("\\")[2] for line in lines)

    def test_patterns(self) -> None:
        for pattern, names in {
            r"in [2024]\*.npy": ["A2.NPY", "a1.npy", "b1.npy", "é1.npy"],
            r"IN*\a?.npy": ["A2.NPY", "a1.npy"],
            r"in*\?1.npy": ["a1.npy", "b1.npy", "é1.npy"],
            r"in*\[b-d]*": ["b1.npy"],
            r"in*\[!a]1.npy": ["b1.npy", "é1.npy"],
            r"*/*\c.npy": ["c.npy"],
            wine.windows_path(self.folder) + r"\in*\É*": ["é1.npy"],
        }.items():
            self.assertEqual(self.matched(pattern), names, pattern)
        self.assertIn("no file matches", self.ortlite("run", "model.onnx", "*.png", status=1).stderr)

    def test_two_patterns_stay_with_their_inputs(self) -> None:
        self.write("sub.onnx", model_of([op("Sub", "a,b")], [info("a", X), info("b", X)]))
        for name in "1", "2":
            self.write(f"left/{name}.npy", X)
            self.write(f"right/{name}.npy", 2 * X)
        self.ortlite("run", "sub.onnx", r"left\*.npy", r"right\*.npy", "--output", r"out\{name}.npy")
        self.assertEqual(self.results("out"), ["1.npy", "2.npy"])
        self.assert_negated("out/2.npy")

    def test_other_commands(self) -> None:
        for name in "one", "two":
            suite.write_case(self.folder / "cases" / name, NEGATE, [X], [-X])
        self.assertEqual(self.ortlite("test", r"cases\*").stdout, "2 passed, 0 failed\n")
        self.write("y.npy", -X)
        self.ortlite("compare", "*.onnx", "x=x*.npy", "--expect", "y.npy")
        self.assertIn("matches several", self.ortlite("inspect", r"cases\*\*.onnx", status=2).stderr)


class WritingTest(HabitTest):
    @contextlib.contextmanager
    def reader(self, name: str, sharing: int) -> Iterator[None]:
        """It must go on seeing the old content."""
        self.write(name, b"old")
        words = [*wine.command(BYSTANDER), "read", name, str(sharing)]
        with subprocess.Popen(words, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            self.assertEqual(process.stdout and process.stdout.readline(), b"open\n")
            yield
            self.assertEqual(process.communicate()[0], b"old")

    def test_names_of_tensors_become_names_of_files(self) -> None:
        files = {"CON": "_CON", "nul.1": "_nul.1", "com1": "_com1", "console": "console", 'a<>:"|?*': "a_______"}
        files |= {"end.": "end_", "up\\down": "up_down", "é": "é", "É": "É_2", "y:0": "y_0_2", "Y_0": "Y_0"}
        nodes = [helper.make_node("Mul", ["x", f"w{index}"], [name]) for index, name in enumerate(files)]
        factors = [numpy_helper.from_array(floats(index), f"w{index}") for index in range(len(files))]
        self.write("many.onnx", model_of(nodes, [info("x", X)], list(files), factors))
        self.ortlite("run", "many.onnx", "x.npy", "--output-dir", "out", "--output", "all.npz")
        self.assertEqual(self.files("out"), sorted(f"{stem}.npy" for stem in files.values()))
        for index, stem in enumerate(files.values()):
            self.assert_same(self.saved(stem), index * X)
        self.assertEqual(sorted(np.load(self.folder / "all.npz")), sorted(files))
        self.ortlite("compare", "many.onnx", "x.npy", "--expect", "out")

    def test_outputs_that_differ_only_in_case(self) -> None:
        self.write("two.onnx", model_of([op("Neg", "x"), op("Abs", "x", "z")], [info("x", X)], ["y", "z"]))
        refusal = self.ortlite("run", "two.onnx", "x.npy", "--output=y=é.npy", "--output=z=É.npy", status=1).stderr
        self.assertIn("named for two outputs", refusal)

    def test_inputs_that_differ_only_in_case_and_extension(self) -> None:
        self.write("in/a.npy", X)
        self.write("in/A.bin", X)
        self.ortlite("run", "model.onnx", "in", "--output", r"out\{name}.npy")
        self.assertEqual(self.results("out"), ["A.bin.npy", "a.npy.npy"])

    def test_a_read_only_file_is_replaced_and_stays_so(self) -> None:
        file = self.folder / self.write("out/y.npy", b"old")
        file.chmod(0o444)
        self.ortlite("run", "model.onnx", "x.npy", "--output-dir", "out")
        self.assert_negated("out/y.npy")
        self.assertEqual((self.files("out"), file.stat().st_mode & stat.S_IWUSR), (["y.npy"], 0))

    def test_a_file_is_replaced_under_a_reader_that_allows_it(self) -> None:
        with self.reader("out/y.npy", SHARE_ALL):
            self.ortlite("run", "model.onnx", "x.npy", "--output-dir", "out")
            self.assert_negated("out/y.npy")
        self.wait_until(lambda: self.files("out") == ["y.npy"])

    def test_one_locked_file_keeps_all_as_they_were(self) -> None:
        self.write("two.onnx", model_of([op("Neg", "x"), op("Abs", "x", "z")], [info("x", X)], ["y", "z"]))
        self.write("out/y.npy", b"old")
        with self.reader("out/z.npy", SHARE_READ):
            refusal = self.ortlite("run", "two.onnx", "x.npy", "--output-dir", "out", status=1).stderr
        self.assertRegex(refusal, "z.npy.*another program has it open")
        self.assertEqual([file.read_bytes() for file in (self.folder / "out").iterdir()], [b"old", b"old"])

    def test_pipes_get_the_same_bytes_as_on_linux(self) -> None:
        self.write("text.onnx", model_of([op("Identity", "x")], [helper.make_tensor_value_info("x", 8, [1])]))
        done = subprocess.run([ORTLITE, "run", "text.onnx", SCRIPTS], cwd=self.folder, capture_output=True, check=True)
        self.assertIn(SCRIPTS.encode(), done.stdout)
        self.assertIn(b"note:", done.stderr)
        self.assertNotRegex(done.stdout + done.stderr, rb"[\r\x1b]")

    def test_pictures_in_a_folder(self) -> None:
        self.write("same.onnx", model_of([op("Identity", "x")], [helper.make_tensor_value_info("x", 2, [1, 4, 5, 3])]))
        pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
        self.write("photos/Thumbs.db", b"\0")
        wine.run(BYSTANDER, "hide", r"photos\Thumbs.db", cwd=self.folder, check=True)
        Image.fromarray(pixels).save(self.folder / f"photos/{SCRIPTS}.png")
        self.ortlite("run", "same.onnx", "photos", "--output", r"out\{name}.png")
        self.assert_same(np.asarray(Image.open(self.folder / f"out/{SCRIPTS}.png")), pixels)


class ConsoleTest(HabitTest):
    """On a terminal, Wine gives a program a console, and draws that."""

    def write_endless_jobs(self) -> None:
        """The first job is short."""
        body = helper.make_graph([op("Neg", "v", "w")], "body", untyped("i", "go", "v"), untyped("go", "w"))
        start = numpy_helper.from_array(floats([1]), "start")
        turns = helper.make_tensor_value_info("turns", TensorProto.INT64, [])
        self.write("loop.onnx", model_of([op("Loop", "turns,,start", body=body)], [turns], initializers=[start]))
        self.write("jobs/1.npy", ints(1))
        self.write("jobs/2.npy", ints(2**62))

    def on_console(self, *words: str, keys: bytes = b"", when: str = "") -> tuple[int, str]:
        """Types `keys` once a file that matches `when` has content. Returns the status, and all that was drawn."""
        process, terminal = pty.fork()
        if process == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 200, 200, 0, 0))
            os.chdir(self.folder)
            os.execv(ORTLITE, [ORTLITE, *words])
        self.addCleanup(os.close, terminal)
        drawn, deadline = b"", time.monotonic() + 120
        with contextlib.suppress(OSError):  # The end of a terminal is an error.
            while time.monotonic() < deadline:
                if keys and any(map(has_content, self.folder.glob(when))):
                    keys = keys[os.write(terminal, keys) :]
                if select.select([terminal], [], [], 0.05)[0]:
                    drawn += os.read(terminal, 1 << 16)
            os.kill(process, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), drawn.decode()

    def test_text_in_any_script(self) -> None:
        self.write("Ελλάς-é.onnx", NEGATE)
        self.assertIn("Ελλάς-é.onnx", self.on_console("inspect", "Ελλάς-é.onnx")[1])
        self.assertIn("Ελλάς-è.onnx", self.on_console("run", "Ελλάς-è.onnx")[1])

    def test_colours(self) -> None:
        red = re.compile(r"\[(\d+;)*[39]1m")
        self.assertRegex(self.on_console("run", "missing.onnx")[1], red)
        with unittest.mock.patch.dict(os.environ, NO_COLOR="1"):
            self.assertNotRegex(self.on_console("run", "missing.onnx")[1], red)

    def test_ctrl_c_keeps_finished_files(self) -> None:
        """Wine has no Ctrl-Break."""
        self.write_endless_jobs()
        words = "run", "loop.onnx", "jobs", "--output", r"out\{name}.npy"
        status, drawn = self.on_console(*words, keys=CTRL_C, when="out/1.npy")
        self.assertIn("interrupted", drawn)
        self.assertEqual((status, self.results("out")), (INTERRUPTED, ["1.npy"]))

    def test_ctrl_c_removes_a_file_that_is_being_written(self) -> None:
        self.write("wide.onnx", model_of([op("RandomNormal", "", shape=[5_000_000, 4])]))
        self.write("out/y.csv", b"old")
        status, _ = self.on_console("run", "wide.onnx", "--output=out/y.csv", keys=CTRL_C, when="out/*.tmp")
        self.assertEqual((status, self.files("out")), (INTERRUPTED, ["y.csv"]))
        self.assertEqual((self.folder / "out/y.csv").read_bytes(), b"old")

    def test_timeout(self) -> None:
        self.write_endless_jobs()
        said = self.ortlite("run", "loop.onnx", r"jobs\2.npy", "--output=out/y.npy", "--timeout=0.05", status=1).stderr
        self.assertEqual((said, self.files("out")), ("error: timed out after 0.05 s\n", []))


class PythonTest(HabitTest):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "my tools").mkdir()
        shutil.copy(BYSTANDER, self.folder / "my tools/python.exe")
        self.enterContext(unittest.mock.patch.dict(os.environ, WINEPATH=wine.windows_path(self.folder / "my tools")))

    def duel(self, status: int | None, *flags: str, model: str = "model.onnx") -> str:
        with unittest.mock.patch.dict(os.environ, {} if status is None else {"BYSTANDER_STATUS": str(status)}):
            return self.ortlite("bench", model, "--runs=1", "--against=onnxruntime", *flags, status=1).stderr

    def arguments(self) -> list[str]:
        return (self.folder / "arguments.bin").read_bytes().decode("utf-16-le").split("\0")[:-1]

    def test_python_gets_its_arguments_as_they_are(self) -> None:
        model = self.write(f"{SCRIPTS} & %PATH% ^.onnx", NEGATE)
        self.assertIn("ended with status 1): said by the bystander\n", self.duel(1, model=model))
        flag, script, _, path = self.arguments()
        self.assertEqual((flag, script, path), ("-c", (ROOT / "tools/peer/onnxruntime_peer.py").read_text(), model))

    def test_a_named_python(self) -> None:
        for name in r"my tools\python", r"my tools\PYTHON.EXE":
            self.assertIn("said by the bystander", self.duel(1, "--python", name))

    def test_no_python(self) -> None:
        self.assertIn("python3: not found; python: said by the bystander; py: not found", self.duel(3))
        self.assertIn("python: not found", self.duel(9009))

    def test_the_current_folder_is_not_searched(self) -> None:
        shutil.copy(BYSTANDER, self.folder / "python3.exe")
        self.assertIn("python3: not found", self.duel(3))

    def test_a_timeout_ends_python_and_removes_its_folder(self) -> None:
        self.assertIn("timed out", self.duel(None, "--timeout=5"))
        drive, path = self.arguments()[2].split(":\\")
        folder = Path(wine.environment()["WINEPREFIX"], f"dosdevices/{drive.lower()}:", path.replace("\\", "/"))
        self.assertEqual((folder.parent.exists(), folder.exists()), (True, False))
        wine.run(BYSTANDER, "read", "arguments.bin", "0", cwd=self.folder, input="", capture_output=True, check=True)
