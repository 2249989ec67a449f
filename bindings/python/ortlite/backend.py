"""ortlite as a backend of the onnx package, whose test runner takes this module. It needs that package."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ortlite import InferenceSession, InvalidArgument, get_device
from ortlite._maps import holds_maps, types_of

__all__ = ["is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]


class PreparedModel(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._results = namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def _is_only_input(self, entries: Mapping[Any, Any]) -> bool:
        declared = self.session.get_inputs()
        takes_map = len(declared) == 1 and declared[0].type.startswith("map(")
        return takes_map and not isinstance(entries.get(declared[0].name), Mapping)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs come by name, or in order, or as the only one."""
        if not isinstance(inputs, Mapping) or self._is_only_input(inputs):
            names = [declared.name for declared in self.session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(names):
                raise InvalidArgument(f"{len(values)} inputs are given, but the model takes {len(names)}")
            inputs = dict(zip(names, values, strict=False))
        return self._results(*self.session.run(None, inputs))


class OrtliteBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0") or (device in ("CUDA", "CUDA:0") and get_device() == "GPU")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """From a ModelProto, a path or bytes. Other keywords go to InferenceSession."""
        if not cls.supports_device(device):
            raise InvalidArgument(f"the device {device!r} is not available")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        # The test runner passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return PreparedModel(InferenceSession(source, device="cuda" if "CUDA" in device else "cpu", **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """The inputs come by name, or one for each that the node names."""
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version() if not node.domain else 1)
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        declared = [onnx.ValueInfoProto(name=name) for name in inputs]
        for info in declared:
            value = inputs[info.name]
            element = info.type.sequence_type.elem_type if isinstance(value, list) else info.type
            if holds_maps(value):
                element.map_type.key_type, element.map_type.value_type.tensor_type.elem_type = types_of(value)
            elif isinstance(value, list):
                element.tensor_type.SetInParent()
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = helper.make_graph([node], node.op_type, declared, results)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device, **kwargs).run(inputs)


is_compatible = OrtliteBackend.is_compatible
prepare = OrtliteBackend.prepare
run = run_model = OrtliteBackend.run_model
run_node = OrtliteBackend.run_node
supports_device = OrtliteBackend.supports_device
