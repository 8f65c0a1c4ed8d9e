"""Reads a page of the manual as the steps that its reader takes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Bring:
    """A file or folder that is named in a paragraph that opens with "You need"."""

    name: str


@dataclass(frozen=True)
class FillIn:
    """The workbook that is named in a paragraph that opens with "Fill in"."""

    name: str


@dataclass(frozen=True)
class Save:
    """A block of code with a `title="NAME"`."""

    name: str
    text: str


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class Command:
    """A line of an `sh` block, or a `$` line of a `console` block with the output that is shown under it."""

    line: str
    shown: str = ""

    @property
    def status(self) -> int:
        return int(self.line.endswith("# exits with 1"))


def tokens(page: Path):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def steps(page: Path) -> Iterator[Bring | FillIn | Save | Script | Command]:
    for token in tokens(page):
        if token.type == "fence":
            yield from _block_steps(token.info, token.content)
        elif token.type == "inline":
            names = [child.content for child in token.children if child.type == "code_inline"]
            if token.content.startswith("You need"):
                yield from map(Bring, names)
            elif token.content.startswith("Fill in"):
                yield from (FillIn(name) for name in names if name.endswith(".xlsx"))


def _block_steps(language: str, text: str) -> Iterator[Save | Script | Command]:
    joined = text.replace("\\\n", " ")
    if title := re.search(r'title="(.+)"', language):
        yield Save(title[1], text)
    elif language == "python":
        yield Script(text)
    elif language == "sh":
        yield from map(Command, joined.splitlines())
    elif language == "console":
        assert joined.startswith("$ "), text
        for part in re.split(r"^\$ ", joined, flags=re.MULTILINE)[1:]:
            line, _, shown = part.partition("\n")
            yield Command(line, shown)
    else:
        # A block in another language, such as "bash", would be skipped without anyone noticing.
        assert language == "text", f"no test runs a block of {language!r}"
