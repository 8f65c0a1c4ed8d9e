"""Tables with one word per row and a column that names its sentence, as Kaggle and Simple Transformers have them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from spscore.data.block import BadRow, Block, Record, Records, blocks_of
from spscore.data.cells import cell_text, is_blank
from spscore.data.columns import Columns, Ranks
from spscore.data.fields import parsed
from spscore.data.formats.conll import is_tag_column
from spscore.data.table import EXAMPLE, Table
from spscore.errors import InputError, quoted
from spscore.tasks.token_classification.columns import ROLES

log = logging.getLogger(__name__)

WORD: Ranks = (("tokens", "words"), ("token", "word"))
SENTENCE: Ranks = (
    ("sentenceid", "sentid", "sentenceidx", "sentenceindex", "sentenceno", "sentencenum", "sentencenumber"),
    ("sentence", "sent"),
)
DOCUMENT: Ranks = (("docid", "documentid", "document", "doc"),)


def with_whole_sentences(table: Table, given: Mapping[str, str]) -> tuple[Table, Mapping[str, str]]:
    """Join a table's rows into sentences if each holds one word. Return the table, and the roles of its columns."""
    if table.name == EXAMPLE:
        # `Predictor` owes a decision for each row that it is given.
        return table, given
    columns = Columns(table, given, ROLES)
    words = columns.given.get("tokens") or next(iter(columns.candidates(WORD)), None)
    if words is None or given.get("text") or given.get("spans") or not _has_one_word_per_row(table, words):
        return table, given
    sample = table.sample(table.columns)
    sentence = [name for name in columns.candidates(SENTENCE) if not all(map(is_blank, sample[name]))][:1]
    if not sentence:
        if any(is_tag_column([cell_text(cell) or "" for cell in cells]) for cells in sample.values()):
            raise InputError(
                f"{table.name}: has one word per row, and nothing shows where a sentence ends.\n"
                "Add a column called sentence_id, or put a blank line after each sentence."
            )
        return table, given
    keys = [*sentence, *columns.candidates(DOCUMENT)[:1]]
    log.info("%s: one word per row, joined into sentences by %s", table.name, quoted(keys[0]))

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        return blocks_of(_sentences(table.records(list(dict.fromkeys([*keys, *names]))), keys, names), names)

    # A column of ids numbers the words, and not the sentences.
    return replace(table, blocks=blocks, row_ids=None), {"id": "", **given, "tokens": words}


def _has_one_word_per_row(table: Table, column: str) -> bool:
    cells = [parsed(cell) for cell in table.sample([column])[column] if not is_blank(cell)]
    single = sum(not isinstance(cell, list | Mapping) and len(str(cell).split()) == 1 for cell in cells)
    return single > max(1, 0.9 * len(cells))


def _sentences(rows: Records, keys: Sequence[str], names: Sequence[str]) -> Records:
    """A sentence ends where one of the `keys` changes. A blank key is the same as the one above it."""
    sentence: list[Record | BadRow] = []
    current: dict[str, object] = {}
    for row in rows:
        if isinstance(row, Record):
            stated = current | {key: row.cells[key] for key in keys if not is_blank(row.cells.get(key))}
            if sentence and stated != current:
                yield _joined(sentence, current, names)
                sentence = []
            current = stated
        sentence.append(row)
    if sentence:
        yield _joined(sentence, current, names)


def _joined(rows: Sequence[Record | BadRow], keys: Mapping[str, object], names: Sequence[str]) -> Record | BadRow:
    """Return one row that has the `keys` as they are, and a list in every other column."""
    words = [row for row in rows if isinstance(row, Record)]
    if len(words) < len(rows):
        return next(row for row in rows if isinstance(row, BadRow))
    lists = {name: [word.cells.get(name) for word in words] for name in names}
    return Record(words[0].line, {**lists, **keys}, sum(word.characters for word in words))
