"""What annotators said of each row: annotation tools' exports, verdicts on proposed labels, and the gold class."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import PAIRS, TEXT, Columns, Derived, field, names_in, parsed, plain, value_at, with_derived
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.gold import LabelReading, Marks, Votes, marks_of, several_labels
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.synonyms import meaning
from spscore.data.options import pairs_flag
from spscore.data.table import SAMPLE_ROWS, Block, Table, warn_of_rows
from spscore.data.unused_columns import MOST_COLUMNS, warn_of_column
from spscore.errors import listed, quoted

WRAPPERS = ("data", "fields", "inputs", "row")
"""The objects in which Label Studio, Argilla and the Hugging Face API keep a row's fields."""

Answers = Callable[[object], Iterator[tuple[str, object]]]
"""Takes a cell, and yields each answer in it with the name of its question."""
ACCEPT, REJECT, IGNORE = "accept", "reject", "ignore"
_WORDS = {
    **dict.fromkeys((ACCEPT, "accepted", "approve", "approved"), ACCEPT),
    **dict.fromkeys((REJECT, "rejected"), REJECT),
    **dict.fromkeys((IGNORE, "ignored", "skip", "skipped", "discard", "discarded"), IGNORE),
}
MOST_VALUES = 20
_ANSWERS = {**_WORDS, "1": ACCEPT, "0": REJECT, "": IGNORE}
DISAGREE = "left unlabelled because their annotators disagree"
NO_CLASS = "left unlabelled because their label was rejected or ignored"
OTHER_CLASS = "given the one class that their annotator did not reject"
REPEATED = "judged as they stand, although another annotator gave the same text another label"


def unpack_export(table: Table) -> tuple[Table, list[str]]:
    """Return the table with the added columns, and the names of those that hold annotators' answers."""
    present = set(table.columns)

    def cells(column: str) -> Iterator[object]:
        for block in table.survey([column]) if column in present else ():
            yield from map(parsed, block.cells(column))

    questions: dict[tuple[str, str], Derived] = {}
    for column, answers in _ANSWER_COLUMNS.items():
        for name in dict.fromkeys(name for cell in cells(column) for name, _ in answers(cell)):
            questions[column, name] = Derived((column,), partial(_votes, answers, name))
    for column in (column for column in table.columns if column.endswith(".responses")):
        questions["responses", column.removesuffix(".responses")] = Derived((column, f"{column}.status"), _submitted)
    if {"annotation", "annotation_agent"} <= present:
        questions["annotation", "label"] = Derived(("annotation", "status"), _unless_discarded)
    if {"accept", "answer"} <= present and any(isinstance(cell, list) for cell in cells("accept")):
        questions["accept", "label"] = Derived(("accept", "options", "label"), _accepted)

    derived: dict[str, Derived] = {}

    def add(source: str, name: str, column: Derived) -> str:
        name = f"{source}.{name}" if name in present or name in derived else name
        if name not in present:
            derived[name] = column
        return name

    asked = [add(*key, column) for key, column in questions.items()]
    if not present.isdisjoint(WRAPPERS) and not Columns(table, {}, ()).has([names_in([*TEXT, *PAIRS])]):
        for wrapper in WRAPPERS:
            for key in dict.fromkeys(key for cell in cells(wrapper) if isinstance(cell, Mapping) for key in cell):
                add(wrapper, str(key), field(wrapper, str(key)))
    return with_derived(table, derived), asked


def _objects(cell: object) -> list[Mapping[str, object]]:
    cell = parsed(cell)
    return [item for item in cell if isinstance(item, Mapping)] if isinstance(cell, list) else []


def _label_studio_answers(cell: object) -> Iterator[tuple[str, object]]:
    """An annotation that is marked as the ground truth outranks the others."""
    done = [annotation for annotation in _objects(cell) if not annotation.get("was_cancelled")]
    for annotation in [annotation for annotation in done if annotation.get("ground_truth")] or done:
        for result in _objects(annotation.get("result")):
            name, value = cell_text(result.get("from_name")) or "label", result.get("value")
            if not isinstance(value, Mapping):
                continue
            if isinstance(paths := parsed(value.get("taxonomy")), list):
                yield name, [path[-1] for path in map(parsed, paths) if isinstance(path, list) and path]
            yield from ((name, value[kind]) for kind in ("choices", "rating") if value.get(kind) is not None)


def _argilla_answers(cell: object) -> Iterator[tuple[str, object]]:
    if isinstance(cell, Mapping):
        for name, responses in cell.items():
            yield from (
                (str(name), r["value"]) for r in _objects(responses) if "value" in r and _counts(r.get("status"))
            )


_ANSWER_COLUMNS: dict[str, Answers] = {
    "annotations": _label_studio_answers,
    "completions": _label_studio_answers,
    "responses": _argilla_answers,
}


