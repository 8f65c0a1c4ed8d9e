"""A result as the HTML tables that a notebook shows."""

from html import escape

from spscore.errors import printable
from spscore.metrics.decision_text import answered_text, slice_tables
from spscore.metrics.formatting import Rows
from spscore.metrics.result import Result
from spscore.metrics.result_text import (
    auc_table,
    counts_text,
    legend_text,
    missed_text,
    part_tables,
    quality_text,
    reliability_tables,
    working_point_tables,
)


def result_html(result: Result) -> str:
    parts = [_paragraph(counts_text(result)), *([_paragraph(missed_text(result))] if result.gold else [])]
    if result.answered:
        parts += [_paragraph(answered_text(result.answered))]
    if result.labelled:
        tables = [auc_table(result), *part_tables(result), *reliability_tables(result), *working_point_tables(result)]
        parts += [_paragraph(quality_text(result)), *map(_table, tables)]
    else:
        parts += [_table([["confidence", "AUC"], *([name, "needs labels"] for name in result.methods)])]
    parts += map(_table, slice_tables(result))
    if result.labelled:
        parts += [_paragraph(legend_text(result))]
    # These classes keep a notebook from reading the text between two dollar signs as a formula.
    return '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">\n' + "\n".join(parts) + "\n</div>"


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(rows: Rows) -> str:
    def row(tag: str, number: int) -> str:
        style = 'style="text-align: left; padding-right: 1em; white-space: pre"'
        return "<tr>" + "".join(f"<{tag} {style}>{escape(printable(cell))}</{tag}>" for cell in rows[number]) + "</tr>"

    body = "".join(row("td", number) for number in range(1, len(rows)))
    return f'<table style="margin: 0 0 1em"><thead>{row("th", 0)}</thead><tbody>{body}</tbody></table>'
