"""Folders and patterns as inputs, and the command as a process: terminals, signals and failed writes."""

import json
import os
import pty
import resource
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.python.cases.kit import count, floats, info, ints, op
from tests.python.command import CommandTest, model_of, untyped
from tests.python.testing import ORTLITE


class FolderTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("m.onnx", model_of([op("Neg", "x")], [info("x", floats([0]))]))
        for value, name in enumerate(["a.npy", "b c.npy", "d.e.npy"], 1):
            self.write(f"in/{name}", floats([value]))

    def files(self, folder: str = "out") -> list[str]:
        top = self.folder / folder
        return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.is_file())

    def results(self, folder: str = "out") -> dict[str, float]:
        return {name: np.load(self.folder / folder / name).item() for name in self.files(folder)}

    def start(self, *words: str, **options: Any) -> subprocess.Popen[bytes]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = self.enterContext(subprocess.Popen([Path(ORTLITE).resolve(), *words], cwd=self.folder, **options))
        self.addCleanup(process.kill)
        return process


class ManyFilesTest(FolderTest):
    def test_folders_patterns_and_lists(self) -> None:
        self.write("in/.hidden", b"")
        for index, words in enumerate([["in"], ["x=in/*.npy"], ["in/a.npy", "in/b c.npy", "in/d*"]]):
            self.ortlite("run", "m.onnx", *words, f"--output=out{index}/{{name}}-y.npy")
            self.assertEqual(self.results(f"out{index}"), {"a-y.npy": -1, "b c-y.npy": -2, "d.e-y.npy": -3})
        self.ortlite("run", "m.onnx", "in/", "--output-dir=out")
        self.assertEqual(self.results(), {"a/y.npy": -1, "b c/y.npy": -2, "d.e/y.npy": -3})
        self.ortlite("run", "m.onnx", "in/a.npy", "--output=one/{name}.npy")
        self.assertEqual(self.results("one"), {"a.npy": -1})
        self.assertIn("in/b c.npy: y: float32[1], min -2", self.ortlite("run", "m.onnx", "in").stdout)

    def test_names_stay_apart_and_inside(self) -> None:
        for value, name in enumerate(["p/s.npy", "p/s.dat", "q/s.npy", "q/...npy"]):
            self.write(f"tree/{name}", floats([value]))
        self.ortlite("run", "m.onnx", "tree/*/*", "tree/q/...npy", "--output-dir=out")
        self.assertEqual(
            self.results(), {"p/s.npy/y.npy": 0, "p/s.dat/y.npy": -1, "q/s/y.npy": -2, "q/...npy/y.npy": -3}
        )

    def test_bad_files_are_reported_and_passed_over(self) -> None:
        self.write("in/b.txt", b"notes")
        self.write("in/c.npy", count(2, 2))
        (self.folder / "in/link").symlink_to("nowhere")
        result = self.ortlite("run", "m.onnx", "in", "--output=out/{name}.npy", "--json", status=1)
        lines = [json.loads(line) for line in result.stdout.splitlines()]
        self.assertEqual([line["file"] for line in lines if "error" in line], ["in/b.txt", "in/c.npy", "in/link"])
        self.assertEqual(self.results(), {"a.npy": -1, "b c.npy": -2, "d.e.npy": -3})
        self.assertRegex(result.stderr, r"(?s)in/c.npy: input.*6 files: 3 done, 3 failed")

    def test_resume(self) -> None:
        words = "run", "m.onnx", "in", "--output=out/{name}.npy", "--resume"
        self.ortlite(*words)
        self.write("out/a.npy", floats([7]))
        (self.folder / "out/b c.npy").unlink()
        later = time.time() + 60
        os.utime(self.folder / self.write("in/d.e.npy", floats([9])), (later, later))
        self.assertIn("2 done, 0 failed, 1 done before", self.ortlite(*words).stderr)
        self.assertEqual(self.results(), {"a.npy": 7, "b c.npy": -2, "d.e.npy": -9})

    def test_several_inputs_are_paired_by_name(self) -> None:
        self.write(
            "sum.onnx", model_of([op("Sum", "x,mask,k")], [info(name, floats([0])) for name in ("x", "mask", "k")])
        )
        self.write("masks/a.dat", floats([10]))
        self.write("masks/d.e.dat", floats([30]))
        result = self.ortlite("run", "sum.onnx", "in", "mask=masks", "k=100", "--output=out/{name}.npy", status=1)
        self.assertIn('in/b c.npy: "masks" has no file of that name', result.stderr)
        self.assertEqual(self.results(), {"a.npy": 111, "d.e.npy": 133})

    def test_refusals(self) -> None:
        (self.folder / "empty").mkdir()
        for words, status, message in [
            ("in --output y.npy", 2, "{name}"),
            ("in --resume", 2, "--resume needs"),
            ("in --output in/{name}-y.npy", 1, "among the inputs"),
            ("in/*.npy --output in/{name}.npy", 1, "would overwrite the input"),
            ("in/*.png", 1, "no file matches"),
            ("in/a.npy result.npy", 1, "put --output before it"),
            ("empty", 1, "holds no files"),
        ]:
            self.assertIn(message, self.ortlite("run", "m.onnx", *words.split(), status=status).stderr)
        self.assertEqual(self.results("in"), {"a.npy": 1, "b c.npy": 2, "d.e.npy": 3})


