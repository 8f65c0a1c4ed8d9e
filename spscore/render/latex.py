"""The back end for LaTeX, whose output is ready for a paper's `\\input`."""

from collections.abc import Iterator, Sequence

from spscore.errors import printable
from spscore.render.document import (
    Checklist,
    Document,
    Facts,
    Heading,
    Items,
    Note,
    Paragraph,
    Row,
    Table,
    Text,
    bare,
    checklist_as_table,
    facts_as_list,
    without_layout,
)

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"↓": r"$\downarrow$", "↑": r"$\uparrow$", "→": r"$\rightarrow$", "±": r"$\pm$", "−": "$-$"}
)


def to_latex(document: Document) -> str:
    """A table floats away from its place, so the document's notes are written in each table's caption."""
    notes = [block.text for block in without_layout(document) if isinstance(block, Note)]
    return "\n".join([r"% Needs \usepackage{booktabs}.", *_blocks(document, notes)])


def _blocks(document: Document, notes: Sequence[Text]) -> Iterator[str]:
    for block in without_layout(document):
        match block:
            case Heading():
                yield f"\\paragraph{{{_escaped(block.text)}}}\n"
            case Paragraph():
                yield f"{_escaped(block.text)}\n"
            case Table():
                yield _table(block, notes)
            case Items():
                items = "".join(f"\\item {_escaped(item)}\n" for item in block.items)
                yield f"\\begin{{itemize}}\n{items}\\end{{itemize}}\n"
            case Facts():
                yield from _blocks(facts_as_list(block), notes)
            case Checklist():
                yield from _blocks(checklist_as_table(block), notes)


def _table(table: Table, notes: Sequence[Text]) -> str:
    def lines(rows: Sequence[Row]) -> str:
        return "".join(" & ".join(map(_escaped, row)) + " \\\\\n" for row in rows)

    caption = ". ".join(map(_escaped, filter(None, [*table.caption, table.footnote, *notes])))
    return (
        f"\\begin{{table*}}\n\\centering\\small\n\\begin{{tabular}}{{{'l' * len(table.header)}}}\n\\toprule\n"
        + "\\midrule\n".join(lines(rows) for rows in ([table.header], table.rows, table.footer) if rows)
        + f"\\bottomrule\n\\end{{tabular}}\n\\caption{{{caption}}}\n\\end{{table*}}\n"
    )


def _escaped(text: Text) -> str:
    escaped = printable(bare(text)).translate(_ESCAPES)
    # The command before it would take a bracket or a star for its own.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped
