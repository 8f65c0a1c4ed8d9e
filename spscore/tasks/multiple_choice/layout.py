"""A question and its options: CommonsenseQA's nested rows, a list in one column, or one column per option."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from spscore.data.block import Block
from spscore.data.cells import RowError, cell_text, is_blank, required_text
from spscore.data.columns import ID, Columns, Ranks, names_in, plain
from spscore.data.labels.matching import LabelReading
from spscore.data.layout import Content, Contents, read_by_row
from spscore.data.lists import listed_cell, structured, text_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import quoted
from spscore.tasks.multiple_choice.option_labels import Option, OptionLabels

QUESTION: Ranks = (("question",), ("stem", "questionstem", "query", "prompt", "ctx", "startphrase"))
CONTEXT: Ranks = (("context", "passage", "article", "premise"),)
CHOICES: Ranks = (("choices", "options"), ("endings", "candidates"))
LABEL: Ranks = (("answerkey",), ("goldlabel",), ("label", "answer"), ("answeridx", "answerindex", "gold", "target"))
HEADER_ROLES = tuple(map(names_in, (QUESTION, CHOICES, LABEL, ID)))

_OPTION_COLUMN = re.compile(r"(?:choice|option|ending|answer)?([a-j])|(?:choice|option|ending)([0-9]{1,2})")


def option_columns(names: list[str]) -> dict[str, str]:
    """Return columns such as A, B, C or choice1, choice2, by the key that each gives its option."""
    matches = {name: _OPTION_COLUMN.fullmatch(plain(name)) for name in names}
    found = {(match[1] or match[2]).upper(): name for name, match in matches.items() if match}
    return dict(sorted(found.items(), key=lambda item: item[0].zfill(2))) if len(found) > 1 else {}


def has_choices(columns: Columns) -> bool:
    """Return whether a file has a question, and options beside it or inside it."""
    if not (questions := columns.candidates(QUESTION)):
        return False
    if columns.has(CHOICES) or option_columns(columns.free):
        return True
    first = next(columns.table.rows(questions[:1]), {}).get(questions[0])
    return isinstance(first, dict) and "choices" in first


class MultipleChoiceLayout:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        columns = Columns(table, options.columns, ("question", "context", "choices", "label", "id"))
        self._question, self._context = columns.require("question", QUESTION), columns.choose("context", CONTEXT)
        self._choices = columns.choose("choices", CHOICES)
        self._options = {} if self._choices else option_columns(columns.free)
        self.roles = {"question": self._question, "context": self._context, "choices": self._choices}
        self.roles |= {f"choice {key}": name for key, name in self._options.items()}
        self._label = columns.choose_gold("label", LABEL, self.roles.values(), options.ignore_gold)
        self.roles |= {"label": self._label, "id": columns.choose_id()}
        self._file = table.name
        self._labels = OptionLabels(options, table.class_names.get(self._label or "", ()))
        if self._label:
            self._labels.settle(
                islice(self._labelled_rows(table, self._label), options.limit and max(options.limit, 1000))
            )

    def read(self, block: Block) -> Contents:
        return read_by_row(block, self._content)

    def _content(self, cells: Mapping[str, object]) -> Content:
        stem = required_text(text_of(structured(cells.get(self._question), self._question), "stem"), self._question)
        context = cell_text(cells.get(self._context)) if self._context else None
        options = self._read_options(cells)
        keys = tuple(option.key for option in options if option.key is not None)
        if len(options) < 2 or len(set(keys)) not in (0, len(options)):
            raise RowError("a question needs two or more choices, each with a label of its own or all with none.")
        names = keys or tuple(map(str, range(len(options))))
        gold = self._labels.gold(cell_text(cells.get(self._label)) or "", options, names) if self._label else None
        first = f"{context} {stem}" if context else stem
        return Content((first, *(option.text for option in options)), (context or stem,), gold, names)

    def conclude(self) -> LabelReading:
        if self._label:
            self._labels.conclude(self._file)
        return LabelReading()

    def _labelled_rows(self, table: Table, label: str) -> Iterator[tuple[str, list[Option]]]:
        for cells in table.rows(list(dict.fromkeys(filter(None, self.roles.values())))):
            # A faulty row is reported when it is read for its example.
            with suppress(RowError):
                yield cell_text(cells.get(label)) or "", self._read_options(cells)

    def _read_options(self, cells: Mapping[str, object]) -> list[Option]:
        if self._options:
            filled = ((key, name) for key, name in self._options.items() if not is_blank(cells.get(name)))
            return [Option(key, required_text(cells[name], name)) for key, name in filled]
        column = self._choices or self._question
        choices = listed_cell(cells.get(column), column)
        if not self._choices:
            choices = choices.get("choices") if isinstance(choices, Mapping) else None
        if isinstance(choices, Mapping):
            choices = _as_list(choices, column)
        if not isinstance(choices, list):
            raise RowError(f"{quoted(column)} holds no list of choices.\nName them with --columns choices=NAME.")
        keys = (cell_text(choice.get("label")) if isinstance(choice, Mapping) else None for choice in choices)
        return [Option(key, required_text(text_of(c, "text"), column)) for key, c in zip(keys, choices, strict=True)]


def _as_list(choices: Mapping[str, object], column: str) -> list[object] | None:
    """Return a list of choices from {"A": text, …}, or from Hugging Face's {"label": […], "text": […]}."""
    if "text" not in choices:
        return [{"label": key, "text": text} for key, text in choices.items() if text is not None]
    keys, texts = structured(choices.get("label"), column), structured(choices["text"], column)
    if not isinstance(texts, list) or keys is None:
        return texts if isinstance(texts, list) else None
    if not isinstance(keys, list) or len(keys) != len(texts):
        return None
    return [{"label": key, "text": text} for key, text in zip(keys, texts, strict=True)]