def _votes(answers: Answers, question: str, cell: object) -> Votes:
    return Votes(answer for name, answer in answers(parsed(cell)) if name == question)


def _counts(status: object) -> bool:
    return (cell_text(status) or "").casefold() not in ("discarded", "draft")


def _submitted(responses: object, statuses: object) -> Votes:
    """Read Argilla's flattened responses to one question."""
    values = parsed(responses)
    if not isinstance(values, list):
        return Votes([values])
    return Votes(value for number, value in enumerate(values) if _counts(value_at(statuses, [str(number)])))


def _unless_discarded(annotation: object, status: object) -> Votes:
    """Read a record of Argilla's first version."""
    return Votes([annotation] if _counts(status) else [])


def _accepted(accept: object, options: object, label: object) -> object:
    """Read a Prodigy task. The ids in `accept` are the labels, unless they only number the options."""
    ids = parsed(accept)
    if not isinstance(ids, list):
        return label
    texts = {option["id"]: option.get("text") for option in _objects(options) if isinstance(option.get("id"), int)}
    return Votes([[(texts.get(chosen) if isinstance(chosen, int) else None) or chosen for chosen in ids]])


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


class ClassReader:
    """`verdict` is the column that accepts or rejects each label. `per_annotator` says that a text may be repeated."""

    def __init__(
        self,
        table: Table,
        label: str,
        verdict: str | None,
        labels: LabelMatcher | ClassFinder,
        classes: Sequence[str],
        per_annotator: bool,
    ) -> None:
        self._table, self._label, self._verdict, self._labels, self._classes = table, label, verdict, labels, classes
        self._first_gold: dict[int, str] | None = {} if per_annotator else None
        self._lines: dict[str, list[int]] = {what: [] for what in (DISAGREE, NO_CLASS, OTHER_CLASS, REPEATED)}

    def read(self, block: Block, texts: Sequence[pa.StringArray]) -> pa.StringArray:
        lines, cells = block.lines.tolist(), block.cells(self._label)
        if self._verdict:
            gold = block.convert(self._judged, zip(lines, cells, block.cells(self._verdict), strict=True))
        else:
            gold = block.convert(self._gold, zip(lines, cells, strict=True))
        if self._first_gold is not None:
            for line, name, *row in zip(lines, gold, *(column.to_pylist() for column in texts), strict=True):
                if name is not None and self._first_gold.setdefault(hash(tuple(row)), name) != name:
                    self._lines[REPEATED].append(line)
        return block.array(gold, pa.string())

    def conclude(self) -> LabelReading:
        for what, lines in self._lines.items():
            warn_of_rows(self._table, lines, what, logging.INFO if what == OTHER_CLASS else logging.WARNING)
        return self._labels.conclude(self._table.name)

    def _gold(self, row: tuple[int, object]) -> str | None:
        line, cell = row
        text = cell_text(cell) or ""
        if not text.startswith(("[", "{")) or (not isinstance(cell, Votes) and self._labels.is_named(text)):
            return self._matched(text)
        votes = [self._class_of(marks_of(vote), line) for vote in (cell if isinstance(cell, Votes) else [cell])]
        chosen = set(votes) - {None}
        if len(chosen) > 1:
            self._lines[DISAGREE].append(line)
        return chosen.pop() if len(chosen) == 1 else None

    def _matched(self, text: str) -> str | None:
        try:
            return self._labels.match(text)
        except RowError as error:
            for separator in ("[|;,#]", r"[|;,\s]"):
                parts = [part.strip() for part in re.split(separator, text) if part.strip()]
                if len(classes := set(map(self._labels.class_of, parts))) > 1 and None not in classes:
                    raise several_labels(listed(parts), is_classifier=True) from error
            raise

    def _judged(self, row: tuple[int, object, object]) -> str | None:
        line, cell, answer = row
        verdict = verdict_of(answer, self._verdict or "")
        if verdict == ACCEPT:
            return self._gold((line, cell))
        # To reject one's own choice among options is to reject the example.
        if verdict == REJECT and not isinstance(cell, Votes):
            return self._class_of(Marks((), marks_of(cell).chosen), line)
        self._lines[NO_CLASS].append(line)
        return None

    def _class_of(self, marks: Marks, line: int) -> str | None:
        chosen = {self._labels.match(label) for label in marks.chosen} - {None}
        if len(chosen) > 1:
            raise several_labels(listed(marks.chosen), is_training=not self._classes, is_classifier=True)
        if chosen or not marks.rejected:
            return next(iter(chosen), None)
        left = set(self._classes) - {self._labels.match(label) for label in marks.rejected if self._classes}
        self._lines[OTHER_CLASS if len(left) == 1 else NO_CLASS].append(line)
        return left.pop() if len(left) == 1 else None
