"""Finds the code blocks of the manual, and makes programs of them."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

LANGUAGES = {"c++": "cpp", "py": "python", "bash": "sh", "shell": "sh", "console": "sh"}
BLOCK = re.compile(
    r"^(?P<margin> *)(?P<fence>```+|~~~+)(?P<language>[\w+]*).*\n(?P<fenced>(?s:.*?))^ *(?P=fence)"
    r"|(?<=\n\n)(?P<indented>(?: {4}.*\n|\n(?= {4}))+)",
    re.MULTILINE,
)
# Shorter code could occur in some file by chance.
SHORTEST_EXCERPT = 60

HEADERS = {
    "c": "assert.h stdio.h stdlib.h string.h ortlite/ortlite_c.h",
    "cpp": "algorithm atomic cassert chrono cstdio fstream iostream iterator span string vector ortlite/ortlite.h",
}
# The start of a function's definition, at the left margin.
FUNCTION = re.compile(r"^(?!if|for|while|switch|try|do|else)[\w:<>*&, ]+[ *&]\w+\([^;={}]*\)\s*\{", re.MULTILINE)
INCLUDE = re.compile(r"^#include.*$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # Of its first line of code.
    language: str  # "sh" where none is named.
    code: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def blocks_of(page: str, text: str) -> Iterator[Block]:
    for match in BLOCK.finditer(text):
        group = "indented" if match["fenced"] is None else "fenced"
        language = (match["language"] or "sh").lower()
        line = text.count("\n", 0, match.start(group)) + 1
        yield Block(page, line, LANGUAGES.get(language, language), textwrap.dedent(match[group]))


def stripped_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def is_excerpt(block: Block, source: Sequence[str]) -> bool:
    """Whether its lines occur in that order among the stripped lines of a file."""
    lines, rest = stripped_lines(block.code), iter(source)
    return len("".join(lines)) >= SHORTEST_EXCERPT and all(line in rest for line in lines)


def native_program(blocks: Sequence[Block]) -> str:
    """Blocks that define functions go first. The others go into main, each in the scope of the one before it."""
    top = [f"#include <{header}>" for header in HEADERS[blocks[0].language].split()]
    body = []
    for block in blocks:
        top += INCLUDE.findall(block.code)
        code = f'#line {block.line} "{block.page}"\n{INCLUDE.sub("", block.code)}'
        if FUNCTION.search(block.code):
            top.append(code)
        else:
            body.append("{\n" + code)
    if not any(has_main(block) for block in blocks):
        top += ["int main(void) {", *body, "}" * len(body), "return 0; }"]
    return "\n".join(top) + "\n"


def has_main(block: Block) -> bool:
    return re.search(r"\bint main\(", block.code) is not None


def python_program(blocks: Sequence[Block]) -> str:
    """Each line keeps its number on the page."""
    program = ""
    for block in blocks:
        program += "\n" * (block.line - 1 - program.count("\n")) + block.code
    return program
