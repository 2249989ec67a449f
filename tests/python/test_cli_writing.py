"""What the command does to files that exist: its own inputs, links, permissions, and the results of earlier runs."""

import ctypes
import errno
import os
import platform
import shutil
import stat
import struct
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.python.cases.kit import count, floats, info, op
from tests.python.command import CommandTest, model_of, untyped
from tests.python.test_cli_media import RGB, encoded
from tests.python.testing import ORTLITE

PLUGIN = Path(ORTLITE).resolve().parent / "test_plugins/libplain.so"
SETXATTR = {"x86_64": 188, "aarch64": 5}


def scaling(factor: float) -> onnx.ModelProto:
    nodes = [op("Mul", "x,w"), op("Neg", "y", "z")]
    weight = numpy_helper.from_array(floats([factor]), "w")
    return model_of(nodes, [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)], ["y"], [weight])


class WritingTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("m.onnx", scaling(2))
        self.write("x.npy", floats([3]))

    def link(self, name: str, target: str | Path) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).symlink_to(target)

    def save_with_external_data(self, model: onnx.ModelProto, name: str, location: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).with_name(location).unlink(missing_ok=True)
        onnx.save(model, self.folder / name, save_as_external_data=True, location=location, size_threshold=0)

    def value(self, name: str) -> float:
        return float(np.load(self.folder / name).item())


class OverwritingTest(WritingTest):
    def contents(self) -> dict[Path, bytes | None]:
        return {path: path.read_bytes() if path.is_file() else None for path in self.folder.rglob("*")}

    def assert_refused(self, line: str, message: str) -> None:
        with self.subTest(line):
            before = self.contents()
            self.assertIn(message, self.ortlite(*line.split(), status=1).stderr)
            self.assertEqual(self.contents(), before)

    def test_an_input_by_any_name(self) -> None:
        self.write("a.png", encoded(RGB))
        self.write("deep/er/.keep", b"")
        self.link("soft.png", "a.png")
        self.link("chain.png", self.folder / "soft.png")
        self.link("here", ".")
        self.link("down", "deep/er")
        os.link(self.folder / "a.png", self.folder / "hard.png")
        names = ["a.png", "./a.png", f"{self.folder}//a.png", "soft.png", "chain.png", "hard.png", "here/a.png"]
        for name in *names, "down/../../a.png", "new/../soft.png", "y=a.png":
            self.assert_refused(f"run m.onnx a.png --output z=out/z.npy --output {name}", 'overwrite the input "a.png"')
        self.assert_refused("run m.onnx a.png --output {name}.png", 'overwrite the input "a.png"')
        self.assert_refused("run m.onnx --input x=chain.png --output a.png", 'overwrite the input "chain.png"')

    def test_through_the_output_folder(self) -> None:
        self.write("data/y.npy", floats([1]))
        self.assert_refused("run m.onnx data/y.npy -o data", "overwrite the input")
        np.savez(self.folder / "all.npz", x=floats([1]))
        self.assert_refused("run m.onnx all.npz --output all.npz", "overwrite the input")
        self.write("split.onnx", model_of([op("SplitToSequence", "x")], untyped("x")))
        self.write("parts/y.2.npy", count(3))
        self.assert_refused("run split.onnx parts/y.2.npy -o parts", "overwrite the input")

    def test_the_inputs_of_other_runs(self) -> None:
        for name in "in/a.npy", "in/b.npy", "in/b2.npy", "tree/a/y.npy", "tree/a.npy":
            self.write(name, floats([1]))
        self.link("out/b.npy", "../in/a.npy")
        self.assert_refused("run m.onnx in/*.npy --output in/{name}2.npy", 'overwrite the input "in/b2.npy"')
        self.assert_refused("run m.onnx in --output out/{name}.npy", 'overwrite the input "in/a.npy"')
        self.assert_refused("run m.onnx tree/a.npy tree/a/y.npy -o tree", 'overwrite the input "tree/a/y.npy"')
        self.assert_refused("run m.onnx in --output out/{name}/../same.npy", "named for two outputs")

    def test_the_model_its_data_and_the_labels(self) -> None:
        self.save_with_external_data(scaling(2), "hub/m.onnx", "y.npy")
        self.link("alone.onnx", "hub/m.onnx")
        self.link("model.npy", "m.onnx")
        self.write("labels.npy", b"one\ntwo\n")
        for model in "hub/m.onnx", "alone.onnx":
            for line in "run {} 1 -o hub", "inspect {} --html hub/y.npy", "profile {} 1 --trace hub/y.npy":
                self.assert_refused(line.format(model), "overwrite the model's external data")
        for line in "run m.onnx 1 --output", "inspect m.onnx --html", "profile m.onnx 1 --trace":
            self.assert_refused(f"{line} model.npy", 'overwrite the model "m.onnx"')
        self.assert_refused("run m.onnx [1,2] --labels labels.npy --output labels.npy", "overwrite the labels")

    def test_a_plugin(self) -> None:
        shutil.copy(PLUGIN, self.folder / "plugin.npy")
        for line in "run m.onnx 1 --output", "inspect m.onnx --html", "profile m.onnx 1 --trace":
            self.assert_refused(f"{line} plugin.npy --plugin ./plugin.npy", "overwrite the plug-in")

    def test_reports(self) -> None:
        broken = scaling(2)
        broken.graph.node[0].op_type = "Unknown"
        self.save_with_external_data(broken, "broken.onnx", "weights")
        self.assert_refused("inspect broken.onnx --html weights", "external data")
        for line in (
            "inspect m.onnx x.npy --html",
            "inspect broken.onnx x=x.npy --html",
            "profile m.onnx x=x.npy --trace",
        ):
            self.assert_refused(f"{line} x.npy", 'overwrite the input "x.npy"')


