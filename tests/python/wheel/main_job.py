"""What a user does first, in an environment that has only numpy: `main_job.py CASE [FOLDER...]`.

It writes the case's outputs where it runs. The C and C++ runtimes must come from the FOLDERs, if any are given.
"""

import ctypes
import importlib.util
import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np

import ortlite


def main() -> None:
    case, package = Path(sys.argv[1]), Path(ortlite.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    assert not importlib.util.find_spec("onnxruntime")

    session = pickle.loads(pickle.dumps(ortlite.InferenceSession(case / "model.onnx")))
    for output, result in zip(session.get_outputs(), session.run(None, {"x": np.load(case / "x.npy")}), strict=True):
        np.save(output.name, result)

    # An error passes from the library through our module and nanobind's.
    try:
        session.run(None, {"x": np.zeros(1, np.float32)})
    except ortlite.InvalidArgument:
        pass
    else:
        raise AssertionError("an input of the wrong rank was taken")

    for module in package.rglob("*.so"):
        if not module.name.startswith("_nanobind."):  # One of those is for other Pythons.
            ctypes.CDLL(str(module), os.RTLD_NOW)
    if folders := [Path(folder).resolve() for folder in sys.argv[2:]]:
        runtimes = set(re.findall(r"/\S+/lib(?:c|m|gcc_s|stdc\+\+)[-.]\S+", Path("/proc/self/maps").read_text()))
        assert all(any(map(Path(file).is_relative_to, folders)) for file in runtimes), runtimes
        assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"


if __name__ == "__main__":
    main()
