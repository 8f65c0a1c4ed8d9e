"""The back end for GitHub's Markdown. No text becomes markup, a link, a mention or an emoji."""

import re
from collections.abc import Iterator

from spscore.errors import printable
from spscore.render.document import (
    Checklist,
    Document,
    Facts,
    Heading,
    Items,
    Row,
    Span,
    Table,
    Text,
    checklist_as_table,
    facts_as_list,
    spans_of,
    without_layout,
)

_MARKUP = re.compile(
    r"(?P<interval>\[[-+−]?[\d.]+, [-+−]?[\d.]+\](?![(\[:]))"
    r"|[\\`*\[\]<>&|~@#$!]|\b_|_\b|:(?=\S)|\.(?=[a-zA-Z]{2,}/)"
)
_STARTS_A_BLOCK = re.compile(r"^(?:[-+= ]|\d(?=\d*[.)](?: |$)))")


def to_markdown(document: Document) -> str:
    return "\n\n".join(_blocks(document)) + "\n"


def _blocks(document: Document) -> Iterator[str]:
    for block in without_layout(document):
        match block:
            case Heading():
                yield f"{'#' * block.level} {_escaped(block.text)}"
            case Table():
                yield from _table(block)
            case Items():
                yield "\n".join(f"- {_line(item)}" for item in block.items)
            case Facts():
                yield from _blocks(facts_as_list(block))
            case Checklist():
                yield from _blocks(checklist_as_table(block))
            case _:
                yield _line(block.text)


def _table(table: Table) -> Iterator[str]:
    def line(row: Row) -> str:
        return "| " + " | ".join(map(_inline, row)) + " |"

    if table.caption:
        yield f"## {_escaped('; '.join(table.caption))}"
    yield "\n".join(map(line, [table.header, ["---"] * len(table.header), *table.rows, *table.footer]))
    if table.footnote:
        yield _line(table.footnote)


def _line(text: Text) -> str:
    return _STARTS_A_BLOCK.sub(_reference, _inline(text))


def _inline(text: Text) -> str:
    return "".join(map(_span, spans_of(text)))


def _span(span: Span) -> str:
    text = _escaped(span.text)
    if span.style == "new line":
        return f"<br>{text}"
    return f"**{text}**" if span.style in ("strong", "bad") else text


def _escaped(text: str) -> str:
    """An interval's brackets make no link, so they stay readable in the source."""
    return _MARKUP.sub(lambda match: match["interval"] or _reference(match), printable(text))


def _reference(match: re.Match[str]) -> str:
    """Markdown reads a character reference as that character and nothing more."""
    return f"&#{ord(match[0])};"
