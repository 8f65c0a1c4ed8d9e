"""The exports of annotation tools, as tables with a column for each field and for each question that was asked."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from spscore.data.cells import cell_text
from spscore.data.columns import PAIRS, TEXT, Columns, names_in
from spscore.data.fields import Derived, field, parsed, value_at, with_derived
from spscore.data.labels.label_cells import Votes
from spscore.data.table import Table

WRAPPERS = ("data", "fields", "inputs", "row")
"""The objects in which Label Studio, Argilla and the Hugging Face API keep a row's fields."""

Answers = Callable[[object], Iterator[tuple[str, object]]]
"""Takes a cell, and yields each answer in it with the name of its question."""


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
