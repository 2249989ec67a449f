"""Where a session's model came from, so that it can be pickled or loaded again."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ortlite._errors import Fail, InvalidArgument

PathLike = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview
_Stamp = tuple[int, ...]

# A file's times advance in the kernel's ticks, which are no longer than this.
_TICK_NS = 10_000_000


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class Source:
    """A file, or bytes. Of files it keeps no copy, only what tells whether they have changed."""

    path: Path | None = None
    content: bytes | None = None
    buffers: dict[str, bytes] = field(default_factory=dict)
    folder: Path | None = None
    _external: dict[str, Path] = field(default_factory=dict)
    _stamps: dict[Path, _Stamp | None] = field(default_factory=dict)

    @staticmethod
    def of(model: Any, buffers: Mapping[str, Bytes], folder: PathLike | None) -> "Source":
        if isinstance(model, str | os.PathLike):
            path = Path(os.fsdecode(model)).absolute()
            if "\0" in str(path):
                raise InvalidArgument(f"the path {str(path)!r} holds a null character")
            if buffers or (folder is not None and Path(folder).resolve() != path.parent.resolve()):
                raise InvalidArgument("a model file finds its external data beside it. To name other data, pass bytes")
            return Source(path=path, folder=path.parent)
        if not isinstance(model, Bytes):
            raise TypeError(f"a model is a path or bytes, not a {type(model).__name__}")
        return Source(
            content=bytes(model),
            buffers={location: bytes(buffer) for location, buffer in buffers.items()},
            folder=None if folder is None else Path(folder).absolute(),
        )

    def remember(self, locations: Iterable[str], load_start_ns: int) -> None:
        """Notes the state of the files that a load has just read."""
        if self.folder is not None:
            self._external = {name: self.folder / name for name in locations if name not in self.buffers}
        files = [*([self.path] if self.path else []), *self._external.values()]
        stamps = {file: _stamp(file) for file in files}
        now = time.time_ns()
        changes = {file: stamp[-1] for file, stamp in stamps.items() if stamp and stamp[-1] <= now}
        # Of a file that changed during the load, nobody knows which state was read.
        self._stamps = {file: None if changes.get(file, 0) > load_start_ns else stamps[file] for file in files}
        # A change within the same tick as the last one would leave no trace.
        if (wait := max(changes.values(), default=0) + _TICK_NS - now) > 0:
            time.sleep(wait / 1e9)

    def check_unchanged(self) -> None:
        for file, stamp in self._stamps.items():
            if stamp is None or _stamp(file) != stamp:
                raise Fail(
                    f"{str(file)!r} has been changed or removed since the session loaded it. "
                    "Make a new session, from bytes if its files will not stay"
                )

    def has_file(self, path: Path) -> bool:
        return path.exists() and any(file.exists() and file.samefile(path) for file in self._stamps)

    def in_memory(self) -> "Source":
        """The same model, needing no file."""
        self.check_unchanged()
        content = self.path.read_bytes() if self.path else self.content
        buffers = self.buffers | {location: file.read_bytes() for location, file in self._external.items()}
        self.check_unchanged()
        return Source(content=content, buffers=buffers)
