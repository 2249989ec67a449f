from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

from numpy.typing import NDArray

version: str

def has_cuda() -> bool: ...
def starts_cuda(device_id: int | None) -> bool: ...
def check_plugin(path: bytes, /) -> None: ...
def blames_file(message: str, /) -> bool: ...
def set_converters(
    array_type: type,
    holder_type: type,
    encode: Callable[..., Any],
    encode_place: Callable[..., Any],
    decode: Callable[..., Any],
    /,
) -> None: ...
def set_map_encoder(encode: Callable[..., Any], /) -> None: ...
def view_dlpack_bits(tensor: object, /) -> tuple[int, NDArray[Any] | None]: ...
def offer_dlpack_bits(bits: NDArray[Any], dlpack_code: int, /) -> Any: ...
def wait_for_card(device_id: int, /) -> None: ...
def card_of(address: int, /) -> int:
    """Negative for the host's memory."""

def open_capsule(
    capsule: object, /
) -> tuple[Any, int, int, int, tuple[int, ...], tuple[int, ...], tuple[int, int, int], bool] | None:
    """The tensor's new owner; its device's type and number, address, shape and strides; its type's code, bits and
    lanes; and whether it is read-only. None if the capsule is used, or is not DLPack's."""

@final
class CudaTensor:
    def __init__(
        self,
        code: int,
        shape: Sequence[int],
        address: int,
        device_id: int,
        keeper: object = None,
        read_only: bool = False,
        stream: int | None = None,
        hands_back: bool = False,
    ) -> None: ...
    @staticmethod
    def allocate(code: int, shape: Sequence[int], device_id: int, /) -> CudaTensor: ...

    code: int
    shape: tuple[int, ...]
    nbytes: int
    address: int
    device_id: int
    read_only: bool
    stream: int  # In which the elements are ready, or 0.

    def assign(self, encoded: object, /) -> None: ...
    def download(self) -> NDArray[Any]: ...
    def order_before(self, stream: int, /) -> None: ...
    def export(self, dlpack_code: int, /) -> Any:
        """An object that makes capsules, and heeds no stream."""

@final
class Flag:
    is_set: bool

@final
class Profile:
    def __init__(self, prefix: bytes, load_ns: int, /) -> None: ...

    start_ns: int

    def end(self) -> tuple[bytes, str]:
        """Writes the file. Returns its path, and a warning or else ""."""

@final
class SessionPool:
    def __init__(
        self,
        path: bytes | None,
        content: bytes | None,
        buffers: dict[str, bytes],
        folder: bytes | None,
        settings: dict[str, Any],
    ) -> None: ...

    device_id: int | None

    def properties(self) -> dict[str, Any]: ...
    def inputs_copied_when_bound(self) -> set[str]: ...
    def infer_outputs(self) -> list[Any]: ...
    def run(
        self,
        names: Iterable[str] | None,
        feed: dict[str, Any],
        terminate: Flag | None,
        profile: Profile | None,
        stream: int | None = None,
        on_device: bool = False,
    ) -> list[Any]: ...
    def run_into(
        self,
        places: dict[str, Any],
        feed: dict[str, Any],
        terminate: Flag | None,
        profile: Profile | None,
        on_device: bool,
    ) -> list[Any]:
        """For each place, itself if the run has written to it, and else the result. A place may be None."""

    def enqueue(
        self,
        places: dict[str, Any],
        feed: dict[str, Any],
        terminate: Flag | None,
        profile: Profile | None,
        stream: int | None,
    ) -> None: ...
    def synchronize(self) -> None: ...
    def clear(self) -> None: ...