class TerminalTest(FolderTest):
    def on_terminal(self, *words: str, **environment: str) -> bytes:
        reader, writer = pty.openpty()
        self.addCleanup(os.close, reader)
        process = self.start(*words, stdout=writer, stderr=writer, env={"TERM": "xterm", **environment})
        os.close(writer)
        shown = b""
        try:
            while part := os.read(reader, 4096):
                shown += part
        except OSError:  # That is how a terminal ends.
            pass
        process.wait()
        return shown

    def test_bar_and_colour_only_where_they_belong(self) -> None:
        words = "run", "m.onnx", "in"
        self.assertRegex(self.on_terminal(*words), rb"(?s)\[#+\.+\] 2/3 files.*\x1b\[1;36mnote:")
        plain = self.on_terminal(*words, NO_COLOR="1")
        self.assertTrue(b"2/3 files" in plain and b"\x1b" not in plain)
        self.assertNotRegex(self.on_terminal(*words, TERM="dumb"), rb"\x1b|2/3")
        self.assertNotRegex(self.ortlite(*words).stderr, "\x1b|2/3")
        self.assertIn(b"\x1b[1m", self.on_terminal("--help"))


class InterruptionTest(FolderTest):
    def setUp(self) -> None:
        """The loop takes as many turns as the input says."""
        super().setUp()
        body = helper.make_graph([op("Neg", "v", "w")], "body", untyped("i", "go", "v"), untyped("go", "w"))
        start = numpy_helper.from_array(floats([1]), "start")
        turns = helper.make_tensor_value_info("turns", TensorProto.INT64, [])
        self.write("loop.onnx", model_of([op("Loop", "turns,,start", body=body)], [turns], initializers=[start]))
        self.write("jobs/1.npy", ints(1))
        self.write("jobs/2.npy", ints(2**62))

    def wait_until(self, condition: Callable[[], bool]) -> None:
        for _ in range(12_000):
            if condition():
                return
            time.sleep(0.01)
        self.fail("it never happened")

    def test_signals_keep_finished_files_and_leave_no_other(self) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            done = self.folder / f"out{number}/1.npy"
            words = "run", "loop.onnx", "jobs", f"--output=out{number}/{{name}}.npy"
            process = self.start(*words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
            self.wait_until(done.exists)
            process.send_signal(number)
            self.assertEqual(process.communicate(timeout=120)[1], b"error: interrupted\n")
            self.assertEqual((process.returncode, self.files(f"out{number}")), (-number, ["1.npy"]))

    def test_timeout(self) -> None:
        (self.folder / "out").mkdir()
        for words in "run --output=out/y.npy", "bench", "profile --trace=out/trace.json", "compare":
            result = self.ortlite(*words.split(), "loop.onnx", "jobs/2.npy", "--timeout=0.05", status=1)
            self.assertEqual((result.stderr, self.files()), ("error: timed out after 0.05 s\n", []))

    def test_timeout_inside_one_long_step(self) -> None:
        """The plain kernel needs minutes for this product."""
        self.write("big.onnx", model_of([op("MatMul", "x,x")], untyped("x")))
        (self.folder / "out").mkdir()
        words = "profile big.onnx --dim=x=5000x5000 --no-optimize --threads=1 --trace=out/trace.json --timeout=0.5"
        self.assertIn("timed out", self.ortlite(*words.split(), status=1).stderr)
        self.assertEqual(self.files(), [])


class FailedWriteTest(FolderTest):
    def test_a_full_disk(self) -> None:
        """A limit on the size of files stands for one."""
        self.write("any.onnx", model_of([op("Neg", "x")], untyped("x")))
        self.write("large/x.npy", np.random.default_rng(0).random((300, 300), np.float32))
        for source, name in ("large/x.npy", "x.npy"), ("large/x.npy", "x.npz"), ("large", "{name}.png"):
            earlier = self.folder / self.write(f"out/{name.format(name='x')}", b"earlier")
            words = "run", "any.onnx", source, f"--output=out/{name}", "--denormalize=0..-1"
            process = self.start(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
            self.assertIn(b"cannot write", process.communicate()[1])
            self.assertEqual((process.returncode, self.files(), earlier.read_bytes()), (1, [earlier.name], b"earlier"))
            earlier.unlink()

    def test_a_closed_pipe(self) -> None:
        for words in "run m.onnx in/a.npy", "run m.onnx in", "operators", "inspect m.onnx", "--help":
            reader, writer = os.pipe()
            os.close(reader)
            process = self.start(*words.split(), stdout=writer)
            os.close(writer)
            self.assertEqual(process.communicate()[1], b"error: cannot write to standard output\n", words)
            self.assertEqual(process.returncode, 1)

    def test_a_place_that_cannot_be_written(self) -> None:
        (self.folder / "y.npy").mkdir()
        for flag in "--output=y.npy", "--output-dir=m.onnx/out", "--output=m.onnx/y.npy":
            self.assertIn("cannot", self.ortlite("run", "m.onnx", "in/a.npy", flag, status=1).stderr)
