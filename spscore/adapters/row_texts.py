"""Finding the texts that a table of scores was made from, so that its rows are known by them as a dataset's are."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spscore.adapters.column_hashes import hashes_of_texts
from spscore.adapters.gold_sheet import require_no_drawn_labels
from spscore.adapters.harness import is_harness_log
from spscore.adapters.identity import (
    hashes_of_names,
    hashes_without_texts,
    identified_by,
    known_by_texts,
    stored_hashes,
)
from spscore.adapters.reading import read_scores
from spscore.adapters.roles import is_own_output
from spscore.adapters.tagged_scores import tagged_roles
from spscore.arrays import Bools, Floats, Ints
from spscore.data.cells import RowError
from spscore.data.columns import CONTEXT, PAIRS, QUESTION, TEXT, names_in, plain
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.garbage import collection_paused
from spscore.metrics.answering import without_unanswered
from spscore.store.dump import CONFIDENCE, EMPTY_TEXT, Dump, kept_name
from spscore.tasks.language.generation import GENERATION_TASK
from spscore.tasks.token_classification.columns import TOKENS
from spscore.tasks.token_classification.gold import words_in

log = logging.getLogger(__name__)

TEXT_ROLES = ("text", "text2")
_BLANK_OR_NUMBER = re.compile(r"\s*(-?[0-9.]+\s*)?")
_WORDS = names_in(TOKENS)
_QUESTIONS = [(question, context) for question in names_in(QUESTION) for context in names_in(CONTEXT)]
_MODEL_INPUTS = ("sequence", "inputs", "inputtext", "prompt")
"""What pipelines and logs call their input. These come last, since a prompt may wrap a text that has its own column."""
_USUAL = [*PAIRS, *_QUESTIONS, *((name,) for name in [*names_in(TEXT), *_WORDS, *_MODEL_INPUTS])]
"""The names of the columns that can hold a row's texts, best first."""
_USUAL_IN_LOGS = [
    *PAIRS,
    *_QUESTIONS,
    *((name,) for name in [*names_in(QUESTION), *names_in(TEXT), *_MODEL_INPUTS]),
]
"""In a language model's log, the question outranks any prompt around it, and tokens are those of the answer."""
_CODE = re.compile(r"[!-~]{1,20}|[A-Za-z]{1,12} [A-Za-z]{1,12}")
_ZERO_LENGTH = re.compile(r"\b0\b")
MOST_TEMPLATES, MOST_CODES = 5, 20
"""How many different sentences, or short codes, are still few enough to be kinds of row."""
COPIES_SPREAD = 0.05
"""How far rounding and batching may move the confidences of copies, as a share of the spread of all confidences."""


@collection_paused()
def read_identified(table: Table, options: ReadOptions, others: Iterable[Table] = ()) -> tuple[Dump, Table | None]:
    """Read a table or a log as `read_scores` does, and identify its rows by their texts if it has them."""
    require_no_drawn_labels(table)
    given = options.columns
    # A tagger's reader takes the text's column itself, since its offsets count in that text.
    if not (tagged := tagged_roles(table, given) if given.keys() & {"text", "tokens"} else None):
        options = replace(options, columns={role: name for role, name in given.items() if role not in TEXT_ROLES})
    dump, shown = read_scores(table, options, others)
    dump = _with_stated_empty_texts(dump, is_own_output(table))
    if is_harness_log(table):
        dump = known_by_texts(dump, ("doc",), dump.array("content_hash"))
    if given.get("text") == "":
        return identified_by(dump, dump.provenance.paired_by), shown
    if dump.provenance.texts:
        return dump, shown
    if is_own_output(table) and (stated := _stated_hashes(dump)) is not None:
        return known_by_texts(dump, ("content_hash",), stated), shown
    words = tagged.get("tokens") if tagged else None
    named = [name for name in (words or given.get("text"), given.get("text2")) if name]
    if not (columns := _named_columns(dump, named) if named else _usual_columns(dump, given)):
        return dump, shown
    log.info("%s: its rows are known by their %s. --columns text= turns that off", dump.name, listed(columns))
    are_joined = bool(options.gold) and not set(map(_bare, columns)) <= set(map(_bare, table.columns))
    return _with_texts(dump, columns, are_words=bool(words), are_joined=are_joined), shown


def _with_texts(dump: Dump, columns: Sequence[str], are_words: bool, are_joined: bool) -> Dump:
    """`are_joined` says that the texts come from the gold file, which has none for a row that it does not label."""
    texts = [_texts(dump, name, are_words or _bare(name) in _WORDS) for name in columns]
    blanks = np.array([[not text.strip() for text in column] for column in texts], bool)
    # As in a dataset, questions are grouped by their passage, and other rows by their first text.
    shared = -1 if tuple(map(_bare, columns)) in _QUESTIONS else 0
    hashes = hashes_of_texts(*texts)
    shared_hashes = hashes if len(texts) == 1 else hashes_of_texts(texts[shared])
    groups = np.where(blanks[shared], dump.array("group_hash"), shared_hashes)
    if (is_lost := dump.unanswered & blanks.any(axis=0)).any():
        hashes = np.where(is_lost, hashes_without_texts(dump), hashes)
    # A prompt is empty only if all its fields are.
    is_empty = blanks.all(axis=0) if dump.provenance.task == GENERATION_TASK.name else blanks.any(axis=0)
    is_known = ~dump.unanswered & (dump.labelled | (not are_joined))
    return known_by_texts(_with_empty_texts(dump, is_empty & is_known), tuple(columns), hashes, groups)


