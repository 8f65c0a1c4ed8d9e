"""The back end for a terminal. It escapes every character that a terminal would act on."""

from collections.abc import Iterator

from spscore.errors import printable
from spscore.render.document import Checklist, Document, Facts, Items, Span, Table, Text, bare, without_layout


def to_text(document: Document) -> str:
    """A paragraph is one line, and a table is set off by blank lines."""
    lines: list[str] = []
    for block in without_layout(document):
        match block:
            case Table():
                lines += [""] if lines and lines[-1] else []
                lines += [*_table(block), ""]
            case Items():
                lines += [f"  {item}" for item in block.items]
            case Facts():
                lines += _facts(block)
            case Checklist():
                lines += _checklist(block)
            case _:
                lines.append(bare(block.text))
    return "\n".join(map(printable, lines)).rstrip("\n")


def _table(table: Table) -> Iterator[str]:
    rows = [list(map(_cell, row)) for row in (table.header, *table.rows, *table.footer)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from table.caption
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    if table.footnote:
        yield table.footnote


def _cell(cell: Text) -> str:
    indent = "  " if isinstance(cell, Span) and cell.style == "indented" else ""
    # An escape is wider than its character, so the cell is escaped before it is measured.
    return indent + printable(bare(cell))


def _facts(facts: Facts) -> Iterator[str]:
    indent = "  " if facts.title else ""
    width = max(len(name) for name, _ in facts.facts)
    if facts.title:
        yield facts.title
    for name, lines in facts.facts:
        for number, line in enumerate(lines):
            yield f"{indent}{'' if number else name:<{width}}  {line}"


def _checklist(checklist: Checklist) -> Iterator[str]:
    """The outcome comes last, where the end of a CI job's log shows it."""
    for finding in checklist.findings:
        yield f"{finding.result:<4}  {finding.set}, {finding.check}: {finding.summary}"
        yield from (f"      {detail}" for detail in finding.details)
    yield checklist.outcome
