"""The back end for HTML: a whole page that has no script and fetches nothing, or a fragment for a notebook."""

import base64
from collections.abc import Iterator
from html import escape
from importlib.resources import files

from spscore.errors import printable
from spscore.render.document import (
    Checklist,
    Document,
    Facts,
    Group,
    Heading,
    Headline,
    Image,
    Items,
    Note,
    Paragraph,
    Row,
    Span,
    Table,
    Text,
    bare,
    checklist_as_table,
    spans_of,
)

LONGEST_CELL, LONGEST_UNWRAPPED_CELL = 400, 24

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""
# A notebook has its own fonts and colours. The last two classes keep it from reading "$…$" as a formula.
_FRAGMENT = """<div class="spscore tex2jax_ignore mathjax_ignore">
<style>
.spscore .wide {{ overflow-x: auto; }}
.spscore .wide table {{ margin: 0 0 1em; }}
.spscore .wide :is(th, td) {{ text-align: left; padding-right: 1em; white-space: nowrap; }}
.spscore .indented {{ padding-left: 1em; }}
</style>
{body}
</div>"""


def to_page(document: Document, title: str) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return _PAGE.format(title=_escaped(title), style=style, body="\n".join(_blocks(document)))


def to_html(document: Document) -> str:
    return _FRAGMENT.format(body="\n".join(_blocks(document)))


def _blocks(document: Document) -> Iterator[str]:
    for block in document:
        match block:
            case Heading():
                yield _element(f"h{block.level}", _escaped(block.text), id=block.anchor)
            case Headline():
                yield _element("p", _escaped(block.text), "headline", block.tone)
            case Paragraph():
                yield _element("p", _inline(block.text))
            case Note():
                yield _element("p", _inline(block.text), "note")
            case Items():
                yield _element("ul", "\n".join(_element("li", _escaped(item)) for item in block.items))
            case Facts():
                yield from _facts(block)
            case Table():
                yield _table(block)
            case Checklist():
                yield from _blocks(checklist_as_table(block))
            case Image():
                # As an image, an SVG can run nothing and cannot clash with another's ids.
                source = "data:image/svg+xml;base64," + base64.b64encode(block.svg).decode()
                yield f'<img src="{source}" alt="{_escaped(block.description)}"/>'
            case Group():
                yield _element("div", "\n".join(_blocks(block.blocks)), block.layout)


def _facts(facts: Facts) -> Iterator[str]:
    if facts.title:
        yield _element("p", _escaped(facts.title))
    pairs = (
        _element("dt", _escaped(name)) + _element("dd", "<br/>".join(map(_escaped, lines)))
        for name, lines in facts.facts
    )
    yield _element("dl", "\n".join(pairs))


def _table(table: Table) -> str:
    header = _element("tr", "".join(_element("th", _cell(name)) for name in table.header))
    rows = "\n".join(_element("tr", "".join(_cells(row, table))) for row in (*table.rows, *table.footer))
    parts = [
        *_blocks([Paragraph(line) for line in table.caption]),
        _element("table", _element("thead", header) + _element("tbody", rows), table.layout),
        *_blocks([Note(table.footnote)] if table.footnote else []),
    ]
    return _element("div", "\n".join(parts), "wide")


def _cells(row: Row, table: Table) -> Iterator[str]:
    for number, (name, cell) in enumerate(zip(table.header, row, strict=True)):
        wraps = (number == 0 or table.layout != "figures") and len(bare(cell)) > LONGEST_UNWRAPPED_CELL
        # A card has no header, so each of its cells shows its column's name.
        names = {"data-name": name} if table.layout == "records" else {}
        yield _element("td", _cell(cell), "text" if wraps else None, **names)


def _cell(cell: Text) -> str:
    """A plain cell may hold a user's whole document, so it is put on one line and cut short."""
    if not isinstance(cell, str):
        return _inline(cell)
    return _escaped(" ".join(cell[:LONGEST_CELL].split())) + ("…" if len(cell) > LONGEST_CELL else "")


def _inline(text: Text) -> str:
    return "".join(map(_span, spans_of(text)))


def _span(span: Span) -> str:
    content = _escaped(span.text)
    if span.link:
        content = _element("a", content, href=f"#{span.link}")
    match span.style:
        case None:
            return content
        case "new line":
            return f"<br/>{content}"
        case "strong" | "code":
            return _element(span.style, content)
        case _:
            return _element("span", content, span.style)


def _element(tag: str, content: str, *classes: str | None, **attributes: str) -> str:
    """`content` is HTML already. An empty class or attribute is left out."""
    attributes = {"class": " ".join(filter(None, classes)), **attributes}
    written = "".join(f' {name}="{_escaped(value)}"' for name, value in attributes.items() if value)
    return f"<{tag}{written}>{content}</{tag}>"


def _escaped(text: str) -> str:
    return escape(printable(text))