def _with_empty_texts(dump: Dump, is_empty: Bools) -> Dump:
    """Mark the rows whose text is empty, if there are any."""
    if not is_empty.any():
        return dump
    run, renamed = dump.provenance.clear_of([EMPTY_TEXT])
    dump = Dump(dump.name, dump.table.rename_columns(renamed), run)
    return dump.with_column(EMPTY_TEXT, is_empty | (dump.has(EMPTY_TEXT) and dump.array(EMPTY_TEXT)))


def _with_stated_empty_texts(dump: Dump, is_own: bool) -> Dump:
    """Read back what spscore's own CSV or JSON Lines says of empty texts, since it may not hold the texts."""
    run, lengths = dump.provenance, kept_name("text_lengths")
    marks = [cell.casefold() for cell in _texts(dump, EMPTY_TEXT)] if EMPTY_TEXT in run.kept else []
    if marks and set(marks) <= {"true", "false"}:
        run = replace(run, kept=tuple(name for name in run.kept if name != EMPTY_TEXT))
        dump = _with_empty_texts(replace(dump.without(EMPTY_TEXT), provenance=run), np.array(marks) == "true")
    if is_own and lengths in run.kept:
        return _with_empty_texts(dump, np.array([bool(_ZERO_LENGTH.search(cell)) for cell in _texts(dump, lengths)]))
    return dump


def _stated_hashes(dump: Dump) -> Ints | None:
    """Return the hashes in spscore's own output, unless it was made from a table whose rows had only ids."""
    hashes = stored_hashes(dump.column(kept_name("content_hash")).to_pylist())
    return None if hashes is None or np.isin(hashes, hashes_of_names(dump, "id")).any() else hashes


def _bare(column: str) -> str:
    """Return the plain name that a kept column had in the table."""
    return plain(column.removeprefix("input_"))


def is_called(column: str, name: str) -> bool:
    """Return whether `name` means a kept column, as the dump or the table spells it."""
    return plain(name) in (plain(column), _bare(column))


def _named_columns(dump: Dump, names: Sequence[str]) -> list[str]:
    kept = dump.provenance.kept
    found = {name: [column for column in kept if is_called(column, name)] for name in names}
    for name, columns in found.items():
        if not columns:
            raise InputError(
                f"{dump.name}: has no column {quoted(name)} to take the texts from, among: {listed(kept, 20)}.\n"
                "Name another with --columns text=NAME."
            )
    return [name if name in columns else columns[0] for name, columns in found.items()]


def _usual_columns(dump: Dump, given: Mapping[str, str]) -> list[str]:
    usual = _USUAL_IN_LOGS if dump.provenance.task == GENERATION_TASK.name else _USUAL
    # A lost request has neither a text nor a confidence of its own.
    dump, wanted = without_unanswered(dump), set(names_in(usual))
    kept = reversed(dump.provenance.kept)
    columns = {_bare(name): name for name in kept if _bare(name) in wanted and _holds_texts(dump, name)}
    for names in usual:
        if columns.keys() >= set(names) and (len(names) == 1 or "text2" not in given):
            found = [columns[name] for name in names]
            if not _hold_kinds(dump, found):
                return found
    return []


def _holds_texts(dump: Dump, column: str) -> bool:
    """A column that is mostly blank holds remarks, and one of numbers holds counts or ids.

    One text for all rows is an instruction, unless the rows are true copies.
    """
    texts = _texts(dump, column)
    if len(set(texts)) == 1 and not _are_copies(dump, texts):
        return False
    return 2 * sum(not _BLANK_OR_NUMBER.fullmatch(text) for text in texts) > len(texts)


def _hold_kinds(dump: Dump, columns: Sequence[str]) -> bool:
    """Return whether the columns only sort the rows into a few kinds, as a status or a question's template does."""
    texts = ["\n".join(row).strip() for row in zip(*(_texts(dump, name) for name in columns), strict=True)]
    distinct = set(texts) - {""}
    most = MOST_CODES if all(map(_CODE.fullmatch, distinct)) else MOST_TEMPLATES
    return len(distinct) <= min(most, len(texts) ** 0.5) and not _are_copies(dump, texts)


def _are_copies(dump: Dump, texts: Sequence[str]) -> bool:
    """Return whether rows with the same text have the same confidence, as they do if the model read only that text."""
    _, numbers, counts = np.unique(hashes_of_texts(texts), return_inverse=True, return_counts=True)

    def is_set_by_text(confidences: Floats) -> bool:
        means = np.bincount(numbers, confidences) / counts
        return bool((confidences - means[numbers]).std() <= COPIES_SPREAD * confidences.std() + 1e-12)

    # Log-probabilities can be infinite.
    return all(is_set_by_text(dump.array(CONFIDENCE + method).clip(-1e30, 1e30)) for method in dump.methods)


def _texts(dump: Dump, column: str, are_words: bool = False) -> list[str]:
    texts = [text or "" for text in dump.column(column).to_pylist()]
    return [_sentence(text, column) for text in texts] if are_words else texts


def _sentence(cell: str, column: str) -> str:
    """Join a list of words, so that it is the same text in whatever format it was saved."""
    with suppress(RowError):
        return " ".join(words_in(cell, column))
    return cell
