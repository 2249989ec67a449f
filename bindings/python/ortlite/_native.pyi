from collections.abc import Callable, Iterable
from typing import Any, final

from numpy.typing import NDArray

version: str

def has_cuda() -> bool: ...
def check_plugin(path: bytes, /) -> None: ...
def set_converters(array_type: type, encode: Callable[..., Any], decode: Callable[..., Any], /) -> None: ...
def view_dlpack_bits(tensor: object, /) -> tuple[int, NDArray[Any] | None]: ...

@final
class Flag:
    is_set: bool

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
    def properties(self) -> dict[str, Any]: ...
    def run(self, names: Iterable[str] | None, feed: dict[str, Any], terminate: Flag | None) -> list[Any]: ...
    def profile(
        self, names: Iterable[str] | None, feed: dict[str, Any]
    ) -> list[tuple[str, list[str], list[str], float, float]]: ...
    def clear(self) -> None: ...
