"""OrtValue."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ortlite import _cuda, _native
from ortlite._dtypes import (
    DLPACK_CODES,
    ELEMENT_TYPES,
    FIRST_OF_ML_DTYPES,
    STRING,
    UNDEFINED,
    Array,
    as_dtype,
    to_code,
    to_dtype,
    type_string,
)
from ortlite._errors import InvalidArgument
from ortlite._maps import holds_maps, types_of
from ortlite._memory import OrtDevice, OrtMemoryInfo, card_named
from ortlite._native import CudaTensor
from ortlite._values import Holder, encode_tensor, from_dlpack, is_read_only, to_array, to_tensor

Tensor = Array | CudaTensor


def _type_of(tensor: Tensor) -> tuple[int, tuple[int, ...]]:
    return tensor.code if isinstance(tensor, CudaTensor) else to_code(tensor.dtype), tensor.shape


def fits(source: Any, place: Any) -> bool:
    tensors = isinstance(source, np.ndarray | CudaTensor) and isinstance(place, np.ndarray | CudaTensor)
    return tensors and _type_of(source) == _type_of(place) and not is_read_only(place)


def check_fits(source: Any, place: Tensor, what: str) -> None:
    if not isinstance(source, np.ndarray | CudaTensor):
        raise InvalidArgument(f"{what} is not a tensor")
    if _type_of(source) != _type_of(place):
        given, own = (f"{to_dtype(code)}{list(shape)}" for code, shape in map(_type_of, (source, place)))
        raise InvalidArgument(f"{what} is {given}, but its place is {own}")
    if is_read_only(place):
        raise InvalidArgument(f"the place for {what} is read-only")


def assign(place: Tensor, source: Tensor) -> None:
    if isinstance(place, CudaTensor):
        place.assign(encode_tensor(source))
    else:
        place[...] = to_array(source)


def _copy_on(card: int, tensor: Tensor) -> CudaTensor:
    copy = CudaTensor.allocate(*_type_of(tensor), card)
    assign(copy, tensor)
    return copy


def moved(value: Any, card: int | None) -> Any:
    """The value itself if it lies on that card or, for None, on the host. Only tensors of numbers leave the host."""
    if holds_maps(value):
        return [dict(each) for each in value] if isinstance(value, list) else dict(value)
    if isinstance(value, list):
        return [to_array(element) for element in value]
    if value is None or card == getattr(value, "device_id", None) or _type_of(value)[0] == STRING:
        return value
    return to_array(value) if card is None else _copy_on(card, value)


class OrtValue(Holder):
    """A tensor on the host or on a GPU, a sequence, a map, or an empty optional. Make one with the static methods."""

    def __init__(self, value: Tensor | list[Any] | dict[Any, Any] | None) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Any, /, device_type: str | OrtDevice = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU, it shares the memory of a contiguous array."""
        card, array = card_named(device_type, device_id), to_array(numpy_obj)
        return OrtValue(moved(np.require(array, to_dtype(to_code(array.dtype)), "C").view(), card))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same width."""
        dtype = to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or ELEMENT_TYPES[onnx_element_type].packed_bits:
            raise InvalidArgument(f"cannot read {data.dtype} as {dtype}, whose width differs")
        return OrtValue.ortvalue_from_numpy(data.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """It holds zeros, or empty strings."""
        card, dtype = card_named(memory_info._device if memory_info else device_type, device_id), as_dtype(element_type)
        return OrtValue(moved(np.full(shape, "", dtype) if dtype.hasobject else np.zeros(shape, dtype), card))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        """Shares the memory of a contiguous tensor, or of its capsule. Any other on the host is copied."""
        if _cuda.is_capsule(data):
            data = _cuda.open_capsule(data, _cuda.DEFAULT_STREAM)
        elif not hasattr(data, "__dlpack__"):
            raise TypeError(f"a {type(data).__name__} does not support DLPack")
        on_device = _cuda.borrow(data, _cuda.DEFAULT_STREAM)
        return OrtValue.ortvalue_from_numpy(from_dlpack(data)) if on_device is None else OrtValue(on_device)

    def _tensor(self) -> Tensor:
        if not isinstance(self._value, np.ndarray | CudaTensor):
            raise InvalidArgument("the value is not a tensor")
        return self._value

    def numpy(self) -> Array:
        """Of a tensor on a GPU, a copy that waits for all work there."""
        tensor = self._tensor()
        return tensor.download() if isinstance(tensor, CudaTensor) else tensor.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and isinstance(self._value, CudaTensor):
            raise InvalidArgument("a tensor on a GPU cannot become an array without a copy")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        tensor = self._tensor()
        return _device_capsule(tensor, **options) if isinstance(tensor, CudaTensor) else _host_capsule(tensor, options)

    def to_dlpack(self) -> Any:
        """A capsule that shares the memory, and is ready in CUDA's default stream."""
        return self.__dlpack__()

    # onnxruntime's class wraps a native one, which packages reach for.
    def _get_c_value(self) -> "OrtValue":
        return self

    _ortvalue = property(_get_c_value)

    def __dlpack_device__(self) -> tuple[int, int]:
        tensor = self._tensor()
        return (_cuda.DLPACK_CUDA, tensor.device_id) if isinstance(tensor, CudaTensor) else tensor.__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not isinstance(self._value, CudaTensor):
            raise AttributeError("the value is not a tensor in CUDA memory")
        return _cuda.to_interface(self._value)

    def update_inplace(self, data: Any) -> None:
        """Copies a tensor from any device. With a GPU on either side, it waits for all work there."""
        source = to_tensor(data, UNDEFINED, _cuda.DEFAULT_STREAM)
        check_fits(source, self._tensor(), "the update")
        assign(self._tensor(), source)

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        """Of maps, that of their values."""
        if holds_maps(self._value):
            return types_of(self._value)[1]
        tensors = self._value if self.is_tensor_sequence() else [self._tensor()]
        return _type_of(tensors[0])[0] if tensors else UNDEFINED

    def data_type(self) -> str:
        key_code = types_of(self._value)[0] if holds_maps(self._value) else UNDEFINED
        return type_string(self.element_type(), isinstance(self._value, list), key_code=key_code)

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, CudaTensor) else tensor.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def device_name(self) -> str:
        return "cuda" if isinstance(self._value, CudaTensor) else "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | CudaTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and not holds_maps(self._value)

    def is_sparse_tensor(self) -> bool:
        return False


