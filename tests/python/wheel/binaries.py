"""What the files of a wheel ask of the system, read from the files themselves."""

import re
from collections.abc import Iterator
from pathlib import Path

from tests.python.wheel.environments import call

# What manylinux_2_28 lets a wheel take from the system, and the newest symbols that it may ask for.
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libmvec|libdl|librt|libpthread|libz|libgcc_s|libstdc\+\+|ld-linux.*)\.so")
NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0), "ZLIB": (1, 2, 9)}


def binaries(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*")):
        if file.is_file() and file.read_bytes().startswith(b"\x7fELF"):
            yield file


def problems_of(binary: Path, carried: set[str]) -> Iterator[str]:
    """`carried` are the names of the wheel's own libraries."""
    listing = call("readelf", "--wide", "--dynamic", "--version-info", binary, LC_ALL="C")
    for library in re.findall(r"\(NEEDED\).*\[(.+)\]", listing):
        if library not in carried and not SYSTEM_LIBRARY.match(library):
            yield f"needs the system's {library}"
    for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.+)\]", listing):
        yield from (f"seeks libraries in {part!r}" for part in path.split(":") if not part.startswith("$ORIGIN"))
    for needs in listing.split(" File: ")[1:]:
        if needs.split()[0] in carried:
            continue
        for name in re.findall(r"Name: (\S+)", needs):
            version = re.fullmatch(r"([A-Z]+)_([0-9.]+)", name)
            if not version or tuple(map(int, version[2].split("."))) > NEWEST.get(version[1], ()):
                yield f"needs {name}"