class ReplacingTest(WritingTest):
    WRITERS = "run m.onnx x.npy --output", "inspect m.onnx x.npy --html", "profile m.onnx x.npy --runs 1 --trace"

    def test_permissions_are_kept(self) -> None:
        path = self.folder / "y.npy"
        for line in self.WRITERS:
            for mode in 0o600, 0o666, 0o444, 0o751:
                path.unlink(missing_ok=True)
                path.touch()
                path.chmod(mode)
                self.ortlite(*line.split(), "y.npy")
                self.assertEqual((stat.S_IMODE(path.stat().st_mode), path.stat().st_size > 0), (mode, True))
        self.ortlite("run", "m.onnx", "x.npy", "--output=new.npy")
        self.assertEqual((self.folder / "new.npy").stat().st_mode, (self.folder / "x.npy").stat().st_mode)

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file away")
    def test_the_owner_is_kept(self) -> None:
        path = self.folder / self.write("y.npy", b"")
        os.chown(path, 1234, 5678)
        self.ortlite("run", "m.onnx", "x.npy", "--output=y.npy")
        self.assertEqual((path.stat().st_uid, path.stat().st_gid, self.value("y.npy")), (1234, 5678, 6))

    def test_an_access_control_list_is_kept(self) -> None:
        """The owner and user 1234 may write, and the group nothing, though the mode shows the mask in its place."""
        anyone, name = 2**32 - 1, "system.posix_acl_access"
        entries = (1, 6, anyone), (2, 6, 1234), (4, 0, anyone), (16, 6, anyone), (32, 0, anyone)
        rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        path = self.folder / self.write("y.npy", b"")
        try:
            os.setxattr(path, name, rights)
        except OSError:
            self.skipTest("the file system has no access control lists")
        self.ortlite("run", "m.onnx", "x.npy", "--output=y.npy")
        self.assertEqual((os.getxattr(path, name), self.value("y.npy")), (rights, 6))

    def test_links_are_written_through(self) -> None:
        (self.folder / self.write("far/old", b"earlier")).chmod(0o640)
        self.link("links/second", "../far/old")
        self.link("links/out", "../made/folder")
        links = {"a.npy": "links/second", "links/b.npy": "../far/new", "c.npy": f"{self.folder}/missing/new"}
        for name, target in links.items():
            self.link(name, target)
            self.ortlite("run", "m.onnx", "x.npy", f"--output={name}")
            self.assertEqual((self.folder / name).readlink(), Path(target))
        self.ortlite("run", "m.onnx", "x.npy", "--output-dir=links/out")
        self.assertEqual(
            [self.value(name) for name in ("far/old", "far/new", "missing/new", "made/folder/y.npy")], [6] * 4
        )
        self.assertEqual(stat.S_IMODE((self.folder / "far/old").stat().st_mode), 0o640)
        for line in self.WRITERS:
            self.write("far/old", b"")
            self.ortlite(*line.split(), "a.npy")
            self.assertTrue((self.folder / "a.npy").is_symlink() and (self.folder / "far/old").stat().st_size > 0)

    def test_a_links_target_is_replaced_whole_or_not_at_all(self) -> None:
        self.link("y.npy", self.write("far/old", b"earlier"))
        self.ortlite("run", "m.onnx", "x.npy", "--output=y.npy", "--output=z=no-picture.png", status=1)
        self.assertEqual([path.read_bytes() for path in (self.folder / "far").iterdir()], [b"earlier"])
        with (self.folder / "far/old").open("rb") as reader:
            self.ortlite("run", "m.onnx", "x.npy", "--output=y.npy")
            self.assertEqual((reader.read(), self.value("far/old")), (b"earlier", 6))

    def test_nothing_is_left_of_a_longer_sequence(self) -> None:
        self.write("split.onnx", model_of([op("SplitToSequence", "x")], untyped("x")))
        self.ortlite("run", "split.onnx", "[1,2,3,4]", "-o", "out")
        self.ortlite("run", "split.onnx", "[5,6]", "-o", "out")
        self.assertEqual({path.name for path in self.folder.glob("out/*")}, {"y.0.npy", "y.1.npy"})
        self.ortlite("run", "split.onnx", "out/y.1.npy", "-o", "out")
        self.assertEqual([self.value("out/y.0.npy"), self.value("out/y.1.npy")], [6, 6])
        empty = op("Optional", "", type=info("", floats([0])).type)
        self.write("out/y.npy", floats([1]))
        self.ortlite("run", self.write("none.onnx", model_of([empty])), "-o", "out")
        self.assertFalse((self.folder / "out/y.npy").exists())

    def test_links_that_cannot_be_written(self) -> None:
        os.mkfifo(self.folder / "pipe")
        for name, target in ("loop.npy", "loop.npy"), ("pipe.npy", "pipe"), ("folder.npy", "."), ("twin.npy", "y.npy"):
            self.link(name, target)
            result = self.ortlite("run", "m.onnx", "x.npy", "--output=y.npy", f"--output=z={name}", status=1)
            self.assertRegex(result.stderr, f'"{name}".*(a loop|not a regular file|two outputs)')
        self.assertFalse((self.folder / "y.npy").exists())


