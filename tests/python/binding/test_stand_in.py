"""Standing in for onnxruntime, which is installed too."""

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
            assert importlib.util.find_spec("onnxruntime") and not importlib.util.find_spec("onnxruntime.quantization")
            metadata = importlib.metadata.metadata("onnxruntime")
            assert metadata["Version"] == onnxruntime.__version__ and "ortlite" in metadata["Summary"]
            assert "libonnxruntime" not in open("/proc/self/maps").read()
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

    def test_usage(self) -> None:
        self.assertIn("usage", self.python("-m", "ortlite", status=2).stderr)
        self.assertIn("'absent.py'", self.python("-m", "ortlite", "absent.py", status=2).stderr)
