"""When the file that SessionOptions.enable_profiling asks for is written."""

import os
import warnings
import weakref

from ortlite import _native
from ortlite._errors import Fail, InvalidArgument


def _write(events: _native.Profile) -> str:
    path, warning = events.end()
    if warning:
        warnings.warn(warning, stacklevel=4)
    return os.fsdecode(path)


def _write_at_the_end(events: _native.Profile, process: int) -> None:
    try:
        if os.getpid() == process:
            _write(events)
    except Fail as error:
        warnings.warn(f"the profile is not written: {error}", stacklevel=1)


class Profile:
    """Made once a session has loaded. It is written by `end`, or else when it dies, but not by a forked child."""

    def __init__(self, prefix: str, load_ns: int) -> None:
        if b"\0" in (path := os.fsencode(prefix)):
            raise InvalidArgument(f"the profile's prefix {prefix!r} holds a null character")
        self.events = _native.Profile(path, load_ns)
        self._finalizer = weakref.finalize(self, _write_at_the_end, self.events, os.getpid())

    def end(self) -> str:
        """Returns the file's name."""
        self._finalizer.detach()
        return _write(self.events)
