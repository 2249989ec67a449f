"""SessionOptions.optimized_model_filepath, by which onnxruntime's tools get a model back from a session.

ortlite optimizes for the shapes of each run, and that has no form in ONNX. So the file holds the model as loaded.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ortlite._errors import InvalidArgument
from ortlite._options import SessionOptions
from ortlite._source import Source

_FORMAT_ENTRY = "session.save_model_format"
_DATA_FILE_ENTRY = "session.optimized_model_external_initializers_file_name"
_LEAST_BYTES_ENTRY = "session.optimized_model_external_initializers_min_size_in_bytes"


def _tensors_in(message: Any) -> Iterator[Any]:
    """At any depth: in subgraphs, attributes and functions too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(inner)


def _with_all_data(source: Source, options: SessionOptions) -> Any:
    import onnx

    model = onnx.load_from_string(source.content or b"")
    for tensor in model.graph.initializer:
        if tensor.name in options._initializers:
            tensor.CopyFrom(onnx.numpy_helper.from_array(options._initializers[tensor.name], tensor.name))
    for tensor in _tensors_in(model):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if entries.get("location") not in source.buffers:
            raise InvalidArgument(f"the session has not loaded the data of {tensor.name!r}")
        start, length = int(entries.get("offset", 0)), int(entries.get("length", 0))
        if length == 0:
            blank = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            length = len(onnx.numpy_helper.from_array(np.zeros(tensor.dims, blank)).raw_data)
        tensor.raw_data = source.buffers[entries["location"]][start : start + length]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def save(source: Source, options: SessionOptions) -> None:
    target = Path(options.optimized_model_filepath)
    if options._entries.get(_FORMAT_ENTRY, "ORT" if target.suffix.lower() == ".ort" else "ONNX").upper() == "ORT":
        raise InvalidArgument("ortlite writes no ORT format")
    data_file = options._entries.get(_DATA_FILE_ENTRY)
    if data_file and Path(data_file).name != data_file:
        raise InvalidArgument(f"its data must lie beside it, and not in {data_file!r}")
    for file in target, target.with_name(data_file or target.name):
        if source.has_file(file):
            raise InvalidArgument(f"the session has loaded {str(file)!r}")
    loaded = source.in_memory()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        if loaded.buffers or options._initializers or data_file:
            import onnx

            model = _with_all_data(loaded, options)
            least = max(1, int(options._entries.get(_LEAST_BYTES_ENTRY, 1024)))
            for tensor in _tensors_in(model):
                if data_file and len(tensor.raw_data) >= least:
                    onnx.external_data_helper.set_external_data(tensor, data_file)
            onnx.save(model, draft, "protobuf")
        else:
            draft.write_bytes(loaded.content or b"")
        # The model comes last, so that whoever finds it finds its data too.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
            os.replace(file, target.with_name(file.name))
