"""Write the file cases: `python -m tests.python.cases.files OUT`.

Inputs and models as people really save them, and as they get damaged on the way.
"""

import io
import struct
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from tests.python.cases.kit import Cases, Edit, count, floats, ints, op
from tests.python.check import Array

X = count(1, 3, 2, 4)


def npy(array: Array, version: tuple[int, int] | None = None) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_with_header(text: str, data: bytes) -> bytes:
    header = text.encode() + b" " * (-(len(text) + 11) % 16) + b"\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


def replacing(
    case: Cases,
    file: str,
    name: str,
    content: bytes | Callable[[bytes], bytes],
    declared: Array = X,
    refusal: str | None = None,
) -> None:
    """A Neg model whose input is `declared`, with `file` overwritten by `content`."""
    case(name, 17, op("Neg", "x"), declared, refusal or -declared)
    path = case.root / name / file
    path.write_bytes(content(path.read_bytes()) if callable(content) else content)


def ordinary_inputs(case: Cases) -> None:
    """These give the clean result."""
    replacing(case, "x.npy", "npy_fortran_order", npy(np.asfortranarray(X)))
    replacing(case, "x.npy", "npy_big_endian", npy(X.astype(">f4")))
    replacing(case, "x.npy", "npy_version_2", npy(X, (2, 0)))
    replacing(case, "x.npy", "npy_version_3", npy(X, (3, 0)))
    replacing(
        case,
        "x.npy",
        "npy_python2_header",
        npy_with_header("{'shape': (1L, 3L, 2L, 4L), 'fortran_order': False, 'descr': '<f4'}", X.tobytes()),
    )
    replacing(case, "x.npy", "npy_float64_for_float32", npy(X.astype(np.float64)))
    replacing(case, "x.npy", "npy_uint8_for_float32", npy(X.astype(np.uint8)))
    replacing(case, "x.npy", "npy_int32_for_int64", npy(ints([1, 2], np.int32)), ints([1, 2]))
    replacing(case, "x.npy", "npy_int64_for_int32", npy(ints([1, 2])), ints([1, 2], np.int32))
    replacing(case, "x.npy", "npy_without_batch_axis", npy(X[0]))


def damaged_inputs(case: Cases) -> None:
    """Ambiguous or damaged inputs get a message that names the cause."""
    replacing(case, "x.npy", "npy_int64_too_large_for_int32", npy(ints([1, 2**40])), ints([1, 2], np.int32), "int32")
    replacing(case, "x.npy", "npy_fraction_for_int64", npy(floats([1, 2.5])), ints([1, 2]), "int64")
    replacing(
        case, "x.npy", "npy_channels_last_for_channels_first", npy(X.transpose(0, 2, 3, 1).copy()), refusal="channels"
    )
    replacing(case, "x.npy", "npy_of_python_objects", npy(np.array([{}], object)), refusal="pickle")
    replacing(case, "x.npy", "npy_cut_short", npy(X)[:-9], refusal="truncated")
    replacing(
        case,
        "x.npy",
        "npy_header_claims_terabytes",
        npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (1000000, 1000000), }", bytes(16)),
        refusal="truncated",
    )


def false_models(case: Cases) -> None:
    """Files that are not the model they are named after."""
    checkpoint = io.BytesIO()
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr("archive/data.pkl", b"")
    replacing(
        case,
        "model.onnx",
        "model_is_pointer_file",
        b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n",
        refusal="LFS",
    )
    replacing(case, "model.onnx", "model_is_web_page", b"\n<!DOCTYPE html>\n<html></html>\n", refusal="HTML")
    replacing(case, "model.onnx", "model_is_checkpoint", checkpoint.getvalue(), refusal="PyTorch")
    replacing(case, "model.onnx", "model_has_no_bytes", b"", refusal="empty")
    replacing(case, "model.onnx", "model_cut_short", lambda whole: whole[: len(whole) // 2], refusal="truncated")


def weights_at(location: str) -> Edit:
    def edit(model: onnx.ModelProto, folder: Path) -> None:
        (folder.parent / "neighbour.bin").write_bytes(X.tobytes())
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
        model.graph.initializer[0].ClearField("raw_data")

    return edit


def drop_weight_bytes(model: onnx.ModelProto, folder: Path) -> None:
    model.graph.initializer[0].raw_data = bytes(8)


def damaged_weights(case: Cases) -> None:
    case("weights_file_missing", 17, op("Add", "x,w"), X, "gone.data", weights_at("gone.data"), w=X)
    case("weights_above_the_model_folder", 17, op("Add", "x,w"), X, "outside", weights_at("../neighbour.bin"), w=X)
    case("weights_linked_elsewhere", 17, op("Add", "x,w"), X, "outside", weights_at("link.data"), w=X)
    (case.root / "weights_linked_elsewhere" / "link.data").unlink(missing_ok=True)
    (case.root / "weights_linked_elsewhere" / "link.data").symlink_to("../neighbour.bin")
    case("weights_shorter_than_their_shape", 17, op("Add", "x,offsets"), X, "offsets", drop_weight_bytes, offsets=X)


def impossible_results(case: Cases) -> None:
    case("result_of_petabytes", 17, op("Pad", "x,p"), count(2, 2), "memory", p=ints([0, 0, 2**25, 2**25]))
    case("result_size_overflows", 17, op("Pad", "x,p"), count(2, 2), "overflow", p=ints([0, 0, 2**62, 2**62]))
    case("index_past_the_end", 17, op("Gather", "x,at"), {"x": count(4), "at": ints([4])}, "range")
    case("integer_division_by_zero", 17, op("Div", "x,d"), {"x": ints([1]), "d": ints([0])}, "zero")


def write(root: Path) -> None:
    for family in (ordinary_inputs, damaged_inputs, false_models, damaged_weights, impossible_results):
        family(Cases(root))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
