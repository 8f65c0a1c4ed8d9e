"""Warnings about columns that were given no role, but may change what a row means."""

import logging
import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from spscore.data.cells import cell_text
from spscore.data.columns import CONTEXT, LABEL, PAIRS, TEXT, Columns, names_in, plain
from spscore.data.options import pairs_flag
from spscore.data.table import EXAMPLE, Table
from spscore.errors import counted, quoted

log = logging.getLogger(__name__)

PASSAGES = frozenset({*names_in(CONTEXT), "evidence", "background", "support"})
_IF_PHRASES = frozenset({"answer", "target"})
"""Under these names a single word is more likely a label or a verdict."""
TEXTS = PASSAGES.union(
    names_in([*PAIRS, *TEXT]),
    (
        "title",
        "headline",
        "subject",
        "summary",
        "abstract",
        "claim",
        "aspect",
        "aspectterm",
        "prompt",
        "response",
        "reply",
    ),
    _IF_PHRASES,
)
_GOLD = re.compile(
    r".*(label|gold|truth|truecl|correct(ed)?(class|answer|option|choice)).*"
    r"|y|ytrue|true|actual|expected|annotation|answer|corrected|correction|human|manual"
)
# Each annotator's own label, and a model's, are expected to differ from the gold one.
_NOT_GOLD = re.compile(r".*(pred|model|annotator|labell?er|suggest|labell?ed[ab]|ids?$).*")
_ANNOTATORS_LABELS = ("label1", "label2", "label3", "label4", "label5")
LONG_TEXT_WORDS, LONG_TEXT_CHARACTERS = 5, 12
MOST_GOLD_CANDIDATES = 8
MOST_COLUMNS = 200
"""Of a very wide table, only so many columns are looked into, besides those that have a telling name."""


def unused_texts(
    columns: Columns, texts: Sequence[str], used: Collection[str | None], names: Collection[str], any_long: bool
) -> list[str]:
    """Return the unused columns that hold other text than `texts`: those with one of `names`, then any long ones."""
    named = [name for name in columns.called(names) if name not in used]
    others = [name for name in columns.free if name and name not in used][:MOST_COLUMNS] if any_long else []
    if not named and not others:
        return []
    sample = columns.table.sample([*texts, *named, *others])
    read = [" ".join(cell_text(cell) or "" for cell in row) for row in zip(*(sample[t] for t in texts), strict=True)]

    def holds_text(name: str) -> bool:
        filled = [(text, row) for cell, row in zip(sample[name], read, strict=True) if (text := _text(cell))]
        new = [text for text, row in filled if text not in row]
        if name in named:
            return any(any(map(str.isalpha, text)) for text in new if " " in text or plain(name) not in _IF_PHRASES)
        # A category's name may be long, but it repeats.
        return 2 * sum(map(_is_long, new)) > len(filled) and (len(set(new)) > 20 or 2 * len(set(new)) > len(new))

    return list(filter(holds_text, dict.fromkeys([*named, *others])))


def gold_candidates(columns: Columns, used: Collection[str | None], usual: Collection[str] = ()) -> list[str]:
    """Return the unused columns whose names say that they may hold the gold label."""
    names = {*names_in(LABEL), *usual}
    # pandas renames the second of two columns called "label" to "label.1".
    paths = ((name, re.sub(r"\.[0-9]$", "", name)) for name in columns.free if name not in used)
    last_parts = ((name, plain(path.rpartition(".")[2])) for name, path in paths)
    found = [
        name for name, last in last_parts if last in names or (_GOLD.fullmatch(last) and not _NOT_GOLD.fullmatch(last))
    ]
    if len(votes := columns.called(_ANNOTATORS_LABELS)) > 2:
        found = [name for name in found if name not in votes]
    return found[:MOST_GOLD_CANDIDATES]


def warn_of_second_gold(table: Table, label: str, other: str, rows: int) -> None:
    warn_of_column(
        table,
        f"the gold label was taken from {quoted(label)}, but {quoted(other)} differs in {counted(rows, 'row')}.\n"
        f"If that is the gold label, use {pairs_flag('--columns', {'label': other})}",
    )


def warn_of_column(table: Table, message: str) -> None:
    """`Predictor` reads a table for each example, and must not repeat itself."""
    (_warn_once if table.name == EXAMPLE else _warn)(table.name, message)


def _warn(name: str, message: str) -> None:
    log.warning("%s: %s", name, message)


_warn_once = lru_cache(maxsize=256)(_warn)


def _text(cell: object) -> str:
    if isinstance(cell, list) and cell and all(isinstance(item, str) and " " in item for item in cell):
        return " ".join(cell)
    # Parse trees, and lists or objects that were written out, are no texts.
    return cell.strip() if isinstance(cell, str) and not cell.startswith(("(", '["', "['", "[{", "{")) else ""


def _is_long(text: str) -> bool:
    """Chinese, Japanese and Thai are written without spaces."""
    words = sum(1 for word in text[:500].split() if word[0].isalpha())
    return words >= LONG_TEXT_WORDS or sum(c >= "\u0e00" and c.isalpha() for c in text[:100]) >= LONG_TEXT_CHARACTERS
