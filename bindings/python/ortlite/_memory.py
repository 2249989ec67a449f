"""onnxruntime's descriptions of devices and their memory. Allocators and arenas are ortlite's own affair."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from operator import index

from ortlite import _errors
from ortlite._environment import has_cuda
from ortlite._errors import InvalidArgument

_NVIDIA = 0x10DE  # Its number among the vendors of PCI devices.


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfoDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceMemoryType(IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


@dataclass(frozen=True, init=False)
class OrtDevice:
    """The host, or one GPU. Make one with `make`, or from a type, a type of memory, perhaps a vendor, and a number."""

    _card: int | None

    def __init__(self, device_type: int, memory_type: int, *vendor_and_id: int) -> None:
        if len(vendor_and_id) not in (1, 2):
            raise TypeError("a device takes its type, its type of memory, perhaps a vendor, and its number")
        if device_type not in (OrtDevice.cpu(), OrtDevice.cuda()):
            raise _errors.NotImplemented(f"devices of type {device_type} are not available")
        device_id = index(vendor_and_id[-1])
        is_host = device_type == OrtDevice.cpu() or memory_type == OrtDeviceMemoryType.HOST_ACCESSIBLE
        if not is_host and not 0 <= device_id < 2**31:
            raise InvalidArgument(f"device_id is {device_id}, but must be the number of a GPU")
        object.__setattr__(self, "_card", None if is_host else device_id)

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        types = {"cpu": OrtDevice.cpu(), "cuda": OrtDevice.cuda()}
        if ort_device_name.lower() not in types:
            raise _errors.NotImplemented(f"the device {ort_device_name!r} is not available")
        return OrtDevice(types[ort_device_name.lower()], OrtDevice.default_memory(), device_id)

    @staticmethod
    def cpu() -> int:
        return OrtMemoryInfoDeviceType.CPU.value

    @staticmethod
    def cuda() -> int:
        return OrtMemoryInfoDeviceType.GPU.value

    @staticmethod
    def default_memory() -> int:
        return OrtDeviceMemoryType.DEFAULT.value

    def device_id(self) -> int:
        return self._card or 0

    def device_type(self) -> int:
        """0 for the CPU, and 1 for a GPU."""
        return int(self._card is not None)

    def device_vendor_id(self) -> int:
        return 0 if self._card is None else _NVIDIA

    def device_mem_type(self) -> int:
        return 0

    def _get_c_device(self) -> "OrtDevice":
        return self


def card_named(device: str | OrtDevice, device_id: int = 0) -> int | None:
    """None for the host."""
    card = (device if isinstance(device, OrtDevice) else OrtDevice.make(device, device_id))._card
    if card is not None and not has_cuda():
        raise _errors.NotImplemented("the device 'cuda' is not available")
    return card


class OrtMemoryInfo:
    """A place for tensors, by the name "Cpu", "Cuda" or "CudaPinned". The last gets ordinary host memory."""

    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType, /) -> None:
        if name not in ("Cpu", "Cuda", "CudaPinned"):
            raise _errors.NotImplemented(f"memory of the name {name!r} is not available")
        self.name, self.allocator_type, self.device_id, self.mem_type = name, allocator_type, device_id, mem_type
        self.device_mem_type = OrtDeviceMemoryType["HOST_ACCESSIBLE" if name == "CudaPinned" else "DEFAULT"]
        self.device_vendor_id = 0 if name == "Cpu" else _NVIDIA
        self._device = OrtDevice.make("cuda" if name == "Cuda" else "cpu", device_id)

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> "OrtMemoryInfo":
        info = OrtMemoryInfo("Cpu", allocator_type, device_id, OrtMemType.DEFAULT)
        info.name, info.device_vendor_id, info.device_mem_type = name, vendor_id, device_mem_type
        info._device = OrtDevice(device_type, device_mem_type, device_id)
        return info


class OrtArenaCfg:
    """Has no effect."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None: ...


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Has no effect."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """Has no effect."""
