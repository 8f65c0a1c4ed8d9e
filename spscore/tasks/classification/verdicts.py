"""Columns in which an annotator accepted, rejected or ignored a proposed label, as Prodigy's `answer` does."""

from collections.abc import Iterable

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import Columns, plain
from spscore.data.hints import pairs_flag
from spscore.data.labels.synonyms import meaning
from spscore.data.table import SAMPLE_ROWS
from spscore.data.unused_columns import MOST_COLUMNS, warn_of_column
from spscore.errors import quoted

ACCEPT, REJECT, IGNORE = "accept", "reject", "ignore"
_WORDS = {
    **dict.fromkeys((ACCEPT, "accepted", "approve", "approved"), ACCEPT),
    **dict.fromkeys((REJECT, "rejected"), REJECT),
    **dict.fromkeys((IGNORE, "ignored", "skip", "skipped", "discard", "discarded"), IGNORE),
}
MOST_VALUES = 20
_ANSWERS = {**_WORDS, "1": ACCEPT, "0": REJECT, "": IGNORE}


def verdict_of(cell: object, column: str) -> str:
    text = cell_text(cell) or ""
    if (verdict := _ANSWERS.get(meaning(text))) is None:
        raise RowError(
            f"{quoted(column)} is {quoted(text)}, not accept, reject or ignore.\n"
            "If the column is no verdict on the label, use --columns verdict="
        )
    return verdict


def verdict_column(columns: Columns, used: set[str | None]) -> str | None:
    """Return Prodigy's column. Under another name, "rejected" may as well describe a loan, so that is only named."""
    if "verdict" in columns.given:
        return columns.given["verdict"]
    named = columns.called({"answer", "verdict", "decision", "status", *_WORDS})
    # Beside a model's predictions, such a column judges those.
    has_predictions = any("pred" in name.casefold() for name in columns.free)
    confirming = [] if has_predictions else columns.called({"correct", "iscorrect", "labelcorrect", "labelok"})
    unused = [
        name for name in dict.fromkeys([*named, *confirming, *columns.free[:MOST_COLUMNS]]) if name and name not in used
    ]
    for name, cells in columns.table.sample(unused).items():
        values = _few_values(cells)
        says = ACCEPT if name in confirming else _WORDS.get(plain(name).removeprefix("is"))
        # A file may be sorted so that its rejected rows come last.
        if len(cells) >= SAMPLE_ROWS and values and (says or not values.isdisjoint(_WORDS)):
            values = _few_values(cell for block in columns.table.survey([name]) for cell in block.cells(name))
        verdicts = {_WORDS[value] for value in values if value in _WORDS}
        if verdicts and len(values - _WORDS.keys()) <= 1 and plain(name) == "answer":
            return name
        if (verdicts - {ACCEPT} and values <= _WORDS.keys()) or (says == ACCEPT and values in ({"0"}, {"0", "1"})):
            remedy = f"If it is a verdict on the label, use {pairs_flag('--columns', {'verdict': name})}"
        elif verdicts - {ACCEPT} or (says in (REJECT, IGNORE) and values in ({"1"}, {"0", "1"})):
            remedy = "If their labels are not to be trusted, take those rows out of the file."
        else:
            continue
        warn_of_column(columns.table, f"{quoted(name)} rejects or ignores some rows, and is not used.\n{remedy}")
    return None


def rejects_rows(cells: Iterable[object]) -> bool:
    """Return whether a column holds only verdicts, and not all of them accept."""
    values = _few_values(cells)
    return values <= _WORDS.keys() and any(_WORDS[value] != ACCEPT for value in values)


def _few_values(cells: Iterable[object]) -> set[str]:
    """Return the meanings of a column's cells, or nothing if it has too many to be a verdict."""
    texts = set()
    for cell in cells:
        if not isinstance(cell, list | dict):
            texts.add(cell_text(cell) or "")
            if len(texts) >= MOST_VALUES:
                return set()
    return {meaning(text[:20]) for text in texts} - {""}
