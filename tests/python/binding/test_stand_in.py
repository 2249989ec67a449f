"""Standing in for onnxruntime, which is installed too. `./dev stand-in` tries real packages."""

import os
import sys
import venv
from pathlib import Path
from unittest import mock

import onnxruntime

import ortlite
from tests.python.binding.support import BindingTest

PROGRAM = """
import multiprocessing, sys
import onnxruntime
import neighbour

def runtime():
    return onnxruntime.InferenceSession.__module__.split(".")[0]

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(runtime(), pool.apply(runtime), *sys.argv[1:])
    sys.exit(3)
"""

ENGINE = "import onnxruntime; print(onnxruntime.InferenceSession.__module__.split('.')[0])"


class StandInTest(BindingTest):
    def test_every_way_to_import(self) -> None:
        self.script("""
            import importlib.metadata, importlib.util
            ortlite.stand_in()
            import onnxruntime
            ortlite.stand_in()
            import onnxruntime.backend
            from onnxruntime import InferenceSession
            from onnxruntime.capi import _pybind_state
            from onnxruntime.capi.onnxruntime_inference_collection import Session
            from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NotImplemented

            assert InferenceSession is Session is ortlite.InferenceSession
            assert (InvalidArgument, NotImplemented) == (ortlite.InvalidArgument, ortlite.NotImplemented)
            assert onnxruntime.capi.onnxruntime_pybind11_state.Fail is _pybind_state.Fail is ortlite.Fail
            assert np.array_equal(onnxruntime.backend.run(NEGATE, X)[0], -X)
            assert importlib.util.find_spec("onnxruntime")
            metadata = importlib.metadata.metadata("onnxruntime")
            assert metadata["Version"] == onnxruntime.__version__ and "ortlite" in metadata["Summary"]
            assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
        """)

    def test_has_the_drop_in_library_where_genai_looks(self) -> None:
        self.script("""
            import ctypes, importlib.util, pathlib, sys
            ortlite.stand_in()
            folder = importlib.util.find_spec("onnxruntime").submodule_search_locations[0]
            [file] = pathlib.Path(folder, "capi").glob("libonnxruntime.so*")
            library = ctypes.CDLL(file)
            library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p))
            assert library.OrtGetApiBase()[1]().decode() == sys.modules["onnxruntime"].__version__
        """)

    def test_warns_when_it_comes_too_late(self) -> None:
        result = self.script("""
            import onnxruntime
            ortlite.stand_in()
            from onnxruntime.capi.onnxruntime_pybind11_state import Fail
            assert Fail is ortlite.Fail
        """)
        self.assertIn("imported already", result.stderr)

    def test_runs_a_script_or_a_module(self) -> None:
        (self.folder / "app").mkdir()
        (self.folder / "app/program.py").write_text(PROGRAM)
        (self.folder / "app/neighbour.py").touch()
        result = self.python("-m", "ortlite", "app/program.py", "-m", "--help", status=3)
        self.assertEqual(result.stdout, "ortlite ortlite -m --help\n")
        self.folder /= "app"
        self.assertEqual(self.python("-m", "ortlite", "-m", "program", "a", status=3).stdout, "ortlite ortlite a\n")

    def test_runs_code(self) -> None:
        code = f"{ENGINE}; import sys, __main__; print(sys.argv, repr(sys.path[1]), __main__.sys is sys); sys.exit(3)"
        result = self.python("-m", "ortlite", "-c", code, "-m", "a", status=3)
        self.assertEqual(result.stdout, "ortlite\n['-c', '-m', 'a'] '' True\n")

    def test_runs_a_console_script(self) -> None:
        (metadata := self.folder / "packages/speaker-1.dist-info").mkdir(parents=True)
        (metadata / "METADATA").write_text("Name: speaker\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text("[console_scripts]\nspeak = speaker:main\n")
        metadata.with_name("speaker.py").write_text(f"import sys\n{ENGINE}\ndef main(): print(*sys.argv); return 3")
        (self.folder / "speak").mkdir()
        (self.folder / "speaker.py").write_text("raise ImportError('the current folder was searched')")
        with mock.patch.dict(os.environ, PYTHONPATH=f"{os.environ['PYTHONPATH']}:{metadata.parent}"):
            self.assertEqual(self.python("-m", "ortlite", "speak", "-a", status=3).stdout, "ortlite\nspeak -a\n")

    def start(self, *command: str | Path) -> str:
        """What a child of `python -m ortlite` prints."""
        code = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
        result = self.python("-m", "ortlite", "-c", code, *map(str, command))
        self.assertEqual(result.stderr, "")
        return result.stdout

    def test_covers_children_and_theirs(self) -> None:
        self.assertEqual(self.start(sys.executable, "-c", ENGINE), "ortlite\n")
        self.assertEqual(self.start("sh", "-c", 'exec "$@"', "sh", sys.executable, "-c", ENGINE), "ortlite\n")
        idle = "import sys; print('ortlite' in sys.modules, 'numpy' in sys.modules)"
        self.assertEqual(self.start(sys.executable, "-c", idle), "False False\n")

    def test_a_child_finds_ortlite_where_its_parent_did(self) -> None:
        with mock.patch.dict(os.environ, PYTHONPATH=""):
            result = self.python(
                "-c",
                f"import subprocess, sys; sys.path.append({str(Path(ortlite.__file__).parents[1])!r}); import ortlite;"
                f"ortlite.stand_in(); subprocess.run([sys.executable, '-c', {ENGINE!r}], check=True)",
            )
        self.assertEqual(result.stdout, "ortlite\n")

    def test_leaves_a_sitecustomize_and_other_pythons_alone(self) -> None:
        venv.create(self.folder / "other", symlinks=True)
        (own := self.folder / "own").mkdir()
        (own / "sitecustomize.py").write_text("import sys\nsys.customized = getattr(sys, 'customized', 0) + 1")
        look = (
            "import importlib.metadata as m, importlib.util as u, sitecustomize, sys;"
            "print(sys.customized, sitecustomize.__file__, bool(u.find_spec('onnxruntime')),"
            "      any(m.distributions(name='onnxruntime')), any('_startup' in entry for entry in sys.path))"
        )
        with mock.patch.dict(os.environ, PYTHONPATH=f"{own}:{os.environ['PYTHONPATH']}"):
            for python, has in (sys.executable, True), (self.folder / "other/bin/python", False):
                self.assertEqual(self.start(python, "-c", look), f"1 {own}/sitecustomize.py {has} {has} False\n")

    def test_its_tools_run_on_ortlite(self) -> None:
        self.script("""
            ortlite.stand_in()
            import onnxruntime.datasets
            from onnxruntime import quantization
            from onnxruntime.tools.onnx_model_utils import optimize_model

            class Reader:
                feeds = iter([{"x": X}, {"x": -X}])
                def get_next(self): return next(self.feeds, None)

            onnx.save(product(), "float.onnx")
            optimize_model(Path("float.onnx"), Path("optimized.onnx"))
            quantization.quantize_static("optimized.onnx", "int8.onnx", Reader())
            assert np.abs(run("int8.onnx", X) - X @ WEIGHTS).max() < 0.02 * (X @ WEIGHTS).max()
            assert os.path.exists(onnxruntime.datasets.get_example("sigmoid.onnx"))
            assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()

            from onnxruntime.capi._pybind_state import InferenceSession, quantize_matmul_4bits
            codes, scales, zeros = np.zeros((1, 1, 8), "u1"), np.zeros(1, "f"), np.zeros(1, "u1")
            quantize_matmul_4bits(codes, np.arange(16, dtype="f")[:, None], scales, zeros, 16, 1, 16, False)
            assert scales[0] == 1 and codes[0, 0, 1] == 0x32 and InferenceSession is ortlite.InferenceSession
        """)

    def test_without_onnxruntime_the_names_that_optimum_imports_are_there(self) -> None:
        self.script(f"""
            sys.path.remove({str(Path(onnxruntime.__file__).parents[1])!r})
            ortlite.stand_in()
            from onnxruntime.quantization import CalibrationDataReader, QuantType
            from onnxruntime.transformers.io_binding_helper import TypeHelper
            from onnxruntime.transformers.optimizer import optimize_model

            class Reader(CalibrationDataReader): ...

            assert TypeHelper.ort_type_to_numpy_type("tensor(float)") is np.float32 and QuantType.QUInt8.value == 1
            check = unittest.TestCase()
            check.assertRaisesRegex(ImportError, "Install onnxruntime", optimize_model, "model.onnx")
            with check.assertRaises(ImportError):
                from onnxruntime.quantization import quantize_dynamic
            with check.assertRaises(ImportError):
                from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        """)

    def test_usage(self) -> None:
        self.assertIn("usage", self.python("-m", "ortlite", status=2).stderr)
        self.assertIn("'absent.py'", self.python("-m", "ortlite", "absent.py", status=2).stderr)
