"""The document model. A result describes itself once as a list of these blocks, and a back end writes them.

Every string here is plain text, and may be a user's. Only a back end escapes it, for its own format.
The blocks are structs because every command imports them, and dataclasses are slow to define.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

Tone = Literal["good", "bad", "doubt"]


class Span(Struct, frozen=True):
    """Text that is set apart. A back end that lacks the style writes the bare text."""

    text: str
    style: Tone | Literal["strong", "code", "indented", "new line"] | None = None
    link: str = ""
    """The anchor of a heading in the same document."""


Text = str | Span | tuple[str | Span, ...]
Row = Sequence[Text]


class Heading(Struct, frozen=True):
    text: str
    level: int
    anchor: str = ""


class Headline(Struct, frozen=True):
    """The sentence that matters most."""

    text: str
    tone: Tone | None = None


class Paragraph(Struct, frozen=True):
    text: Text


class Note(Struct, frozen=True):
    """Small print, which says how to read the tables and the plots."""

    text: Text


class Items(Struct, frozen=True):
    items: Sequence[str]


class Facts(Struct, frozen=True):
    """Names, each with one or more lines. A name may recur."""

    facts: Sequence[tuple[str, Sequence[str]]]
    title: str = ""


class Table(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Row]
    footer: Sequence[Row] = ()
    """Rows of another kind, such as totals."""
    caption: Sequence[str] = ()
    """The lines above the table."""
    footnote: str = ""
    layout: Literal["figures", "texts", "records"] = "figures"
    """A long cell wraps only in the first column of "figures". On a narrow screen, "records" become cards."""


class Finding(Struct, frozen=True):
    set: str
    check: str
    result: str
    summary: str
    details: Sequence[str] = ()
    failed: bool = False


class Checklist(Struct, frozen=True):
    """The findings of a series of checks, and their outcome as a whole."""

    title: str
    outcome: str
    findings: Sequence[Finding]


class Image(Struct, frozen=True):
    svg: bytes
    description: str


class Group(Struct, frozen=True):
    """Blocks that a page lays out together: as its opening, or in a grid."""

    blocks: "Document"
    layout: Literal["opening", "grid"]


Block = Heading | Headline | Paragraph | Note | Items | Facts | Table | Checklist | Image | Group
Document = Sequence[Block]


def spans_of(text: Text) -> list[Span]:
    parts = text if isinstance(text, tuple) else (text,)
    return [Span(part) if isinstance(part, str) else part for part in parts]


def bare(text: Text) -> str:
    """Return the text on one line, without its styles."""
    return "".join(f" {span.text}" if span.style == "new line" else span.text for span in spans_of(text))


def without_layout(document: Document) -> Iterator[Heading | Paragraph | Note | Items | Facts | Table | Checklist]:
    """Yield the blocks for a format that is not a page, in which an image is only its description."""
    for block in document:
        if isinstance(block, Group):
            yield from without_layout(block.blocks)
        elif isinstance(block, Image):
            yield Paragraph(block.description)
        elif isinstance(block, Headline):
            yield Paragraph(Span(block.text, "strong"))
        else:
            yield block


def facts_as_list(facts: Facts) -> Document:
    items = Items([f"{name}: {' '.join(lines)}" for name, lines in facts.facts])
    return [Paragraph(facts.title), items] if facts.title else [items]


def checklist_as_table(checklist: Checklist) -> Document:
    def row(finding: Finding) -> Row:
        details = (Span(detail, "new line") for detail in finding.details)
        result = Span(finding.result, "bad" if finding.failed else None)
        return [result, finding.set, finding.check, (finding.summary, *details)]

    heading = Heading(f"{checklist.title}: {checklist.outcome}", 3)
    table = Table(["result", "set", "check", "finding"], list(map(row, checklist.findings)), layout="texts")
    return [heading, table] if checklist.findings else [heading]
