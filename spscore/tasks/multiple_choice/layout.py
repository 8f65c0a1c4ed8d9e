"""A question and its options: CommonsenseQA's nested rows, a list in one column, or one column per option."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from spscore.data.cells import RowError, cell_text, is_blank, listed_cell, required_text, structured, text_of
from spscore.data.columns import ID, Columns, Ranks, names_in, parsed
from spscore.data.dataset import Content, Contents, read_by_row
from spscore.data.labels.gold import LabelReading
from spscore.data.options import ReadOptions, pairs_flag
from spscore.data.table import SAMPLE_ROWS, Block, Table
from spscore.data.unused_columns import TEXTS, gold_candidates, unused_texts, warn_of_column, warn_of_second_gold
from spscore.errors import listed, quoted
from spscore.tasks.multiple_choice.options import (
    Option,
    OptionLabels,
    headerless_flag,
    label_of,
    may_be_answers,
    named_option_columns,
    option_columns,
)

QUESTION: Ranks = (("question",), ("stem", "questionstem", "query", "prompt", "ctx", "startphrase"), ("goal",))
CONTEXT: Ranks = (("context", "passage", "article", "premise"),)
CHOICES: Ranks = (("choices", "options"), ("endings", "candidates"))
LABEL: Ranks = (
    ("answerkey",),
    ("goldlabel",),
    ("label", "answer"),
    ("answeridx", "answerindex", "gold", "target"),
    ("correctanswer", "correctoption", "cop"),
)
HEADER_ROLES = tuple(map(names_in, (QUESTION, CHOICES, LABEL, ID)))


def has_choices(columns: Columns) -> bool:
    """Return whether a file has a question, and options beside it or inside it."""
    if not (questions := columns.candidates(QUESTION)):
        return False
    options = option_columns(columns.free)
    if columns.has(CHOICES) or (options and (not may_be_answers(options) or columns.has(LABEL))):
        return True
    cells = columns.table.sample(questions[:1])[questions[0]]
    return any(isinstance(question, Mapping) and "choices" in question for question in map(parsed, cells))


class MultipleChoiceLayout:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._options = named_option_columns(table, options.columns.get("choices", ""))
        given = {**options.columns, "choices": ""} if self._options else options.columns
        columns = Columns(table, given, ("question", "context", "choices", "label", "id"))
        question = columns.choose("question", QUESTION)
        if question is None:
            raise columns.missing("question", "question=NAME,choices=NAME+NAME", headerless_flag(table))
        self._question, self._context = question, columns.choose("context", CONTEXT)
        self._choices = columns.choose("choices", CHOICES)
        self._options = self._options or ({} if self._choices else option_columns(columns.free))
        self.roles = {"question": self._question, "context": self._context, "choices": self._choices}
        self.roles |= {f"choice {key}": name for key, name in self._options.items()}
        self._label = columns.choose_gold("label", LABEL, self.roles.values(), options.ignore_gold)
        self.roles |= {"label": self._label, "id": columns.choose_id()}
        self._table, self._reading = table, options
        used = set(self.roles.values())
        self._other_labels = [] if "label" in given else gold_candidates(columns, used, names_in(LABEL))
        self._labels = self._settled(self._label, options)
        self._labels.require_one_reading(table.name)
        if not self._context and "context" not in given:
            _warn_of_unused_context(columns, question, {*used, *self._other_labels, *options.keep})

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
        gold = self._labels.gold(label_of(cells.get(self._label), options), options, names) if self._label else None
        first = f"{context} {stem}" if context else stem
        return Content((first, *(option.text for option in options)), (context or stem,), gold, names)

    def conclude(self) -> LabelReading:
        if self._label:
            self._labels.conclude(self._table.name)
            for other in self._other_labels:
                self._compare_labels(self._label, other)
        return LabelReading()

    def _settled(self, label: str | None, options: ReadOptions) -> OptionLabels:
        labels = OptionLabels(options, self._table.class_names.get(label or "", ()))
        if label:
            labels.settle((found[0], choices) for found, choices in self._labelled_rows([label]))
        return labels

    def _compare_labels(self, label: str, other: str) -> None:
        """Warn if the column `other` names options too, and not the same ones."""
        others, rows, named, differing = self._settled(other, ReadOptions()), 0, 0, 0
        for (first, second), options in self._labelled_rows([label, other]):
            ours, theirs = self._labels.places(first, options), others.places(second, options)
            rows, named = rows + bool(second.strip()), named + bool(theirs)
            differing += bool(ours and theirs and set(ours).isdisjoint(theirs))
        if differing and 2 * named > rows:
            warn_of_second_gold(self._table, label, other, differing)

    def _labelled_rows(self, labels: list[str]) -> Iterator[tuple[list[str], list[Option]]]:
        rows = self._table.rows(list(dict.fromkeys(filter(None, [*self.roles.values(), *labels]))))
        for cells in islice(rows, self._reading.limit and max(self._reading.limit, SAMPLE_ROWS)):
            # A faulty row is reported when it is read for its example.
            with suppress(RowError):
                options = self._read_options(cells)
                yield [label_of(cells.get(label), options) for label in labels], options

    def _read_options(self, cells: Mapping[str, object]) -> list[Option]:
        if self._options:
            return [
                Option(place, key, required_text(cells[name], name), name)
                for place, (key, name) in enumerate(self._options.items())
                if not is_blank(cells.get(name))
            ]
        column = self._choices or self._question
        choices = listed_cell(cells.get(column), column)
        if not self._choices:
            choices = choices.get("choices") if isinstance(choices, Mapping) else None
        if isinstance(choices, Mapping):
            choices = _as_list(choices, column)
        if not isinstance(choices, list):
            raise RowError(
                f"{quoted(column)} holds no list of choices.\n"
                "Name their column with --columns choices=NAME, or one for each with --columns choices=NAME+NAME."
            )
        keys = (cell_text(choice.get("label")) if isinstance(choice, Mapping) else None for choice in choices)
        texts = (required_text(text_of(choice, "text"), column) for choice in choices)
        return [Option(place, *option) for place, option in enumerate(zip(keys, texts, strict=True))]


def _warn_of_unused_context(columns: Columns, question: str, used: set[str | None]) -> None:
    if unused := unused_texts(columns, [question], used, TEXTS, any_long=True):
        warn_of_column(
            columns.table,
            f"the model is not given the text in {listed(map(quoted, unused))}.\n"
            f"If the question is about it, use {pairs_flag('--columns', {'context': unused[0]})}\n"
            "If it is not, say so with --columns context=",
        )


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