def _host_capsule(array: Array, options: dict[str, Any]) -> Any:
    code = to_code(array.dtype)
    if code < FIRST_OF_ML_DTYPES or code not in DLPACK_CODES or not array.flags.writeable:
        return array.__dlpack__(**options)
    # numpy itself offers none of these types.
    bits = np.array(array, copy=True) if options.get("copy") else array
    offered = _native.offer_dlpack_bits(bits.view(f"u{array.itemsize}"), DLPACK_CODES[code])
    return offered.__dlpack__(max_version=options.get("max_version"), dl_device=options.get("dl_device"))


def _device_capsule(
    tensor: CudaTensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if dl_device is None or tuple(dl_device) == (_cuda.DLPACK_CUDA, tensor.device_id):
        return _cuda.to_capsule(_copy_on(tensor.device_id, tensor) if copy else tensor, stream, max_version)
    if dl_device[0] != _cuda.DLPACK_CPU or copy is False:
        raise BufferError(f"the tensor is on GPU {tensor.device_id}, and can go only to the CPU, as a copy")
    return tensor.download().__dlpack__(max_version=max_version)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Between any devices. The copies are complete when it returns."""
    if len(src) != len(dst):
        raise InvalidArgument(f"there are {len(src)} sources, but {len(dst)} destinations")
    for source, place in zip(src, dst, strict=True):
        place.update_inplace(source)
