"""Where onnxruntime is not installed: the names from its tools that optimum imports, so that its models still run."""

import sys
from collections.abc import Sequence
from enum import Enum
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from ortlite._dtypes import ELEMENT_TYPES, to_dtype, type_string


class TypeHelper:
    """Of onnxruntime's class, what binding PyTorch's tensors takes."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        for code in range(1, len(ELEMENT_TYPES)):
            if type_string(code) == ort_type:
                return to_dtype(code).type
        raise ValueError(f"{ort_type} is not the type of a tensor")

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        name = np.dtype(TypeHelper.ort_type_to_numpy_type(ort_type)).name
        if not hasattr(torch, name):
            raise ValueError(f"PyTorch has no type for {ort_type}")
        return getattr(torch, name)


def _absent(*names: str) -> dict[str, Any]:
    """Classes that can be named and derived from, but not called."""

    def refuse(cls: type, *arguments: Any, **keywords: Any) -> None:
        raise ModuleNotFoundError(
            f"{cls.__name__} needs onnxruntime's tools. Install onnxruntime, and they will run on ortlite",
            name="onnxruntime",
        )

    return {name: type(name, (), {"__new__": refuse}) for name in names}


def _enums(**members: str) -> dict[str, Any]:
    make: Any = Enum
    return {name: make(name, listed, module="onnxruntime.quantization", start=0) for name, listed in members.items()}


_MODULES: dict[str, dict[str, Any]] = {
    "quantization": _absent("CalibraterBase", "CalibrationDataReader")
    | _enums(
        CalibrationMethod="MinMax Entropy Percentile Distribution",
        QuantFormat="QOperator QDQ",
        QuantizationMode="IntegerOps QLinearOps",
        QuantType="QInt8 QUInt8",
    ),
    "quantization.calibrate": _absent("create_calibrator"),
    "quantization.onnx_quantizer": _absent("ONNXQuantizer"),
    "quantization.qdq_quantizer": _absent("QDQQuantizer"),
    "quantization.registry": {"IntegerOpsRegistry": {}, "QDQRegistry": {}, "QLinearOpsRegistry": {}},
    "transformers": {},
    "transformers.fusion_options": _absent("FusionOptions"),
    "transformers.io_binding_helper": {"TypeHelper": TypeHelper},
    "transformers.onnx_model": _absent("OnnxModel"),
    "transformers.onnx_model_bert": _absent("BertOnnxModel"),
    "transformers.optimizer": _absent("optimize_model"),
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != "onnxruntime" or module not in _MODULES:
            return None
        return ModuleSpec(name, self, origin="onnxruntime is not installed", is_package="." not in module)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MODULES[module.__name__.partition(".")[2]])


def install() -> None:
    sys.meta_path.append(_Finder())
