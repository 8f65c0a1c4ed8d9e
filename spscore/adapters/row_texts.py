"""Finding the texts that a table of scores was made from, so that its rows are known by them as a dataset's are."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spscore.adapters.harness import is_harness_log
from spscore.adapters.identity import hashes_of_names, hashes_of_texts, identified_by, known_by_texts, stored_hashes
from spscore.adapters.reading import read_scores
from spscore.adapters.roles import is_own_output
from spscore.adapters.tagged_scores import tagged_roles
from spscore.arrays import Ints
from spscore.data.cells import RowError
from spscore.data.columns import CONTEXT, PAIRS, QUESTION, TEXT, names_in, plain
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.store.dump import CONFIDENCE, Dump, kept_name
from spscore.tasks.language.generation import GENERATION_TASK
from spscore.tasks.token_classification.columns import TOKENS
from spscore.tasks.token_classification.gold import words_in

log = logging.getLogger(__name__)

TEXT_ROLES = ("text", "text2")
_BLANK_OR_NUMBER = re.compile(r"\s*(-?[0-9.]+\s*)?")
_WORDS = names_in(TOKENS)
_QUESTIONS = [(question, context) for question in names_in(QUESTION) for context in names_in(CONTEXT)]
_USUAL = [*PAIRS, *_QUESTIONS, *((name,) for name in [*names_in(TEXT), *_WORDS])]
"""The names of the columns that can hold a row's texts, best first."""


def read_identified(table: Table, options: ReadOptions, others: Iterable[Table] = ()) -> tuple[Dump, Table | None]:
    """Read a table or a log as `read_scores` does, and identify its rows by their texts if it has them."""
    given = options.columns
    # A tagger's reader takes the text's column itself, since its offsets count in that text.
    if not (tagged := tagged_roles(table, given) if given.keys() & {"text", "tokens"} else None):
        options = replace(options, columns={role: name for role, name in given.items() if role not in TEXT_ROLES})
    dump, shown = read_scores(table, options, others)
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
    return _with_texts(dump, columns, are_words=bool(words)), shown


def _with_texts(dump: Dump, columns: Sequence[str], are_words: bool) -> Dump:
    texts = [_texts(dump, name, are_words or _bare(name) in _WORDS) for name in columns]
    # As in a dataset, questions are grouped by their passage, and other rows by their first text.
    shared = texts[-1] if tuple(map(_bare, columns)) in _QUESTIONS else texts[0]
    is_blank = np.array([not text.strip() for text in shared], bool)
    groups = np.where(is_blank, dump.array("group_hash"), hashes_of_texts(shared))
    return known_by_texts(dump, tuple(columns), hashes_of_texts(*texts), groups)


def _stated_hashes(dump: Dump) -> Ints | None:
    """Return the hashes in spscore's own output, unless it was made from a table whose rows had only ids."""
    hashes = stored_hashes(dump.column(kept_name("content_hash")).to_pylist())
    return None if hashes is None or np.isin(hashes, hashes_of_names(dump, "id")).any() else hashes


def _bare(column: str) -> str:
    """Return the plain name that a kept column had in the table."""
    return plain(column.removeprefix("input_"))


def _named_columns(dump: Dump, names: Sequence[str]) -> list[str]:
    kept = dump.provenance.kept
    found = {name: [column for column in kept if plain(name) in (plain(column), _bare(column))] for name in names}
    for name, columns in found.items():
        if not columns:
            raise InputError(
                f"{dump.name}: has no column {quoted(name)} to take the texts from, among: {listed(kept, 20)}.\n"
                "Name another with --columns text=NAME."
            )
    return [name if name in columns else columns[0] for name, columns in found.items()]


def _usual_columns(dump: Dump, given: Mapping[str, str]) -> list[str]:
    wanted = set(names_in(_USUAL))
    if dump.provenance.task == GENERATION_TASK.name:
        # In a language model's log, these are the tokens of its answer.
        wanted -= set(_WORDS)
    kept = reversed(dump.provenance.kept)
    columns = {_bare(name): name for name in kept if _bare(name) in wanted and _holds_texts(dump, name)}
    usual = [names for names in _USUAL if len(names) == 1 or "text2" not in given]
    return next(([columns[name] for name in names] for names in usual if columns.keys() >= set(names)), [])


def _holds_texts(dump: Dump, column: str) -> bool:
    """A column that is mostly blank holds remarks, and one of numbers holds counts or ids.

    One text for all rows is an instruction, unless the rows are true copies, which also share their confidence.
    """
    texts = _texts(dump, column)
    if len(set(texts)) == 1 and any(len(dump.column(CONFIDENCE + method).unique()) > 1 for method in dump.methods):
        return False
    return 2 * sum(not _BLANK_OR_NUMBER.fullmatch(text) for text in texts) > len(texts)


def _texts(dump: Dump, column: str, are_words: bool = False) -> list[str]:
    texts = [text or "" for text in dump.column(column).to_pylist()]
    return [_sentence(text, column) for text in texts] if are_words else texts


def _sentence(cell: str, column: str) -> str:
    """Join a list of words, so that it is the same text in whatever format it was saved."""
    with suppress(RowError):
        return " ".join(words_in(cell, column))
    return cell
