"""A question and its options: CommonsenseQA's nested rows, a list in one column, or a column an option."""

import re
import string
from collections.abc import Mapping

from spscore.data.columns import ID, Columns, Ranks, plain
from spscore.data.example import Content
from spscore.data.labels import LabelReading
from spscore.data.lists import structured, text_of
from spscore.data.options import ReadOptions
from spscore.data.synonyms import UNLABELLED, spelling
from spscore.data.table import RowError, Table, as_text, cell_text, is_blank
from spscore.errors import listed, quoted

QUESTION: Ranks = (("question",), ("stem", "questionstem", "query", "prompt", "ctx", "startphrase"))
CONTEXT: Ranks = (("context", "passage", "article"),)
CHOICES: Ranks = (("choices", "options"), ("endings", "candidates"))
LABEL: Ranks = (("answerkey",), ("goldlabel",), ("label", "answer"), ("answeridx", "answerindex", "gold", "target"))
HEADER_ROLES = tuple([name for rank in ranks for name in rank] for ranks in (QUESTION, CHOICES, LABEL, ID))

_OPTION_COLUMN = re.compile(r"(?:choice|option|ending|answer)?([a-j])|(?:choice|option|ending)([0-9]{1,2})")


def option_columns(names: list[str]) -> dict[str, str]:
    """Columns such as A, B, C or choice1, choice2, by the key that each gives its option."""
    matches = {name: _OPTION_COLUMN.fullmatch(plain(name)) for name in names}
    found = {(match[1] or match[2]).upper(): name for name, match in matches.items() if match}
    return found if len(found) > 1 else {}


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
        self._class_names = table.class_names.get(self._label or "", ())
        self._mapped = {spelling(label): target for label, target in options.label_map.items()}
        self._out_of_scope = {spelling(label) for label in options.out_of_scope}

    def content(self, cells: Mapping[str, object]) -> Content:
        question = structured(cells.get(self._question), self._question)
        choices = self._read_choices(cells, question)
        stem = as_text(text_of(question, "stem"), self._question)
        context = cell_text(cells.get(self._context)) if self._context else None
        keys = tuple(key for key, _ in choices if key is not None)
        texts = [text for _, text in choices]
        if len(texts) < 2 or len(set(keys)) not in (0, len(texts)):
            raise RowError("a question needs two or more choices, each with a label of its own or all with none.")
        gold = self._gold(cells.get(self._label), keys, texts) if self._label else None
        first = f"{context} {stem}" if context else stem
        return Content((first, *texts), (context or stem,), gold, keys or tuple(map(str, range(len(texts)))))

    def conclude(self) -> LabelReading:
        return LabelReading()

    def _read_choices(self, cells: Mapping[str, object], question: object) -> list[tuple[str | None, str]]:
        """Each option's own label, if it has one, and its text."""
        if self._options:
            filled = ((key, name) for key, name in self._options.items() if not is_blank(cells.get(name)))
            return [(key, as_text(cells[name], name)) for key, name in filled]
        column = self._choices or self._question
        choices = structured(cells.get(column), column) if self._choices else text_of(question, "choices")
        if isinstance(choices, Mapping) and "text" in choices:
            texts = structured(choices["text"], column)
            keys = structured(choices.get("label", [None] * len(texts) if isinstance(texts, list) else None), column)
            whole = isinstance(texts, list) and isinstance(keys, list) and len(keys) == len(texts)
            choices = [{"label": k, "text": t} for k, t in zip(keys, texts, strict=True)] if whole else None  # type: ignore[call-overload]
        elif isinstance(choices, Mapping) and self._choices:
            choices = [{"label": key, "text": text} for key, text in choices.items() if text is not None]
        if not isinstance(choices, list):
            raise RowError(f"{quoted(column)} holds no list of choices.\nName them with --columns choices=NAME.")
        return [
            (cell_text(c.get("label")) if isinstance(c, Mapping) else None, as_text(text_of(c, "text"), column))
            for c in choices
        ]

    def _gold(self, cell: object, keys: tuple[str, ...], texts: list[str]) -> tuple[str, ...] | None:
        """A label is an option's own label, its position from 0, its letter, or its text."""
        label = self._mapped.get(spelling(cell_text(cell) or ""), cell_text(cell) or "")
        spelled = spelling(label)
        if spelled in self._out_of_scope:
            return (label.strip(),)
        names = keys or tuple(map(str, range(len(texts))))
        own = [key for key in keys if spelling(key) == spelled]
        if own and not self._class_names:
            return (own[0],)
        numbered = any(key.isdecimal() for key in keys) and not self._class_names
        places = [
            name
            for i, name in enumerate(names)
            if (spelled == str(i) and not numbered) or (not keys and spelled == string.ascii_lowercase[i : i + 1] != "")
        ]
        worded = [name for name, text in zip(names, texts, strict=True) if spelling(text) == spelled != ""]
        if places and worded and places[0] not in worded and isinstance(cell, str):
            raise RowError(f"the label {quoted(label)} is one choice's position and another's text.")
        if places or worded:
            return tuple(places or worded)
        if spelled in UNLABELLED:
            return None
        raise RowError(
            f"the label {quoted(label)} is none of the choices ({listed(names)}), nor the text of one.\n"
            "If positions count from 1, use --label-map 1=0,2=1 and so on."
        )
