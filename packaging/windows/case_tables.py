"""Write the C library's case mappings beyond ASCII as C++, for ops/text/normalizer.cc: `case_tables.py FILE`."""

import ctypes
import locale
import sys
from pathlib import Path

# Later planes have no letters with case.
CODE_POINTS = range(0x80, 0x20000)


def table(name: str, function: str) -> str:
    change = ctypes.CDLL(None)[function]
    pairs = "".join(f"{{{code}, {change(code)}}},\n" for code in CODE_POINTS if change(code) != code)
    return f"constexpr CasePair {name}[] = {{\n{pairs}}};\n"


if __name__ == "__main__":
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    Path(sys.argv[1]).write_text(table("kToUpper", "towupper") + table("kToLower", "towlower"))