class ResumeTest(WritingTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("in/a.npy", floats([1]))
        self.write("in/b.npy", floats([10]))

    def redone(self, line: str = "m.onnx in --output out/{name}.npy") -> int:
        summary = self.ortlite("run", *line.split(), "--resume").stderr.splitlines()[-1]
        return int(summary.split()[3])

    def keeping_times(self, name: str, content: object) -> None:
        before = (self.folder / name).stat()
        os.utime(self.folder / self.write(name, content), ns=(before.st_atime_ns, before.st_mtime_ns))

    def test_a_plain_run_is_resumed(self) -> None:
        for flag in "--output out/{name}.npy", "-o folder":
            self.ortlite("run", "m.onnx", "in", *flag.split())
            shutil.copy(self.folder / "m.onnx", self.folder / "copy.onnx")
            self.assertEqual(self.redone(f"copy.onnx ./in/*.npy {flag} --threads 1 --timeout 99 --memory-limit 1G"), 0)

    def test_another_model_or_input(self) -> None:
        self.assertEqual([self.redone(), self.redone()], [2, 0])
        self.keeping_times("m.onnx", scaling(3))
        self.assertEqual([self.redone(), self.redone(), self.value("out/b.npy")], [2, 0, 30])
        self.keeping_times("in/b.npy", floats([20]))
        self.assertEqual([self.redone(), self.value("out/b.npy")], [1, 60])

    def test_other_external_weights(self) -> None:
        for factor in 2, 5:
            self.save_with_external_data(scaling(factor), "m.onnx", "weights")
            self.assertEqual([self.redone(), self.redone(), self.value("out/a.npy")], [2, 0, factor])

    def test_files_that_something_else_wrote(self) -> None:
        self.write("out/a.npy", floats([7]))
        self.assertEqual([self.redone(), self.value("out/a.npy")], [2, 2])
        self.ortlite("run", self.write("other.onnx", scaling(4)), "in/a.npy", "--output=out/a.npy")
        self.assertEqual([self.redone(), self.value("out/a.npy")], [1, 2])
        os.truncate(self.folder / "out/b.npy", 0)
        self.assertEqual([self.redone(), self.value("out/b.npy")], [1, 20])

    def test_other_flags_tensors_and_values(self) -> None:
        for name in "a", "b":
            self.write(f"photos/{name}.png", encoded(RGB))
        shutil.copy(PLUGIN, self.folder / "plugin.so")
        flags = "--resize 4", "--resize 5", "--normalize -1..1", "--bgr", "--tile 4", "--seed 1", "--plugin ./plugin.so"
        for flag in "", *flags, "--no-optimize":
            line = f"m.onnx photos --output out/{{name}}.npy {flag}"
            self.assertEqual([self.redone(line), self.redone(line)], [2, 0], flag)
        self.redone()
        self.assertEqual([self.redone("m.onnx in --output z=out/{name}.npy"), self.value("out/a.npy")], [2, -2])
        self.write("sum.onnx", model_of([op("Add", "x,k")], [info(name, floats([0])) for name in "xk"]))
        for k in 5, 6:
            self.assertEqual([self.redone(f"sum.onnx in k={k} -o sums"), self.value("sums/a/y.npy")], [2, 1 + k])

    @unittest.skipUnless(platform.machine() in SETXATTR, "the number of setxattr is not known here")
    def test_a_file_system_without_attributes(self) -> None:
        """A seccomp filter on the command stands for one."""

        def refuse_attributes() -> None:
            load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
            steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, SETXATTR[platform.machine()])]
            steps += [(answer, 0, 0, 0x50000 | errno.ENOTSUP), (answer, 0, 0, 0x7FFF0000)]
            code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
            no_new_privileges, set_seccomp, prctl = 38, 22, ctypes.CDLL(None).prctl
            prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0)))
            prctl(set_seccomp, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(code)))

        words = [str(Path(ORTLITE).resolve()), "run", "m.onnx", "in", "--output=out/{name}.npy"]
        subprocess.run(words, cwd=self.folder, preexec_fn=refuse_attributes, capture_output=True, check=True)
        self.assertEqual([len(list(self.folder.glob("out/.ortlite-*.stamp"))), self.redone()], [2, 0])
        self.ortlite("run", self.write("other.onnx", scaling(4)), "in/a.npy", "--output=out/a.npy")
        self.assertEqual([self.redone(), self.value("out/a.npy")], [1, 2])
        self.assertEqual(self.redone("other.onnx in --output out/{name}.npy"), 2)
